"""Refitting, on models in which what is cut can be made up for exactly."""

import pytest
import torch

from hf_mlmt.checkpoints.cutting import LayerCut, cut_model
from hf_mlmt.shrinking import refitting
from tests import toy

ALL_HEADS = (0, 1, 2, 3)
POST_NORM = {"normalize_before": False, "attention_bias": True}


def batch(rows, seed):
    return toy.random_batch([5] * rows, seed)


@torch.no_grad()
def error_of(small, whole):
    """On other sentences than those of the refitting, as a share of the logits' deviation."""
    expected = whole(**batch(20, seed=1)).logits
    return float((small(**batch(20, seed=1)).logits - expected).std() / expected.std())


@pytest.mark.parametrize("changes", [{}, POST_NORM])
def test_a_unit_takes_over_from_its_twin(changes, monkeypatch):
    monkeypatch.setattr(refitting, "RIDGE", 1e-6)
    whole = toy.random_model(**changes)
    for layer in [*whole.encoder.layers, *whole.decoder.layers]:
        for weight in layer.ffn[0].fc1.parameters():
            weight.data[24:] = weight.data[:24]
    units = tuple(range(24))
    cut = {
        "encoder": [LayerCut(number, ALL_HEADS, (), units) for number in range(2)],
        "decoder": [LayerCut(number, ALL_HEADS, ALL_HEADS, units) for number in range(2)],
    }
    small = cut_model(whole, cut)
    assert error_of(small, whole) > 0.3
    refitting.refit(small, whole, cut, batch(300, seed=0))
    assert error_of(small, whole) < 0.03


@pytest.mark.parametrize("changes", [{}, POST_NORM])
def test_a_layer_takes_over_from_one_that_only_adds_a_constant(changes, monkeypatch):
    monkeypatch.setattr(refitting, "RIDGE", 1e-6)
    whole = toy.random_model(**changes)
    last = whole.decoder.layers[1]
    for matrix in (last.self_attention.out[0], last.cross_attention.out[0], last.ffn[0].fc2):
        matrix.weight.data.zero_()
    last.ffn[0].fc2.bias.data.normal_(std=3)
    units = tuple(range(48))
    cut = {
        "encoder": [LayerCut(number, ALL_HEADS, (), units) for number in range(2)],
        "decoder": [LayerCut(0, ALL_HEADS, ALL_HEADS, units)],
    }
    small = cut_model(whole, cut)
    before = error_of(small, whole)
    refitting.refit(small, whole, cut, batch(300, seed=0))
    # After a norm, the constant can only be matched on average.
    assert error_of(small, whole) < before * (0.4 if changes else 0.05)
