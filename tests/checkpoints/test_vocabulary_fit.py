"""Trimming and growing a pretrained vocabulary."""

import random

import pytest
import torch
from transformers import AutoTokenizer

from hf_mlmt import load_corpus, load_model
from hf_mlmt.checkpoints.vocabulary.growing import grown
from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of
from hf_mlmt.checkpoints.vocabulary.texts import Text
from hf_mlmt.checkpoints.vocabulary.trimming import trimmed
from hf_mlmt.model.text.ids import decode_texts, encode_texts
from tests import families, toy
from tests.opus import write_opus

GREEK = ["ένα", "δύο", "τρία", "τέσσερα", "πέντε", "έξι", "επτά", "οκτώ"]


def pieces(checkpoint, text, are_targets=False):
    ids = encode_texts(checkpoint.tokenizer, checkpoint.config, [text], are_targets)[0]
    return checkpoint.tokenizer.convert_ids_to_tokens(ids)


def vector(checkpoint, *names):
    table, ids = checkpoint.model.get_input_embeddings().weight, vocabulary_of(checkpoint.tokenizer)
    return table[[ids[name] for name in names]].mean(0)


@pytest.fixture
def greek(tmp_path):
    rows = [random.Random(row).sample(range(8), 3) for row in range(300)]
    (folder := tmp_path / "greek").mkdir()
    for language, words in {"en": toy.WORDS["en"], "el": GREEK}.items():
        (folder / f"train.{language}").write_text("".join(" ".join(words[n] for n in row) + "\n" for row in rows))
    return folder


@pytest.mark.parametrize("family", [name for name in families.NAMES if name != "byt5"])
def test_a_badly_covered_script_gets_pieces_and_loses_no_character(family, greek, mlmt, tmp_path):
    families.write(family, tmp_path / "stock")
    mlmt("import", tmp_path / "stock", "--data", greek, "--pairs", "en:el", "--out", tmp_path / "ours")
    checkpoint, text = load_model(tmp_path / "ours"), " ".join(GREEK)
    ids = encode_texts(checkpoint.tokenizer, checkpoint.config, [text], are_targets=True)
    assert decode_texts(checkpoint.tokenizer, checkpoint.config, ids) == [text]
    assert len(ids[0]) < 0.7 * len(text)
    assert checkpoint.config.vocab_size == 1 + max(vocabulary_of(checkpoint.tokenizer).values())
    assert type(checkpoint.tokenizer) is type(AutoTokenizer.from_pretrained(tmp_path / "stock"))


@pytest.mark.parametrize("family", ["t5", "nllb", "m2m100", "marian"])
def test_a_new_piece_starts_as_the_mean_of_those_that_spelled_it(family, tmp_path):
    families.write(family, tmp_path / "stock")
    before, after = (load_model(tmp_path / "stock") for _ in range(2))
    after = grown(after, [Text("xx", False, ["nievtes"] * 400)], ["xx"])
    spelling = pieces(before, "nievtes")[:-1]
    assert len(spelling) > 3
    assert pieces(after, "nievtes")[:-1] == ["▁nievtes"]
    torch.testing.assert_close(vector(after, "▁nievtes"), vector(before, *spelling))


def test_growing_leaves_a_well_covered_language_as_it_was(trained):
    before, after = load_model(trained), load_model(trained)
    texts = {"en": ["seven eight three"] * 200, "xx": ["seveneight fnfz qqx"] * 200}
    after = grown(after, [Text(name, False, own) for name, own in texts.items()], texts)
    assert pieces(after, texts["en"][0]) == pieces(before, texts["en"][0])
    assert len(pieces(after, texts["xx"][0])) < len(pieces(before, texts["xx"][0])) / 2


@pytest.mark.parametrize("kind", ["own", "opus"])
def test_trimming_keeps_the_cuts_the_logits_and_every_character(kind, trained, corpus, mlmt, tmp_path):
    source = trained if kind == "own" else write_opus(tmp_path / "opus", ["deu", "nld"])
    before = load_model(source)
    after = trimmed(load_model(source), [Text("en", False, ["two six"]), Text("de", True, ["zwei sechs"])])
    old, new = vocabulary_of(before.tokenizer), vocabulary_of(after.tokenizer)
    assert len(new) < len(old) - 20 and {piece for piece in old if len(piece) == 1} <= new.keys()
    logits = []
    for one in (before, after):
        ids, labels = (
            encode_texts(one.tokenizer, one.config, [text], is_target)[0]
            for text, is_target in [("two six", False), ("zwei sechs", True)]
        )
        logits.append(
            one.model(torch.tensor([one.config.marks("en", "de").source(ids)]), labels=torch.tensor([labels])).logits
        )
    torch.testing.assert_close(logits[1], logits[0][..., [old[piece] for piece in sorted(new, key=new.get)]])
    ids = encode_texts(after.tokenizer, after.config, ["vijf drei"], are_targets=True)
    assert decode_texts(after.tokenizer, after.config, ids) == ["vijf drei"]


def test_an_import_keeps_only_the_languages_asked_for(trained, corpus, mlmt, tmp_path):
    assert mlmt("import", trained, "--languages", "en,DE", "--data", corpus, "--out", tmp_path).out.endswith(
        "into de, en.\n"
    )
    assert mlmt("translate", tmp_path, "--to", "de", stdin="two six").out == "zwei sechs\n"
    assert (
        "▁восемь"
        in vocabulary_of(load_model(trained).tokenizer).keys() - vocabulary_of(load_model(tmp_path).tokenizer).keys()
    )
    err = mlmt("import", trained, "--languages", "en,de,fr", "--data", corpus, "--out", tmp_path / "fr", code=2).err
    assert "no text in fr" in err


@pytest.mark.slow
def test_t5_small_is_fitted_to_czech_and_translates_german_as_before(real_data, mlmt, tmp_path):
    name, data = "google-t5/t5-small", real_data / "multi30k"
    mlmt("import", name, "--languages", "en,de,cs", "--data", data, "--out", tmp_path)
    before, after = load_model(name), load_model(tmp_path)
    czech = load_corpus(data, "en:cs")["test"].texts(range(1000))[1]
    old, new = (encode_texts(one.tokenizer, one.config, czech) for one in (before, after))
    assert decode_texts(after.tokenizer, after.config, new) == czech
    # About half of the pieces that would suit Czech are left out, since they would change how German or English is cut.
    assert sum(map(len, new)) < 0.8 * sum(map(len, old)) and after.config.vocab_size < before.config.vocab_size
    text = "A man is sleeping on a green couch.\nTwo dogs play in the snow.\nOn Tuesday we paid 99 euros."
    assert (
        mlmt("translate", tmp_path, "--to", "de", stdin=text).out
        == mlmt("translate", name, "--to", "de", stdin=text).out
    )
