"""A run from Python of format version 2, stopped at step 10. `unbroken.json` has what it gave without the stop."""

import json
import tarfile
from pathlib import Path

import pytest

from hf_mlmt import MlmtConfig, MlmtForConditionalGeneration, MlmtTrainer, MlmtTrainingArguments, load_corpus

ARGUMENTS = {"epochs": 6, "save_steps": 10, "eval_steps": 5, "temperature": 3.0, "precision": "float32"}


@pytest.fixture
def unbroken(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("stored") / "trainer-v2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("unbroken.json").read_text())


def resume(**changes):
    corpus = load_corpus("corpus", "en:de,en:ru")
    shape = {"layers": 1, "ffn_dim": 16, "attention_heads": 2}
    shape = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in shape.items()}
    config = MlmtConfig(vocab_size=320, d_model=16, **shape, language_tags={"de": 4, "ru": 5}, sharing="key_query")
    trainer = MlmtTrainer(
        MlmtForConditionalGeneration(config),
        MlmtTrainingArguments("python", **ARGUMENTS | changes),
        train_dataset=corpus["train"],
        eval_dataset=corpus["dev"],
        processing_class=corpus.train_tokenizer(320),
    )
    return trainer.train(resume_from_checkpoint=True), trainer.state


def test_it_ends_as_it_would_have_and_is_then_done(unbroken):
    output, state = resume()
    assert (output.metrics["resumed_from_step"], output.global_step) == (10, unbroken["steps"])
    assert output.metrics["target_tokens"] == unbroken["target_tokens"]
    assert state.best_metric == pytest.approx(unbroken["dev_loss"], abs=1e-3)
    assert resume()[0].metrics["resumed_from_step"] == unbroken["steps"]


@pytest.mark.parametrize("change", [{"temperature": 2.0}, {"learning_rate": 0.001}, {"epochs": 7}])
def test_it_is_refused_with_other_arguments(change, unbroken):
    with pytest.raises(ValueError, match=f"{next(iter(change))} was"):
        resume(**change)
