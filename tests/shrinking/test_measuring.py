"""The gates on units and layers against finite differences, and what follows from them for several pairs."""

import numpy as np
import pytest
import torch

from hf_mlmt.analysis.importance import gate_gradients
from hf_mlmt.analysis.parts.needs import needs_of, part_weights
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.data.batching.encoded import Example
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.translator import Translator
from tests import toy

STEP = 1e-5


@pytest.mark.parametrize("changes", [{}, {"normalize_before": False, "gated_ffn": True}])
def test_each_sentences_gradient_is_its_finite_difference(changes):
    model = toy.random_model(**changes).double()
    rows = [toy.row_alone(toy.random_batch([5] * 4), row) for row in range(4)]
    examples = [Example(row["input_ids"][0].tolist(), row["labels"][0].tolist(), 1) for row in rows]
    measured = gate_gradients(Translator(Checkpoint(model, None)), examples, 0.1).others

    def summed_slopes(register):
        losses = []
        for gate in (1 + STEP, 1 - STEP):
            with register(gate), torch.no_grad():
                losses.append(np.array([model(**row, label_smoothing=0.1, num_items_in_batch=1).loss for row in rows]))
        return np.abs(losses[0] - losses[1]).sum() / (2 * STEP)

    for side in ("encoder", "decoder"):
        for number, layer in enumerate(getattr(model, side).layers):

            def on_layer(gate, layer=layer):
                return layer.register_forward_hook(lambda _, inputs, y: inputs[0] + gate * (y - inputs[0]))

            def on_unit(gate, layer=layer):
                factors = torch.ones(48, dtype=torch.double).index_fill(0, torch.tensor(7), gate)
                return layer.ffn[0].fc2.register_forward_pre_hook(lambda _, inputs: inputs[0] * factors)

            assert measured[f"{side}_layers"][number, 0] == pytest.approx(summed_slopes(on_layer), rel=1e-4)
            assert measured[f"{side}_units"][number, 7] == pytest.approx(summed_slopes(on_unit), rel=1e-4)


def test_pairs_need_the_parts_that_hold_their_importance():
    config = toy.random_model().config
    total = 2 * 32 * (4 * 32 + 2 * 48) + 2 * 32 * (8 * 32 + 2 * 48)
    importance = {}
    for target, units in {"de": slice(0, 5), "nl": slice(3, 8)}.items():
        scores = {kind: np.full(weights.shape, 1e-6) for kind, weights in part_weights(config).items()}
        scores["decoder_units"][1, units] = 1
        scores["encoder"][0, 2] = 1.5
        importance[Pair("en", target)] = scores
    needs = needs_of(config, importance)
    head = 4 * 8 * 32
    unit = 2 * 32
    assert needs.of_pair == pytest.approx(dict.fromkeys(["en:de", "en:nl"], (head + 5 * unit) / total))
    assert (needs.of_all, needs.of_any) == pytest.approx(((head + 2 * unit) / total, (head + 8 * unit) / total))
