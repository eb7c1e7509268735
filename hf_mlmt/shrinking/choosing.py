"""Choosing a cut: how many weights each stack gets, in which shape, and which layers, heads and units fill it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hf_mlmt.analysis.parts.needs import HEAD_KINDS, UNIT_KINDS, part_weights
from hf_mlmt.checkpoints.cutting import SIDES, Cut, LayerCut, weights_per_head, weights_per_unit
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig

Worth = Mapping[str, np.ndarray]  # as `worth_of` returns it

# The time that a weight takes in translating. The decoder runs once for each beam, so with a usual beam its weights
# take 5 times as long as the encoder's, and in a greedy search about as long.
TIME_PER_WEIGHT = {"encoder": 1.0, "decoder": 2.5}
# A stack that keeps a share s of its weights keeps s to this power of its layers, and so a decoder becomes shallow.
DEPTH_EXPONENT = {"encoder": 0.1, "decoder": 0.5}
HEADS_EXPONENT = 0.75  # The same for a layer and its heads. Its units get the rest.
LEAST_STACK_SHARE = 0.5  # of `keep`. A gradient says little of what happens when most of a stack is gone.
LEAST_UNIT_SHARE = 0.5  # of the layer's share, so that rounding the heads up leaves room for units
UNIT_STEP = 8  # Matrix products are quickest with such widths.
SHARE_STEP = 0.01
NEGLIGIBLE_WORTH = 1e-3
_SELF_KINDS = {"encoder": "encoder", "decoder": "decoder_self"}
_SIDE_OF_KIND = {kind: side for kind, (side, _) in HEAD_KINDS.items()} | UNIT_KINDS


class _Size(NamedTuple):
    """A stack's shape. All its layers are alike, as CTranslate2 and the stock classes want them."""

    layers: int
    heads: int
    units: int


_SMALLEST = _Size(1, 1, UNIT_STEP)


def check_size(config: MlmtConfig, keep: float) -> None:
    """Refuse a share that no cut of this model is within."""
    if keep < _smallest_share(config):
        raise UserError(
            f"A share of {keep:g} is too small for this model: one layer with one head in each stack is "
            f"{_smallest_share(config):.3f}."
        )


def choose(config: MlmtConfig, worth: Worth, keep: float) -> Cut:
    """Return a cut that keeps at most this share of the layers' weights."""
    check_size(config, keep)
    sizes = _sizes(config, worth, keep)
    return {side: _filled(config, worth, side, sizes[side]) for side in SIDES}


def with_parts_by(config: MlmtConfig, worth: Worth, cut: Cut) -> Cut:
    """Return a cut of the same shape, whose layers, heads and units are chosen by another worth."""
    sizes = {
        side: _Size(len(layers), len(layers[0].self_attention), len(layers[0].units)) for side, layers in cut.items()
    }
    return {side: _filled(config, worth, side, sizes[side]) for side in SIDES}


def share_alone(config: MlmtConfig, worth: Worth, joint: Cut, keep: float) -> float:
    """Return the least share at which a cut for one pair holds as much of its worth as the cut for several does."""
    wanted = (1 - NEGLIGIBLE_WORTH) * kept_worth(worth, joint)
    while keep - SHARE_STEP >= _smallest_share(config):
        if kept_worth(worth, choose(config, worth, keep - SHARE_STEP)) < wanted:
            break
        keep -= SHARE_STEP
    return keep


def kept_worth(worth: Worth, cut: Cut) -> float:
    """Return the worth of the heads and units that a cut keeps."""
    total = 0.0
    for side in SIDES:
        for layer in cut[side]:
            total += worth[_SELF_KINDS[side]][layer.number, list(layer.self_attention)].sum()
            total += worth[f"{side}_units"][layer.number, list(layer.units)].sum()
    return total + sum(worth["cross"][layer.number, list(layer.cross_attention)].sum() for layer in cut["decoder"])


def _sizes(config: MlmtConfig, worth: Worth, keep: float) -> dict[str, _Size]:
    """Divide the weights between the stacks, and return their shapes."""
    total = _stack_weights(config)
    budget = keep * sum(total.values())
    decoder_budget = _decoder_weights(config, worth, budget)
    decoder_budget = max(decoder_budget, LEAST_STACK_SHARE * keep * total["decoder"])
    least_encoder = max(LEAST_STACK_SHARE * keep * total["encoder"], _weights(config, "encoder", _SMALLEST))
    decoder = _size_within(config, "decoder", min(decoder_budget, budget - least_encoder))
    encoder = _size_within(config, "encoder", budget - _weights(config, "decoder", decoder))
    return {"encoder": encoder, "decoder": decoder}


def _smallest_share(config: MlmtConfig) -> float:
    return sum(_weights(config, side, _SMALLEST) for side in SIDES) / sum(_stack_weights(config).values())


def _decoder_weights(config: MlmtConfig, worth: Worth, budget: float) -> float:
    """Spend the budget on the heads and units with the most worth for their time, and return what the decoder gets."""
    by_kind = part_weights(config)
    weights = np.concatenate([by_kind[kind].ravel() for kind in by_kind])
    values = np.concatenate([worth[kind].ravel() / TIME_PER_WEIGHT[_SIDE_OF_KIND[kind]] for kind in by_kind])
    in_decoder = np.concatenate([np.full(by_kind[kind].size, _SIDE_OF_KIND[kind] == "decoder") for kind in by_kind])
    order = np.argsort(-values / np.maximum(1, weights), kind="stable")
    taken = order[weights[order].cumsum() <= budget]
    return float((weights * in_decoder)[taken].sum())


def _size_within(config: MlmtConfig, side: str, budget: float) -> _Size:
    """Return the shape of a stack that has at most so many weights, or else the smallest."""
    shape = config.stack(side)
    share = min(1.0, max(0.0, budget) / _stack_weights(config)[side])
    affordable = int(budget // _weights(config, side, _SMALLEST))
    layers = max(1, min(math.ceil(len(shape.layers) * share ** DEPTH_EXPONENT[side]), affordable))
    layer_share = min(1.0, share * len(shape.layers) / layers)
    heads = max(1, math.ceil(shape.heads * layer_share**HEADS_EXPONENT))
    widest = max(layer.ffn_dim for layer in shape.layers)
    fewest_units = max(UNIT_STEP, int(LEAST_UNIT_SHARE * layer_share * widest))
    while heads > 1 and _weights(config, side, _Size(layers, heads, fewest_units)) > budget:
        heads -= 1
    units = (budget - _weights(config, side, _Size(layers, heads, 0))) / (layers * weights_per_unit(config, side))
    return _Size(layers, heads, min(max(1, int(units // UNIT_STEP)) * UNIT_STEP, widest))


def _filled(config: MlmtConfig, worth: Worth, side: str, size: _Size) -> list[LayerCut]:
    """Take the best layer from each of so many stretches of the stack, and in those the best heads and units."""
    layer_worth = worth[f"{side}_layers"][:, 0]
    stretches = np.array_split(np.arange(len(layer_worth)), size.layers)
    numbers = [int(stretch[layer_worth[stretch].argmax()]) for stretch in stretches]
    head_worth = worth[_SELF_KINDS[side]]
    if config.stack(side).positions == "relative":  # The layers have one table of positions, with a column per head.
        head_worth = np.broadcast_to(head_worth[numbers].sum(0), head_worth.shape)
    layers = []
    for number in numbers:
        cross = _best(worth["cross"][number], size.heads) if side == "decoder" else ()
        units = _best(worth[f"{side}_units"][number], size.units)
        layers.append(LayerCut(number, _best(head_worth[number], size.heads), cross, units))
    return layers


def _best(worth: np.ndarray, count: int) -> tuple[int, ...]:
    return tuple(sorted(np.argsort(-worth, kind="stable")[:count].tolist()))


def _weights(config: MlmtConfig, side: str, size: _Size) -> int:
    per_head = sum(weights_per_head(config, side, name) for of_side, name in HEAD_KINDS.values() if of_side == side)
    return size.layers * (size.heads * per_head + size.units * weights_per_unit(config, side))


def _stack_weights(config: MlmtConfig) -> dict[str, int]:
    totals = dict.fromkeys(SIDES, 0)
    for kind, weights in part_weights(config).items():
        totals[_SIDE_OF_KIND[kind]] += int(weights.sum())
    return totals
