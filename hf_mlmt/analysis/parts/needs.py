"""How much of a model each pair needs, and how much of that the pairs have in common.

A head's or a unit's worth is the square of its importance. Squares add up over parts, as variances do, so a head can
be compared with the many units that have as many weights.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hf_mlmt.checkpoints.cutting import weights_per_head, weights_per_unit
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.pairs import Pair

# Each gate's mean absolute gradient, as `[layers, gates]`, for the three kinds of heads and those in `part_shapes`.
Importance = Mapping[str, np.ndarray]
NEEDED_WORTH = 0.9  # A pair needs the fewest weights that hold this share of its worth.
# The stack and the module of each kind of head.
HEAD_KINDS = {
    "encoder": ("encoder", "self_attention"),
    "decoder_self": ("decoder", "self_attention"),
    "cross": ("decoder", "cross_attention"),
}
UNIT_KINDS = {"encoder_units": "encoder", "decoder_units": "decoder"}


@dataclass(frozen=True)
class Needs:
    """Shares of the weights in a model's layers."""

    of_pair: dict[str, float]
    of_all: float  # what every pair needs
    of_any: float  # what at least one pair needs


def worth_of(importance: Importance) -> dict[str, np.ndarray]:
    """Return the squared importance, scaled so that that of all heads and units together is 1."""
    total = sum(np.square(importance[kind]).sum() for kind in (*HEAD_KINDS, *UNIT_KINDS))
    return {kind: np.square(values) / total for kind, values in importance.items()}


def needs_of(config: MlmtConfig, importance: Mapping[Pair, Importance]) -> Needs:
    """Rank each pair's heads and units by their worth per weight, and take them until it has what it needs."""
    weights = _flat(part_weights(config))
    is_needed = {}
    for pair, of_pair in importance.items():
        worth = _flat(worth_of(of_pair))
        order = np.argsort(-worth / np.maximum(1, weights), kind="stable")
        count = 1 + np.searchsorted(worth[order].cumsum(), NEEDED_WORTH)
        is_needed[str(pair)] = np.isin(np.arange(len(worth)), order[:count])

    def share(mask: np.ndarray) -> float:
        return float(weights[mask].sum() / weights.sum())

    masks = np.stack(list(is_needed.values()))
    pairs_in_need = masks.sum(0)
    by_pair = {pair: share(mask) for pair, mask in is_needed.items()}
    return Needs(by_pair, share(pairs_in_need == len(masks)), share(pairs_in_need > 0))


def part_weights(config: MlmtConfig) -> dict[str, np.ndarray]:
    """Return the number of weights of each head and unit, which is 0 for one that its layer lacks."""
    weights = {}
    for kind, (side, attention) in HEAD_KINDS.items():
        shape = config.stack(side)
        is_present = [np.isin(np.arange(shape.heads), getattr(layer, attention)) for layer in shape.layers]
        weights[kind] = np.stack(is_present) * weights_per_head(config, side, attention)
    for kind, side in UNIT_KINDS.items():
        widths = np.array([layer.ffn_dim for layer in config.stack(side).layers])
        weights[kind] = (np.arange(widths.max()) < widths[:, None]) * weights_per_unit(config, side)
    return weights


def _flat(by_kind: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.concatenate([by_kind[kind].ravel() for kind in (*HEAD_KINDS, *UNIT_KINDS)])
