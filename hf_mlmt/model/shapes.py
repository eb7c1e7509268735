"""The architecture of one stack. The config's flat fields hold for both, unless a stack has values of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .errors import UserError, unknown

POSITION_KINDS = ("rotary", "sinusoids", "fairseq_sinusoids", "learned", "relative")
NORM_KINDS = ("layer", "rms")
# The flat fields of the config for which a stack may have its own value.
STACK_FIELDS = (
    "d_model",
    "head_dim",
    "positions",
    "position_buckets",
    "position_max_distance",
    "normalize_before",
    "norm",
    "norm_eps",
    "embedding_norm",
    "activation_function",
    "gated_ffn",
    "attention_bias",
    "ffn_bias",
    "scale_embedding",
    "scale_attention",
)
# The config's `vocab_size` is always the decoder's, because `generate` reads it.
_OTHER_STACK_FIELDS = {
    "encoder": ("vocab_size", "self_attention_heads", "ffn_dims"),
    "decoder": ("self_attention_heads", "cross_attention_heads", "ffn_dims"),
}

Heads = tuple[int, ...]  # the numbers of the heads that an attention module has, counted from 0


@dataclass(frozen=True)
class LayerShape:
    self_attention: Heads
    cross_attention: Heads  # empty in the encoder
    ffn_dim: int


@dataclass(frozen=True)
class StackShape:
    """The encoder's or the decoder's architecture. The fields of `STACK_FIELDS` mean what they do in `MlmtConfig`."""

    side: str  # encoder or decoder
    heads: int  # of a whole attention module; head masks and relative positions have a column for each
    layers: tuple[LayerShape, ...]
    d_model: int
    head_dim: int
    positions: str
    position_buckets: int
    position_max_distance: int
    normalize_before: bool
    norm: str
    norm_eps: float
    embedding_norm: bool
    activation_function: str
    gated_ffn: bool
    attention_bias: bool
    ffn_bias: bool
    scale_embedding: bool
    scale_attention: bool


def stack_shape(side: str, flat: Mapping[str, Any], own: Mapping[str, Any]) -> StackShape:
    """Return a stack's checked shape, from the config's flat fields and the stack's own values."""
    allowed = (*STACK_FIELDS, *_OTHER_STACK_FIELDS[side])
    for name in own:
        if name not in allowed:
            raise unknown("field", name, allowed, f"in {side}_stack")
    values = {name: own.get(name, flat[name]) for name in STACK_FIELDS}
    heads = flat[f"{side}_attention_heads"]
    if values["head_dim"] is None:
        if values["d_model"] % heads:
            raise UserError(f"d_model ({values['d_model']}) must be a multiple of the number of heads ({heads}).")
        values["head_dim"] = values["d_model"] // heads
    shape = StackShape(side, heads, _layer_shapes(side, flat, own), **values)
    _check_shape(shape)
    return shape


def _layer_shapes(side: str, flat: Mapping[str, Any], own: Mapping[str, Any]) -> tuple[LayerShape, ...]:
    depth = flat[f"{side}_layers"]
    heads = flat[f"{side}_attention_heads"]

    def per_layer(name: str, default: int) -> Sequence[Any]:
        values = own.get(name, [default] * depth)
        if not isinstance(values, list | tuple) or len(values) != depth:
            raise UserError(f"{name} in {side}_stack needs a list with an entry for each of the {depth} layers.")
        return values

    def heads_per_layer(name: str) -> list[Heads]:
        return [_head_numbers(entry, heads, f"{name} in {side}_stack") for entry in per_layer(name, heads)]

    self_attention = heads_per_layer("self_attention_heads")
    cross_attention = heads_per_layer("cross_attention_heads") if side == "decoder" else [()] * depth
    ffn_dims = per_layer("ffn_dims", flat[f"{side}_ffn_dim"])
    if not all(type(units) is int and units >= 1 for units in ffn_dims):
        raise UserError(f"Each feed-forward block of the {side} needs at least one unit; got {list(ffn_dims)}.")
    return tuple(map(LayerShape, self_attention, cross_attention, ffn_dims))


def _head_numbers(entry: object, heads: int, place: str) -> Heads:
    """Read a layer's entry, which lists the heads that it has, or counts them if they are the first ones."""
    numbers = list(range(entry)) if type(entry) is int else entry
    if not isinstance(numbers, list | tuple) or not numbers or list(numbers) != sorted({*numbers} & {*range(heads)}):
        raise UserError(
            f"Each entry of {place} is a count from 1 to {heads}, or a rising list of head numbers from 0 to "
            f"{heads - 1}; got {entry}."
        )
    return tuple(numbers)


def _check_shape(shape: StackShape) -> None:
    if shape.positions not in POSITION_KINDS:
        raise unknown("kind of positions", shape.positions, POSITION_KINDS)
    if shape.norm not in NORM_KINDS:
        raise unknown("norm", shape.norm, NORM_KINDS)
    if shape.positions == "rotary" and shape.head_dim % 2:
        raise UserError(
            f"Rotary positions need heads of an even width, and {shape.heads} heads in d_model={shape.d_model} are "
            f"{shape.head_dim} wide. Change either, or use positions=sinusoids."
        )
