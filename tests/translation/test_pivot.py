import json

import pytest

from hf_mlmt import MlmtConfig, load_corpus, pipeline
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import TranslationWarning

GERMAN = ["zwei sechs eins", "drei vier", "acht sieben fünf"]
DUTCH = ["twee zes een", "drie vier", "acht zeven vijf"]


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_a_direction_that_was_learned_in_two_steps_takes_them_and_says_so_once(trained, mlmt, engine):
    command = ["translate", trained, "--from", "de", "--to", "nl", "--engine", engine]
    done = mlmt(*command, stdin="\n".join([*GERMAN, "zwei <b>sechs</b> eins"]))
    assert done.out.splitlines() == [*DUTCH, "twee <b>zes</b> een"]
    assert done.err.count("never trained on de:nl, and translates it through en") == 1
    assert "may be no translation" in mlmt(*command, "--no-pivot", stdin=GERMAN[0]).err


def test_the_pipeline_mixes_direct_pairs_and_others_and_keeps_a_glossary(trained):
    translator = pipeline(model=trained, tgt_lang="nl", output_confidence=True)
    with pytest.warns(TranslationWarning, match="through en"):
        direct, through = translator(["two six one", GERMAN[0]], src_lang=["en", "de"])
        [with_term] = translator(GERMAN[0], src_lang="de", glossary={"sechs": "halfdozijn"})
    [first_step] = translator(GERMAN[0], src_lang="de", tgt_lang="en")
    assert direct["translation_text"] == through["translation_text"] == DUTCH[0]
    assert through["confidence"] == pytest.approx(first_step["confidence"] * direct["confidence"], abs=1e-4)
    assert "halfdozijn" in with_term["translation_text"]


def test_evaluate_scores_what_translate_gives(trained, corpus, mlmt):
    command = ["evaluate", trained, "--data", corpus, "--pairs", "de:nl", "--include-trained", "--json"]
    assert json.loads(mlmt(*command).out)["pairs"]["de:nl"]["chrf"] > 80


def test_only_a_model_that_lists_its_pairs_and_lacks_this_one_has_a_pivot():
    prefixes = {"de:en": [4], "en:fr": [5], "en:de": [6]}
    config = MlmtConfig(naming="prefix", prefixes=prefixes, trained_pairs=list(prefixes))
    assert [config.pivot_for(*pair.split(":")) for pair in ("de:fr", "de:en", "fr:de", "de:de")] == [
        "en",
        None,
        None,
        None,
    ]
    assert config.resolve_source("de", "fr") == "de"
    assert config.changed(trained_pairs=None).pivot_for("de", "fr") is None


def write_pairs(folder, split, language, rows):
    (folder / f"{language}-en").mkdir(exist_ok=True)
    for code, lines in zip((language, "en"), zip(*rows, strict=True), strict=True):
        (folder / f"{language}-en" / f"{split}.{code}").write_text("\n".join(lines) + "\n")


def test_two_languages_are_paired_by_their_shared_side_within_each_split(tmp_path, mlmt):
    write_pairs(
        tmp_path,
        "train",
        "lij",
        [("a1", "Yes."), ("b", "Good day."), ("a2", "Yes."), ("c", "Only here."), ("", "Gap.")],
    )
    write_pairs(
        tmp_path,
        "train",
        "vec",
        [("B", "Good  day."), ("A1", "Yes."), ("T", "In test."), ("A2", "Yes."), ("G", "Gap.")],
    )
    write_pairs(tmp_path, "dev", "lij", [("d", "Good night.")])
    write_pairs(tmp_path, "dev", "vec", [("D", "Good night.")])
    write_pairs(tmp_path, "test", "lij", [("t", "In test.")])
    write_pairs(tmp_path, "test", "vec", [("C", "Only here.")])
    corpus = load_corpus(tmp_path, "lij:vec")
    assert [(row["src"], row["tgt"]) for row in corpus["train"]] == [("a1", "A1"), ("b", "B"), ("a2", "A2")]
    assert corpus.splits == ["train", "dev"]
    report = mlmt("data", "--data", tmp_path, "--pairs", "vec:lij,lij:en")
    assert "share their side in en" in report.err and "vec:lij" in report.out
    assert len(load_corpus(tmp_path, "all:all").pairs) == 4

    write_pairs(tmp_path, "train", "fur", [("x", "Nowhere else.")])
    with pytest.raises(UserError, match="lij:fur"):
        load_corpus(tmp_path, "lij:fur")
