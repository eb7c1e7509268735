"""Runs of format version 1 that were stopped at step 10 of 20, on a corpus with no dev split of its own.

`unbroken.json` has what the release gave for the same runs when they were not stopped.
"""

import json
import tarfile
from pathlib import Path

import pytest

from hf_mlmt import MlmtConfig, MlmtForConditionalGeneration, MlmtTrainer, MlmtTrainingArguments, load_corpus


@pytest.fixture
def unbroken(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("stored") / "unfinished-v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("unbroken.json").read_text())


def test_the_command_resumes_with_the_dev_split_that_it_had(unbroken, mlmt):
    mlmt("train", "--config", "run/recipe.yaml", "--out", "run")
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["resumed_from_step"], summary["target_tokens"]) == (10, unbroken["run"]["target_tokens"])
    assert summary["dev_loss"] == pytest.approx(unbroken["run"]["dev_loss"], abs=1e-4)
    scores = json.loads(mlmt("evaluate", "run", "--data", "corpus", "--split", "dev", "--beams", 1, "--json").out)
    assert scores["pairs"]["en:de"]["sentences"] + scores["pairs"]["en:de"]["left_out"] == 10


def test_the_trainer_resumes_with_the_dev_split_that_it_had(unbroken):
    corpus = load_corpus("corpus", "en:de,en:ru")
    shape = {"layers": 1, "ffn_dim": 16, "attention_heads": 2}
    shape = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in shape.items()}
    config = MlmtConfig(vocab_size=320, d_model=16, **shape, language_tags={"de": 4, "ru": 5})
    steps = {"max_steps": 20, "save_steps": 10, "eval_steps": 5}
    trainer = MlmtTrainer(
        MlmtForConditionalGeneration(config),
        MlmtTrainingArguments("python", **steps, batch_tokens=128, precision="float32"),
        train_dataset=corpus["train"],
        eval_dataset=corpus["dev"],
        processing_class=corpus.train_tokenizer(320),
    )
    assert trainer.train(resume_from_checkpoint=True).metrics["resumed_from_step"] == 10
    assert trainer.state.best_metric == pytest.approx(unbroken["python"]["dev_loss"], abs=1e-4)
