"""From Python, a run's folder is as safe as with the command."""

import shutil
from contextlib import nullcontext

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer, HfArgumentParser, TrainerCallback

from hf_mlmt import MlmtForConditionalGeneration, MlmtTrainer, MlmtTrainingArguments, load_corpus
from hf_mlmt.settings.recipe import DECLARATIONS
from tests.toy import SETTINGS


@pytest.fixture
def build(trained, corpus, tmp_path):
    def trainer(pairs="en:de", **arguments):
        data, args = load_corpus(corpus, pairs), MlmtTrainingArguments(tmp_path, **{"max_steps": 2} | arguments)
        model, tokenizer = MlmtForConditionalGeneration.from_pretrained(trained), AutoTokenizer.from_pretrained(trained)
        return MlmtTrainer(
            model, args, train_dataset=data["train"], eval_dataset=data["dev"], processing_class=tokenizer
        )

    return trainer


@pytest.mark.parametrize("method", ["train", "save_model"])
def test_someone_elses_files_are_not_overwritten(method, build, tmp_path):
    (tmp_path / "README.md").write_text("My notes")
    with pytest.raises(ValueError, match="did not write"):
        getattr(build(), method)()
    assert (tmp_path / "README.md").read_text() == "My notes"


def test_an_earlier_run_is_resumed_only_as_it_began(build, tmp_path):
    build().train()
    weights = (tmp_path / "model.safetensors").read_bytes()
    for trainer, resume, message in [
        (build(), None, "holds an earlier run"),
        (build("en:nl"), True, "its pairs and sentences were not the same"),
        (build(seed=1), True, "training.seed was 42, and now is 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            trainer.train(resume_from_checkpoint=resume)
    assert build().train(resume_from_checkpoint=True).global_step == 2
    assert (tmp_path / "model.safetensors").read_bytes() == weights


def test_a_second_run_in_the_folder_is_refused_while_the_first_lives(build):
    first, second, refusals = build(), build(), []

    class Intrude(TrainerCallback):
        def on_step_end(self, *_, **__):
            with pytest.raises(ValueError, match="in use") as refusal:
                second.train(resume_from_checkpoint=True)
            refusals.append(refusal)

    first.add_callback(Intrude())
    first.train()
    assert len(refusals) == 2


def test_fine_tuning_that_only_harms_gives_back_the_weights_that_it_got(build, trained):
    (trainer := build(learning_rate=0.5)).train()
    before = load_file(trained / "model.safetensors")
    assert all(torch.equal(trainer.model.state_dict()[name], weight) for name, weight in before.items())


@pytest.mark.parametrize(
    ("name", "value", "is_refused"),
    [("patience", 2, True), ("weight_decay", 0.2, True), ("logging_steps", 7, False), ("save_steps", 1, False)],
)
def test_the_command_and_the_trainer_agree_on_what_may_change(name, value, is_refused, build, mlmt, corpus, tmp_path):
    build().train()
    with pytest.raises(ValueError, match=f"training.{name} was") if is_refused else nullcontext():
        build(**{name: value}).train(resume_from_checkpoint=True)

    out = tmp_path.with_name(f"{tmp_path.name}-command")
    command = ["train", "--data", corpus, "--pairs", "en:de", "--out", out, *SETTINGS, "training.max_steps=2"]
    mlmt(*command)
    err = mlmt(*command, f"training.{name}={value}", code=2 if is_refused else 0).err
    assert (f"training.{name} was" if is_refused else "done already") in err


def test_a_finished_run_is_given_more_steps_from_python(build):
    build().train()
    with pytest.raises(ValueError, match="allows no more than its 2 steps"):
        build(max_steps=1).train(resume_from_checkpoint=True)
    trainer = build(max_steps=5)
    output = trainer.train(resume_from_checkpoint=True)
    assert (output.metrics["resumed_from_step"], output.global_step) == (2, 5)
    trainer.args.max_steps = 7
    assert trainer.train(resume_from_checkpoint=True).global_step == 7


def test_a_resumed_run_keeps_its_automatic_defaults_when_the_rules_change(build, tmp_path, monkeypatch):
    arguments = {"max_steps": 4, "save_steps": 2, "eval_on_start": False}
    build(**arguments).train()
    unbroken = (tmp_path / "model.safetensors").read_bytes()
    shutil.rmtree(tmp_path / "checkpoints/checkpoint-4")
    monkeypatch.setattr("hf_mlmt.settings.defaults.batches.largest_batch", lambda facts: 64)
    resumed = build(**arguments)
    assert resumed.args.batch_tokens == 64
    assert resumed.train(resume_from_checkpoint=True).metrics["resumed_from_step"] == 2
    assert (tmp_path / "model.safetensors").read_bytes() == unbroken


def test_a_run_that_left_nothing_does_not_bind_its_folder(mlmt, corpus, tmp_path):
    command = ["train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path, *SETTINGS, "training.max_steps=20"]
    diverging = ["training.learning_rate=1000", "training.optimizer=adamw", "training.weight_decay=1000"]
    assert "diverged" in mlmt(*command, *diverging, code=2).err
    assert "Trained for 20 steps" in mlmt(*command).out


def test_the_arguments_are_the_declared_settings_and_can_be_parsed(tmp_path):
    parser = HfArgumentParser(MlmtTrainingArguments)
    (args,) = parser.parse_args_into_dataclasses(["--output_dir", str(tmp_path), "--reversed_share", "0.25"])
    assert args.as_settings()["training.reversed_share"] == 0.25
    assert DECLARATIONS["training.reversed_share"].help.split()[1] in parser.format_help()
