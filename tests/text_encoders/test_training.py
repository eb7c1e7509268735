"""Which of a text encoder's weights are trained, and when."""

import pytest
import torch
from safetensors.torch import load_file

from hf_mlmt import load_model
from hf_mlmt.checkpoints.opening import open_parent
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.schedule import Clock, Schedule
from tests.text_encoders import tiny


@pytest.fixture
def train(mlmt, encoder, corpus, tmp_path):
    def call(*settings, code=0, pairs="de:en"):
        usual = [*tiny.SETTINGS, f"training.init_from={encoder}", "training.max_steps=6"]
        return mlmt("train", "--data", corpus, "--pairs", pairs, "--out", tmp_path, *usual, *settings, code=code)

    return call


def changes(folder, encoder):
    """What was added to each of the encoder's weights that has changed."""
    before = open_parent(encoder).model.state_dict()
    after = load_file(folder / "model.safetensors")
    shared = [name for name in before if name in after and name.startswith("encoder.")]
    return {name: after[name] - before[name] for name in shared if not torch.equal(after[name], before[name])}


def layers_in(names):
    return {name.split(".")[2] if name.startswith("encoder.layers") else "embeddings" for name in names}


@pytest.mark.parametrize(
    ("setting", "trained"),
    [
        ("training.frozen_layers=3", set()),
        ("training.freeze=encoder", set()),
        ("training.frozen_layers=1", {"1", "2"}),
        ("training.frozen_layers=0", {"embeddings", "0", "1", "2"}),
    ],
)
def test_only_the_layers_above_the_frozen_ones_change(train, encoder, tmp_path, setting, trained):
    train("model.encoder_layers=3", setting)
    assert layers_in(changes(tmp_path, encoder)) == trained


def test_the_encoder_waits_for_its_phase_and_moves_by_a_share_of_its_size(train, encoder, tmp_path):
    settings = ["training.max_steps=10", "training.unfreeze_at=0.3", "training.save_steps=1", "training.warmup_steps=1"]
    train("training.frozen_layers=1", "training.encoder_learning_rate=0.01", "training.save_total_limit=10", *settings)
    assert not changes(tmp_path / "checkpoints/checkpoint-3", encoder)
    # Adam's first step moves every weight by the whole rate.
    name = "encoder.layers.1.ffn.0.fc1.weight"
    size = open_parent(encoder).model.get_parameter(name).square().mean().sqrt().item()
    step = changes(tmp_path / "checkpoints/checkpoint-4", encoder)[name]
    assert step.abs().median() == pytest.approx(0.01 * size, rel=0.02)


def test_low_rank_differences_go_into_the_unfrozen_layers_and_the_decoder_is_trained_whole(train, encoder, tmp_path):
    train("model.encoder_layers=3", "training.lora_rank=2", "training.save_steps=3")
    changed = changes(tmp_path, encoder)
    assert layers_in(changed) == {"2"}
    assert torch.linalg.matrix_rank(changed["encoder.layers.2.ffn.0.fc1.weight"], atol=1e-6) == 2
    early, late = (load_file(tmp_path / f"checkpoints/checkpoint-{step}/model.safetensors") for step in (3, 6))
    name = "decoder.layers.0.ffn.0.fc1.weight"
    assert torch.linalg.matrix_rank(late[name] - early[name]) > 20


def test_what_a_source_owns_in_a_frozen_layer_is_trained(train, encoder, tmp_path):
    plan = "model.plan={encoder.2.ffn: {from nl: 2}}"
    train(plan, "training.frozen_layers=2", "training.cache_states=true", pairs="de:en,nl:en")
    assert not changes(tmp_path, encoder)
    ups = [weight for name, weight in load_file(tmp_path / "model.safetensors").items() if name.endswith(".up")]
    assert len(ups) == 2 and all(up.any() for up in ups)


def test_a_schedule_counts_the_slower_steps_of_the_second_phase(tmp_path):
    args = MlmtTrainingArguments(tmp_path, unfreeze_at=0.25)
    schedule = Schedule(400, 50, 50, clock=Clock(slowdown=3))
    schedule.change_length(10, 800)  # The phase ends where it was first planned to.
    assert [schedule.work_in(steps, args) for steps in (60, 100, 300)] == [60, 100, 700]
    assert [schedule.steps_in(work, args) for work in (60, 100, 700)] == [60, 100, 300]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.encoder_layers=5", "more than the 4 layers of the text encoder"),
        ("training.frozen_layers=9", "more than the encoder's 4 layers"),
        ("model.encoder_ffn_dim=7", "settled by the text encoder"),
        ("training.load=decoder", "can only name the encoder"),
        ("training.subword_dropout=0.1", "subwords of its own"),
        ("model.vocab_size=300", "Use at least"),
        ("model.budget=0.1", "has no decoder"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_refused(train, setting, message):
    assert message in train(setting, code=2).err


def test_a_text_encoders_settings_are_refused_without_one(mlmt, corpus, tmp_path):
    done = mlmt("train", "--data", corpus, "--pairs", "de:en", "--out", tmp_path, "training.frozen_layers=2", code=2)
    assert "starts from a text encoder" in done.err


def test_a_trained_model_is_not_loaded_without_its_text_encoder(mlmt, on_encoder, corpus, tmp_path):
    settings = [f"training.init_from={on_encoder}", "training.load=decoder"]
    assert (
        "random weights"
        in mlmt("train", "--data", corpus, "--pairs", "de:en", "--out", tmp_path, *settings, code=2).err
    )


def test_a_source_that_is_read_badly_gets_its_letters_and_parts_of_its_own(train, encoder, tmp_path):
    train(pairs="de:en,nl:en,ru:en")
    model, tokenizer = load_model(tmp_path)
    assert tokenizer.source.decode(tokenizer("один два")["input_ids"], skip_special_tokens=True) == "один два"
    assert {name for owners in model.config.plan.values() for name in owners} == {"from ru"}
    assert {part.split(".")[1] for part in model.config.plan} == {"2"}
    stock = open_parent(encoder).model.encoder
    inputs = tokenizer(["eins zwei"], return_tensors="pt")
    german = torch.tensor([model.config.language_id("de", "en")])
    states = model.encoder(**inputs, language_ids=german, output_hidden_states=True).hidden_states[2]
    torch.testing.assert_close(states, stock(**inputs, output_hidden_states=True).hidden_states[2])


def test_the_shared_layers_are_trained_if_most_sources_are_read_badly(train, tmp_path):
    train("model.encoder_layers=4", pairs="ru:en")
    recipe = load_recipe(tmp_path / "recipe.yaml")
    assert (recipe.model.plan, recipe.training.frozen_layers) == (None, 2)
