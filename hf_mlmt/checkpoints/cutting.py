"""Building a model from some of another's layers, heads and feed-forward units."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.shapes import Heads, StackShape

SIDES = ("encoder", "decoder")
# These fields of a stack describe its layers one by one.
LAYER_FIELDS = ("self_attention_heads", "cross_attention_heads", "ffn_dims")
_IN_LAYER = re.compile(r"(encoder|decoder)\.layers\.(\d+)\.(\w+)\.(.+)")
_OUTPUT_MATRICES = {"out", "fc2"}  # These read the heads or the units, and the other matrices write them.


@dataclass(frozen=True)
class LayerCut:
    """A layer that stays, with the heads and the units that it keeps. All are counted from 0.

    A head or a unit that the layer lacks gets weights of zero, so a cut can also widen a model.
    """

    number: int
    self_attention: Heads
    cross_attention: Heads  # empty in the encoder
    units: tuple[int, ...]


# The layers that stay in the `encoder` and in the `decoder`. All attention modules of a stack keep equally many heads,
# and with relative positions, self-attention keeps the same heads in every layer. CTranslate2 needs both.
Cut = Mapping[str, Sequence[LayerCut]]


def cut_config(config: MlmtConfig, cut: Cut) -> MlmtConfig:
    """Return the config of a model after a cut. Its layers and heads are numbered anew."""
    head_dim = config.stack("decoder").head_dim
    changes: dict[str, Any] = {"head_dim": head_dim, "plan": _renumbered_plan(config, cut)}
    for side in SIDES:
        layers = cut[side]
        widths = [len(layer.units) for layer in layers]
        old_stack = getattr(config, f"{side}_stack") or {}
        stack = {name: value for name, value in old_stack.items() if name not in (*LAYER_FIELDS, "head_dim")}
        if config.stack(side).head_dim != head_dim:
            stack["head_dim"] = config.stack(side).head_dim
        if len(set(widths)) > 1:
            stack["ffn_dims"] = widths
        changes[f"{side}_layers"] = len(layers)
        changes[f"{side}_attention_heads"] = len(layers[0].self_attention)
        changes[f"{side}_ffn_dim"] = max(widths)
        changes[f"{side}_stack"] = stack or None
    return config.changed(**changes)


@torch.no_grad()
def cut_model(model: MlmtForConditionalGeneration, cut: Cut) -> MlmtForConditionalGeneration:
    """Return a new model with only what a cut keeps. Every language's own weights are cut alike."""
    smaller = empty_model(cut_config(model.config, cut))
    weights = model.state_dict()
    shapes = {side: model.config.stack(side) for side in SIDES}
    kept = {name: _cut_weight(name, weights, cut, shapes) for name in smaller.state_dict()}
    smaller.load_state_dict(kept, assign=True)
    smaller.generation_config = copy.deepcopy(model.generation_config)
    smaller.name_or_path = model.name_or_path
    return smaller.train(model.training)


def layer_weights(config: MlmtConfig) -> int:
    """Count the weights in the matrices of a model's layers. Of a matrix that has several copies, one counts."""
    count = 0
    for side in SIDES:
        for layer in config.stack(side).layers:
            count += len(layer.self_attention) * weights_per_head(config, side, "self_attention")
            count += len(layer.cross_attention) * weights_per_head(config, side, "cross_attention")
            count += layer.ffn_dim * weights_per_unit(config, side)
    return count


def weights_per_head(config: MlmtConfig, side: str, attention: str) -> int:
    """Count a head's weights in the four matrices of a `self_attention` or a `cross_attention`."""
    shape = config.stack(side)
    key_width = config.stack("encoder").d_model if attention == "cross_attention" else shape.d_model
    return 2 * shape.head_dim * (shape.d_model + key_width)


def weights_per_unit(config: MlmtConfig, side: str) -> int:
    """Count a feed-forward unit's weights in the matrices of its block."""
    shape = config.stack(side)
    return (3 if shape.gated_ffn else 2) * shape.d_model


def kept_features(shape: StackShape, layer: LayerCut, block: str) -> list[int]:
    """List the inner features of a block (`self_attention`, `cross_attention` or `ffn`) that stay. -1 is a new one."""
    if block == "ffn":
        units = shape.layers[layer.number].ffn_dim
        return [unit if unit < units else -1 for unit in layer.units]
    features: list[int] = []
    for position in _head_positions(shape, layer, block):
        first = position * shape.head_dim
        features += range(first, first + shape.head_dim) if position >= 0 else [-1] * shape.head_dim
    return features


def _head_positions(shape: StackShape, layer: LayerCut, attention: str) -> list[int]:
    present = getattr(shape.layers[layer.number], attention)
    return [present.index(head) if head in present else -1 for head in getattr(layer, attention)]


def _cut_weight(name: str, weights: Mapping[str, Tensor], cut: Cut, shapes: Mapping[str, StackShape]) -> Tensor:
    """Return the smaller model's weight of this name, as a tensor of its own."""
    side = name.partition(".")[0]
    shape = shapes[side]
    if name.startswith(f"{side}.positions.") and shape.positions == "relative":
        heads = [head if head < shape.heads else -1 for head in cut[side][0].self_attention]
        return _selected(weights[name], 1, heads)
    match = _IN_LAYER.fullmatch(name)
    if match is None:
        return weights[name].clone()

    _, new_number, module, rest = match.groups()
    layer = cut[side][int(new_number)]
    weight = weights[f"{side}.layers.{layer.number}.{module}.{rest}"]
    if module.endswith("_norm"):
        return weight.clone()
    block = module.removesuffix("_differences")
    *path, kind = rest.split(".")
    if kind == "factors":  # of a learned head mask
        return _selected(weight, 1, _head_positions(shape, layer, block))
    # A matrix is [outputs, inputs]. A difference's `down` is [rank, inputs], and its `up` is [rank, outputs].
    is_output = not _OUTPUT_MATRICES.isdisjoint(path)
    inner_dimensions = {"weight": 1, "down": 1} if is_output else {"weight": 0, "bias": 0, "up": 1}
    if kind not in inner_dimensions:
        return weight.clone()
    return _selected(weight, inner_dimensions[kind], kept_features(shape, layer, block))


def _selected(weight: Tensor, dimension: int, positions: Sequence[int]) -> Tensor:
    """Return these positions along a dimension, with zeros for -1."""
    index = torch.tensor(positions, device=weight.device)
    selected = weight.index_select(dimension, index.clamp(min=0))
    return selected.index_fill_(dimension, (index < 0).nonzero()[:, 0], 0)


def _renumbered_plan(config: MlmtConfig, cut: Cut) -> dict[str, dict[str, int | str]] | None:
    """Return the plan without the layers that go. It counts layers from 1."""
    plan = {part: entries for part, entries in (config.plan or {}).items() if not part.startswith(SIDES)}
    for side in SIDES:
        for new_number, layer in enumerate(cut[side], 1):
            old_start = f"{side}.{layer.number + 1}."
            for part, entries in (config.plan or {}).items():
                if part.startswith(old_start):
                    plan[f"{side}.{new_number}.{part.removeprefix(old_start)}"] = entries
    return plan or None
