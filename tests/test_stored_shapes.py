"""What format version 3 added: weights for source languages, and an unfinished run of stacks with different shapes."""

import json
import tarfile
from pathlib import Path

import pytest
import transformers

import hf_mlmt


@pytest.fixture
def expected(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("stored") / "features-v3.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


@pytest.mark.filterwarnings("ignore::UserWarning")  # pytest-xdist cannot pass on those of a checkpoint's own code
def test_a_model_with_weights_for_its_sources_translates_as_it_did(expected, mlmt):
    own_code = transformers.pipeline("translation", model="by-source", trust_remote_code=True)
    for translator in (hf_mlmt.pipeline(model="by-source"), own_code):
        for language, (source, translation) in expected["translations"].items():
            assert translator(source, src_lang=language) == [{"translation_text": translation}]
    assert "done already" in mlmt("train", "--config", "by-source/recipe.yaml", "--out", "by-source").err


def test_the_unfinished_run_from_python_ends_as_it_would_have(expected):
    corpus = hf_mlmt.load_corpus("corpus", "en:de")
    model, tokenizer = hf_mlmt.load_model("unequal/checkpoints/checkpoint-10")
    args = hf_mlmt.MlmtTrainingArguments("unequal", max_steps=20, save_steps=10, precision="float32")
    splits = {"train_dataset": corpus["train"], "eval_dataset": corpus["dev"]}
    trainer = hf_mlmt.MlmtTrainer(model, args, processing_class=tokenizer, **splits)
    assert trainer.train(resume_from_checkpoint=True).metrics["resumed_from_step"] == 10
    assert trainer.state.best_metric == pytest.approx(expected["dev_loss"], abs=1e-3)
