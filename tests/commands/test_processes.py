"""Two processes, launched as the manual says."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from hf_mlmt.training.callbacks.best_model import QUALITIES
from tests.toy import SETTINGS, write_corpus


@pytest.fixture
def training(corpus, tmp_path):
    # Batches so small that a process often sees no row of one language.
    settings = [*SETTINGS, "training.max_steps=8", "training.batch_tokens=12", "model.sharing=key_query"]
    return lambda out: ["train", "--data", corpus, "--pairs", "en:de,en:ru", "--out", tmp_path / out, *settings]


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.name.startswith("rng_state")}


def test_two_equal_one_with_twice_the_accumulation(training, mlmt, two_processes, tmp_path):
    settings = ["model.dropout=0", "training.learning_rate=0.001"]
    launched = two_processes(*training("two"), *settings)
    assert launched.stderr.count("on 2 x cpu") == launched.stdout.count("Trained for 8 steps") == 1
    mlmt(*training("one"), *settings, "training.gradient_accumulation_steps=2")
    one, two = (load_file(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(two, one, atol=1e-5, rtol=0)
    one, two = (summary(tmp_path / name) for name in ("one", "two"))
    assert (two["target_tokens"], two["dev_loss"]) == (one["target_tokens"], pytest.approx(one["dev_loss"], abs=1e-5))
    assert files(tmp_path / "two") == files(tmp_path / "one")


@pytest.mark.slow
def test_two_resume_exactly(training, two_processes, tmp_path):
    settings = ["model.dropout=0.3", "training.save_steps=5", "training.ema_decay=0.5"]
    two_processes(*training("whole"), *settings)
    broken = shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    shutil.rmtree(broken / "checkpoints/checkpoint-8")
    for name in ("summary.json", "model.safetensors"):
        (broken / name).unlink()
    two_processes(*training("broken"), *settings)
    assert summary(broken)["resumed_from_step"] == 5
    assert summary(broken)["target_tokens"] == summary(tmp_path / "whole")["target_tokens"]
    for name in ("model.safetensors", "checkpoints/checkpoint-8/model.safetensors"):
        assert (broken / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


@pytest.mark.slow
def test_two_score_each_sentence_once(trained, corpus, mlmt, two_processes, tmp_path):
    command = ["evaluate", trained, "--data", corpus, "--pairs", "en:all", "--json", "--output"]
    assert json.loads(two_processes(*command, tmp_path / "two").stdout) == json.loads(
        mlmt(*command, tmp_path / "one").out
    )
    one, two = ({path.name: path.read_text() for path in (tmp_path / name).glob("*.txt")} for name in ("one", "two"))
    assert (len(two), two) == (9, one)


@pytest.mark.slow
def test_two_choose_the_model_by_its_translations_as_one_does(mlmt, two_processes, tmp_path):
    # Half of dev is mistranslated, so its loss rises once the model is sure of the right words.
    corpus = write_corpus(tmp_path / "corpus", [("train", 400), ("dev", 40)])
    lines = (corpus / "dev.de").read_text(encoding="utf-8").splitlines(keepends=True)
    (corpus / "dev.de").write_text("".join(lines[:20] + lines[:19:-1]), encoding="utf-8")
    settings = ["training.max_steps=150", "training.eval_steps=10", "training.patience=0", "model.dropout=0"]
    settings += ["training.selection_sentences=40", "training.label_smoothing=0"]
    command = ["train", "--data", corpus, "--pairs", "en:de", *SETTINGS, *settings, "--out"]
    two_processes(*command, tmp_path / "two")
    mlmt(*command, tmp_path / "one", "training.gradient_accumulation_steps=2")
    one, two = (json.loads((tmp_path / name / QUALITIES).read_text()) for name in ("one", "two"))
    assert two == pytest.approx(one, abs=0.5)  # the file exists only if an earlier model had a lower loss
    assert summary(tmp_path / "two")["best_step"] == summary(tmp_path / "one")["best_step"] == 150
