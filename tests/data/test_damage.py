"""Text reaches the model as it was written, beside its own translation."""

import random

import pytest

from hf_mlmt import load_corpus
from hf_mlmt.data.batching.encoded import encode_split
from hf_mlmt.errors import UserError
from tests import families, toy
from tests.data.layouts import EN, texts, write

NATURAL = {
    "fr": [
        "Où est le quai ?",
        "Attention : 20 % de plus !",
        "Il a dit « non » ; tant pis.",
        "Marche / arrêt ?",
        "Il reste 12 $ !",
    ],
    "ne": ["डुङ्गा घाटमा छ ।", "मेरो काका घरमा हुनुहुन्छ ।", "झ्याल बन्द गर्नुहोस् ।"],
}


def read(tmp_path, lines, language="fr"):
    write(tmp_path, {"test.de": ["Ja."] * len(lines), f"test.{language}": lines})
    return [target for _, target in texts(load_corpus(tmp_path, f"de:{language}")["test"])]


@pytest.mark.parametrize("language", NATURAL)
def test_natural_spacing_stays(language, tmp_path):
    assert read(tmp_path, NATURAL[language], language) == NATURAL[language]


def test_in_a_mixed_file_only_the_tokenised_lines_change(tmp_path):
    tokenised = ["Oui , je viens .", "C&apos; est tout .", "Non , merci ."] * 3
    natural = ["Oui, je viens.", "C'est tout.", "Non, merci."] * 3
    assert read(tmp_path, tokenised + NATURAL["fr"]) == natural + NATURAL["fr"]


def test_penn_treebank_tokens_become_natural(tmp_path):
    lines = ["i ca n't swim . -lrb- applause -rrb-", "it does n't sink , though ."]
    assert read(tmp_path, lines, "en") == ["i can't swim. (applause)", "it doesn't sink, though."]


def with_slip(folder, start, stop):
    """600 numbered pairs, of which those from `start` to `stop` have the next line's translation."""
    rng = random.Random(0)
    lengths = [rng.randint(3, 30) for _ in range(601)]
    english = [f"{number} {'word ' * length}".strip() for number, length in enumerate(lengths)]
    german = [f"{number} {'Wort ' * (length + rng.randint(-1, 1))}".strip() for number, length in enumerate(lengths)]
    german[start:stop] = german[start + 1 : stop + 1]
    return write(folder, {"train.en": english[:600], "train.de": german[:600], "dev.en": EN[:1], "dev.de": ["Ja."]})


@pytest.mark.parametrize(("start", "stop"), [(100, 220), (450, 600)])
def test_a_slipped_stretch_is_dropped(start, stop, tmp_path):
    pairs = texts(load_corpus(with_slip(tmp_path, start, stop), "en:de")["train"])
    assert all(source.split()[0] == target.split()[0] for source, target in pairs)
    assert len(pairs) > 600 - (stop - start) - 30


def test_a_text_that_has_mostly_slipped_stops_training(tmp_path):
    with pytest.raises(UserError, match=r"slipped near .*train.*line \d\d\b"):
        load_corpus(with_slip(tmp_path, 50, 600), "en:de")["train"]
    assert len(load_corpus(tmp_path, "en:de", keep_slipped=True)["train"]) == 600


def test_cached_token_ids_follow_the_source_language(corpus, tmp_path):
    """NLLB's tokenizer puts the language that it was last told before each sentence."""
    tokenizer, split = families.build("nllb", tmp_path)[1], load_corpus(corpus, "en:de")["test"]
    for language in ("eng_Latn", "fra_Latn"):
        tokenizer.src_lang = language
        source = encode_split(split, tokenizer, toy.random_model().config, 100)[0][0].example(0)[0]
        assert source[1:] == tokenizer(texts(split)[0][0])["input_ids"]
