"""Other ways to rank a model's parts than by their importance, to compare it with."""

import numpy as np
import torch
from torch import Tensor

from hf_mlmt.analysis.parts.needs import HEAD_KINDS, UNIT_KINDS, part_weights
from hf_mlmt.checkpoints.cutting import SIDES
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration


def random_worth(config: MlmtConfig, seed: int) -> dict[str, np.ndarray]:
    """Give every head, unit and layer a random worth."""
    rng = np.random.RandomState(seed)
    worth = {kind: rng.random_sample(weights.shape) * (weights > 0) for kind, weights in part_weights(config).items()}
    return worth | {f"{side}_layers": rng.random_sample((len(config.stack(side).layers), 1)) for side in SIDES}


@torch.no_grad()
def magnitudes(model: MlmtForConditionalGeneration) -> dict[str, np.ndarray]:
    """Return the squared norm of what a head or a unit reads times that of what it writes. A layer has its units' sum.

    Unlike a sum, the product stays the same if one of the two matrices is scaled up and the other down.
    """
    worth = {kind: np.zeros(weights.shape) for kind, weights in part_weights(model.config).items()}
    for kind, (side, name) in HEAD_KINDS.items():
        stack = getattr(model, side)
        for number, layer in enumerate(stack.layers):
            attention = getattr(layer, name)
            heads = list(getattr(stack.shape.layers[number], name))
            worth[kind][number, heads] = _products(attention.v.of(0).weight, attention.out.of(0).weight, len(heads))
    for kind, side in UNIT_KINDS.items():
        for number, layer in enumerate(getattr(model, side).layers):
            ffn = layer.ffn.of(0)
            reading = (ffn.gated if ffn.is_gated else ffn.fc1).weight
            worth[kind][number, : len(reading)] = _products(reading, ffn.fc2.weight, len(reading))
        worth[f"{side}_layers"] = worth[kind].sum(1, keepdims=True)
    return worth


def _products(reading: Tensor, writing: Tensor, parts: int) -> np.ndarray:
    squares = [matrix.reshape(parts, -1).square().sum(1) for matrix in (reading, writing.T)]
    return (squares[0] * squares[1]).cpu().numpy()
