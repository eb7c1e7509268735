"""A fine-tuning loses nothing unsaid, and no score or report claims more than was measured."""

import json
import shutil

import pytest
import sacrebleu

from hf_mlmt import load_corpus, load_model, pipeline
from hf_mlmt.model.text.faults import TranslationWarning
from tests import toy


def read(path):
    return json.loads(path.read_text())


def scores(mlmt, *arguments):
    return json.loads(mlmt("evaluate", *arguments, "--json").out)["pairs"]


@pytest.fixture
def corrections(tmp_path):
    rows = [
        f"nine {english}\tneun {german}\n" for english, german in zip(toy.WORDS["en"], toy.WORDS["de"], strict=True)
    ]
    (tmp_path / "corrections.tsv").write_text("en\tde\n" + "".join(rows))
    return tmp_path / "corrections.tsv"


def test_a_few_corrections_are_trained_beside_the_parents_data(corrections, trained, corpus, mlmt, tmp_path):
    command = ["train", "--data", corrections, "--pairs", "en:de", "--out", out := tmp_path / "run"]
    done = mlmt(*(command := [*command, f"training.init_from={trained}", "training.max_steps=60"]))
    assert "held out" not in done.err and "no longer" not in done.err and "More time" not in done.out
    assert list(read(out / "summary.json")["dev"]) == ["en:de", "en:nl", "en:ru", "de:en"]
    before, after = (scores(mlmt, model, "--data", corpus) for model in (trained, out))
    assert all(after[pair]["chrf"] >= before[pair]["chrf"] for pair in before)
    all_of_them = ["--data", f"{{path: {corrections}, split: test}}", "--pairs", "en:de"]
    assert "trained on 8 of its 8 lines" in mlmt("evaluate", out, *all_of_them, code=2).err
    assert "done already" in mlmt(*command).err
    assert "done already" in mlmt("train", "--config", out / "recipe.yaml", "--out", out).err


def test_without_that_data_the_run_says_at_the_start_what_will_be_lost(corrections, trained, mlmt, tmp_path):
    parent = shutil.copytree(trained, tmp_path / "parent", ignore=shutil.ignore_patterns("recipe.yaml"))
    command = ["train", "--data", corrections, "--pairs", "en:de", "--out", tmp_path / "run", "training.max_steps=2"]
    assert "is not where" in mlmt(*command, f"training.init_from={parent}", "data.keep_parent=true", code=2).err
    done = mlmt(*command, f"training.init_from={parent}")
    start = done.err.partition("step 0: dev loss")[0]
    assert "no longer translate into nl, ru, en" in start and "Dev is too small, at 1" in start
    assert "More time" not in done.out


def test_lines_that_were_trained_on_are_left_out_and_counted(trained, corpus, mlmt):
    train, test = (
        {(row["src"], row["tgt"]) for row in load_corpus(corpus, "en:de")[name]} for name in ("train", "test")
    )
    seen = sum((row["src"], row["tgt"]) in train & test for row in load_corpus(corpus, "en:de")["test"])
    data = ["--data", corpus, "--pairs", "en:de"]
    found = scores(mlmt, trained, *data)["en:de"]
    assert (found["left_out"], found["sentences"]) == (seen, 20 - seen) and seen
    assert f"trained on {seen} of its 20 lines" in mlmt("evaluate", trained, *data).err
    assert scores(mlmt, trained, *data, "--include-trained")["en:de"]["sentences"] == 20
    assert "no held-out text" in mlmt("evaluate", trained, *data, "--split", "train", code=2).err


def test_a_finished_run_shows_its_translations_and_the_score_of_a_copy(trained, corpus):
    summary, dev = read(trained / "summary.json"), load_corpus(corpus, "en:de")["dev"]
    sample = summary["samples"][0]
    sources, references = dev.texts([round(n * 19 / 14) for n in range(15)])
    assert sample["copy_chrf"] == pytest.approx(sacrebleu.corpus_chrf(sources, [references]).score, abs=0.05)
    assert sample["chrf"] > 90 and summary["unusable"] is None
    source, translation = sample["examples"][0]
    assert pipeline(model=trained)(source, tgt_lang="de") == [{"translation_text": translation}]


def test_a_model_that_is_not_usable_is_said_to_be_so_and_gets_no_advice(corpus, mlmt, tmp_path):
    data = ["--data", corpus, "--pairs", "en:de,en:ru"]
    out = mlmt("train", *data, "--out", tmp_path / "run", *toy.SETTINGS, "training.max_steps=1").out
    assert "not yet usable for en:de" in out and "chrF of copying the source" in out
    out = mlmt("analyze", tmp_path / "run", *data, "--out", tmp_path / "heads", "--sentences", 10, "--budget", 0).out
    page = (tmp_path / "heads/report.html").read_text()
    assert "gives no advice" in out and "gives no advice" in page and 'id="command"' not in page
    assert "untrained model" in out and "<th>Untrained model</th>" in page
    levels = read(tmp_path / "heads/findings.json")
    assert len(levels["untrained_summaries"]) == len(levels["summaries"]) > 0
    assert levels["untrained_summaries"] != levels["summaries"]


def test_a_direction_that_was_never_trained_is_said_to_be_so(trained, corpus, mlmt):
    assert load_model(trained).config.trained_pairs == ["de:en", "en:de", "en:nl", "en:ru"]
    assert "never trained on de:ru" in mlmt("translate", trained, "--from", "de", "--to", "ru", stdin="eins").err
    assert "never trained on nl:de" in mlmt("evaluate", trained, "--data", corpus, "--pairs", "nl:de").err
    for target in ("de", "en"):
        assert "never trained" not in mlmt("translate", trained, "--to", target, stdin="one").err
    with pytest.warns(TranslationWarning, match="never trained on de:nl"):
        pipeline(model=trained)("eins", src_lang="German", tgt_lang="nl")


def test_a_second_against_is_refused(trained, corpus, mlmt):
    err = mlmt("evaluate", trained, "--data", corpus, "--against", trained, "--against=other", code=2).err
    assert "--against is given twice" in err
