"""What can be checked of the GPU path without a GPU."""

import subprocess
import sys

import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus
from hf_mlmt.hardware import quickest_precision
from hf_mlmt.model.gnmt import GnmtConfig, GnmtForConditionalGeneration
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.training.optim.muon import build_optimizer
from hf_mlmt.training.recipes import processes_for
from hf_mlmt.training.result import load_result
from tests.toy import SHAPE, random_batch, random_model, training_batch


@pytest.mark.parametrize("sharing", ["full", "key_query", "none"])
def test_a_step_reads_no_value_from_the_device(sharing):
    """Tensors on the meta device have no values, so whatever would wait for a GPU fails there."""
    model = random_model(sharing).to("meta").train()
    with pytest.raises((NotImplementedError, RuntimeError)):
        model(**{name: tensor.to("meta") for name, tensor in random_batch().items()}, loss_only=True)
    model(**model.packed_inputs(**training_batch())).loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    model.requires_grad_(False)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):  # fused AdamW, which takes the rest, has no meta kernel
            module.weight.requires_grad_(True)
    optimizer = build_optimizer(model, "muon", True, 0.1, lr=0.01)
    optimizer.step()
    assert len(optimizer.state) == sum(weight.requires_grad for weight in model.parameters())


@pytest.mark.parametrize("optimizer", ["muon", "scaled_adamw"])
def test_an_overflow_in_float16_moves_no_weight(corpus, tmp_path, optimizer):
    data = load_corpus(corpus, "en:de")
    tokenizer, args = data.train_tokenizer(400), MlmtTrainingArguments(tmp_path, optimizer=optimizer)
    model = random_model(vocab_size=len(tokenizer))
    built = MlmtTrainer(model, args, processing_class=tokenizer).create_optimizer()
    before, scaler = parameters_to_vector(model.parameters()), torch.amp.GradScaler("cpu")
    for factor, moves in [(torch.inf, False), (1.0, True)]:
        model.zero_grad()
        scaler.scale(model(**random_batch()).loss * factor).backward()
        scaler.step(built)
        scaler.update()
        after = parameters_to_vector(model.parameters())
        assert after.isfinite().all() and torch.equal(before, after) != moves


@pytest.mark.parametrize(("capability", "expected"), [(8, "bfloat16"), (7, "float16"), (6, "float32")])
def test_the_precision_follows_the_card(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: capability >= 8)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (capability, 5))
    assert quickest_precision(torch.device("cuda")) == expected


def test_a_result_loads_into_an_lstm_whose_weights_share_one_buffer(tmp_path):
    saved, model = (GnmtForConditionalGeneration(GnmtConfig(**SHAPE, vocab_size=40)) for _ in range(2))
    for network in (saved, model):
        for lstm in (module for module in network.modules() if isinstance(module, torch.nn.LSTM)):
            vector_to_parameters(parameters_to_vector(lstm.parameters()), lstm.parameters())  # as cuDNN does
    saved.save_pretrained(tmp_path)
    load_result(model, tmp_path)
    torch.testing.assert_close(model.state_dict(), saved.state_dict())


def test_the_first_call_joins_the_processes_with_the_recipes_timeout(monkeypatch):
    monkeypatch.setattr("hf_mlmt.hardware.PartialState", dict)
    assert processes_for(Recipe(training={"ddp_timeout": 77}))["timeout"].total_seconds() == 77


def test_training_and_translating_load_no_library_that_they_can_do_without():
    script = (
        "import sys, hf_mlmt.commands.run, hf_mlmt.commands.translate, hf_mlmt.studies.running; print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"vl_convert", "ctranslate2"}.isdisjoint(loaded)
