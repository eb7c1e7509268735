import pytest

from hf_mlmt import load_corpus
from hf_mlmt.data.detokenization import detokenize
from hf_mlmt.data.tokenization import looks_tokenized
from hf_mlmt.model.text.cleaning import clean


@pytest.mark.parametrize(
    ("language", "tokenized", "natural"),
    [
        (
            "en",
            "She said , &quot; &quot; It &apos;s mine . &quot; &quot; ( Laughter )",
            'She said, "It\'s mine." (Laughter)',
        ),
        ("en", "We don &apos;t start at 8 : 30 &#91; sic &#93; .", "We don't start at 8:30 [sic]."),
        ("en", "A dog ’ s and / or a cat ’ s “ home ” .", "A dog’s and/or a cat’s “home”."),
        ("en", "Type &amp;quot; here .", "Type &quot; here."),
        ("es", "¿ Qué pasa ? ¡ Nada !", "¿Qué pasa? ¡Nada!"),
        ("it", "L&apos; acqua è fredda .", "L'acqua è fredda."),
        ("fr", "C&apos; est « vrai » ?", "C'est « vrai » ?"),
        ("de", "Er sagt „ gut “ und geht .", "Er sagt „gut“ und geht."),
        ("be", "Ён сказаў : « добра » .", "Ён сказаў: «добра»."),
        ("tr", "Ankara &apos;da kaldı .", "Ankara'da kaldı."),
        ("ar", "نعم ، لماذا ؟", "نعم، لماذا؟"),
        ("fa", "می \u200c روم .", "می\u200cروم."),
        ("ja", "（ 笑 ） 今日は 晴れですか ？", "（笑）今日は 晴れですか？"),
    ],
)
def test_tokenised_text_becomes_natural(language, tokenized, natural):
    assert looks_tokenized([tokenized])
    assert detokenize(tokenized, language) == natural


def test_natural_text_is_not_taken_for_tokenised():
    assert not looks_tokenized(["Tu viens ? Oui, demain.", "Write &amp; for an ampersand.", "Bien sûr, merci."])
    assert not looks_tokenized(["no punctuation at all"])


def test_cleaning_keeps_no_break_spaces_and_compatibility_characters():
    assert clean(" a\u00a0b \t c\u2028ｄ²e\u0301\r") == "a\u00a0b c ｄ²é"


def test_each_file_is_judged_on_its_own_and_the_setting_overrules(tmp_path):
    (tmp_path / "test.en").write_text("It &apos;s here , now .\n")
    (tmp_path / "test.de").write_text("Es ist hier, jetzt, &quot;so&quot; .\n")

    def first(detokenize):
        row = next(iter(load_corpus(tmp_path, "en:de", detokenize=detokenize)["test"]))
        return row["src"], row["tgt"]

    assert first("auto") == ("It's here, now.", "Es ist hier, jetzt, &quot;so&quot; .")
    assert first(False) == ("It &apos;s here , now .", "Es ist hier, jetzt, &quot;so&quot; .")
    assert first(True) == ("It's here, now.", 'Es ist hier, jetzt, "so".')


@pytest.mark.slow
@pytest.mark.parametrize(("name", "tokenized"), [("ted", True), ("multi30k", False), ("ntrex", False)])
def test_every_real_file_is_judged_rightly(real_data, name, tokenized):
    corpus = load_corpus(real_data / name, "all:en")
    for split in corpus.splits:
        for bitext in corpus[split].bitexts:
            assert [language in bitext.sentences.detokenized for language in bitext.pair] == [tokenized] * 2
