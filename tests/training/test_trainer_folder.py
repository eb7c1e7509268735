"""From Python, a run's folder is as safe as with the command."""

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer, TrainerCallback

from hf_mlmt import MlmtForConditionalGeneration, MlmtTrainer, MlmtTrainingArguments, load_corpus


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
