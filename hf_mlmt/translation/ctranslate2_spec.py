"""One route's weights as CTranslate2's specification of a Transformer."""

from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor, nn

from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.attention import Attention
from hf_mlmt.model.network.layers import DecoderLayer, EncoderLayer
from hf_mlmt.model.network.modules import Standardization
from hf_mlmt.model.network.positions import LEARNED_OFFSET, ROTARY_BASE
from hf_mlmt.model.network.stacks import Decoder, Encoder
from hf_mlmt.model.shapes import StackShape

if TYPE_CHECKING:
    from ctranslate2.specs import LayerSpec, TransformerSpec

_ACTIVATIONS = {
    "relu": "RELU",
    "swish": "SWISH",
    "silu": "SWISH",
    "gelu": "GELU",
    "gelu_new": "GELUTanh",
    "gelu_pytorch_tanh": "GELUTanh",
}
# The projections that CTranslate2 joins into one matrix.
_SELF_ATTENTION_MATRICES = (("q", "k", "v"), ("out",))
_CROSS_ATTENTION_MATRICES = (("q",), ("k", "v"), ("out",))


def check_exportable(config: MlmtConfig) -> None:
    """Refuse a model that CTranslate2 cannot run."""
    encoder = config.stack("encoder")
    decoder = config.stack("decoder")
    if encoder.norm_eps != decoder.norm_eps:
        raise _cannot_run("has one norm_eps for both stacks")
    for shape in (encoder, decoder):
        if shape.activation_function not in _ACTIVATIONS:
            raise _cannot_run(f"has no activation '{shape.activation_function}'")
        modules = [heads for layer in shape.layers for heads in (layer.self_attention, layer.cross_attention) if heads]
        if len({len(heads) for heads in modules}) > 1:
            raise _cannot_run(f"needs equally many heads in every attention module of the {shape.side}")
        if shape.positions == "relative" and len({layer.self_attention for layer in shape.layers}) > 1:
            raise _cannot_run(f"needs the same heads in every layer of the {shape.side}, for its relative positions")


def can_export(config: MlmtConfig) -> bool:
    """Return whether CTranslate2 can run a model."""
    try:
        check_exportable(config)
    except UserError:
        return False
    return True


def _cannot_run(reason: str) -> UserError:
    return UserError(f"CTranslate2 {reason}, so it cannot run this model. Use the torch engine.")


def transformer_spec(model: MlmtForConditionalGeneration, route: int, output_size: int) -> "TransformerSpec":
    """Return a route's weights, with the first `output_size` subwords as the target vocabulary.

    The route's differences and masks must have been folded into the model's weights.
    """
    from ctranslate2.specs import TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec

    encoder = TransformerEncoderSpec(**_architecture(model.encoder.shape))
    encoder.embeddings[0].weight = _array(model.encoder.source_table(route))
    _fill_stack(encoder, model.encoder, route)
    if model.encoder.standardization is not None:
        _fold_into_norm(encoder.layer[-1].ffn.layer_norm, model.encoder.standardization.of(0))

    # With `alignment_heads=0`, the attention that it reports is the mean of all heads of the last layer.
    decoder = TransformerDecoderSpec(**_architecture(model.decoder.shape), alignment_heads=0)
    decoder.embeddings.weight = _array(model.target_embedding().of(route).weight[:output_size])
    decoder.projection.weight = _array(model.output_projection().of(route).weight[:output_size])
    bias = model.decoder.output.of(route).bias
    if bias is not None:
        decoder.projection.bias = _array(bias[:output_size])
    if model.config.scale_output:
        decoder.scale_outputs = model.decoder.shape.d_model**-0.5
    _fill_stack(decoder, model.decoder, route)

    spec = TransformerSpec(encoder, decoder)
    spec.config.layer_norm_epsilon = model.decoder.shape.norm_eps
    return spec


def _architecture(shape: StackShape) -> dict[str, object]:
    from ctranslate2.specs import Activation

    arguments = {
        "num_layers": len(shape.layers),
        "num_heads": len(shape.layers[0].self_attention),
        "pre_norm": shape.normalize_before,
        "activation": Activation[_ACTIVATIONS[shape.activation_function]],
        "layernorm_embedding": shape.embedding_norm,
        "relative_attention_bias": shape.positions == "relative",
        "ffn_glu": shape.gated_ffn,
        "rms_norm": shape.norm == "rms",
    }
    if len(shape.layers[0].self_attention) * shape.head_dim != shape.d_model:
        arguments["head_dim"] = shape.head_dim
    if shape.positions == "rotary":
        arguments |= {"rotary_dim": 0, "rotary_base": ROTARY_BASE}  # 0 is the whole head
    return arguments


def _fill_stack(spec: "LayerSpec", stack: Encoder | Decoder, route: int) -> None:
    shape = stack.shape
    spec.scale_embeddings = shape.d_model**0.5 if shape.scale_embedding else 1.0
    if shape.positions == "learned" and stack.positions:
        spec.position_encodings.encodings = _array(stack.positions.of(route).weight[LEARNED_OFFSET:])
    elif shape.positions.endswith("sinusoids"):
        spec.position_encodings.encodings = _array(stack.fixed_positions(torch.device("cpu")))
    if stack.norm is not None:
        _fill_norm(spec.layer_norm, stack.norm.of(route))
    if stack.embedding_norm is not None:
        _fill_norm(spec.layernorm_embedding, stack.embedding_norm.of(route))
    for layer_spec, layer, layer_shape in zip(spec.layer, stack.layers, shape.layers, strict=True):
        _fill_layer(layer_spec, cast(EncoderLayer | DecoderLayer, layer), route, shape)
        if shape.positions == "relative" and stack.positions:
            table = stack.positions.of(route).weight[:, list(layer_shape.self_attention)]
            layer_spec.self_attention.relative_attention_bias = _array(table)
            layer_spec.self_attention.relative_attention_max_distance = np.int32(shape.position_max_distance)


def _fill_layer(spec: "LayerSpec", layer: EncoderLayer | DecoderLayer, route: int, shape: StackShape) -> None:
    _fill_norm(spec.self_attention.layer_norm, layer.self_attention_norm.of(route))
    _fill_attention(spec.self_attention, layer.self_attention, route, shape, _SELF_ATTENTION_MATRICES)
    if isinstance(layer, DecoderLayer):
        _fill_norm(spec.attention.layer_norm, layer.cross_attention_norm.of(route))
        _fill_attention(spec.attention, layer.cross_attention, route, shape, _CROSS_ATTENTION_MATRICES)
    _fill_norm(spec.ffn.layer_norm, layer.ffn_norm.of(route))
    ffn = layer.ffn.of(route)
    if shape.gated_ffn:
        _fill_linear(spec.ffn.linear_0, ffn.gate)
        _fill_linear(spec.ffn.linear_0_noact, ffn.gated)
    else:
        _fill_linear(spec.ffn.linear_0, ffn.fc1)
    _fill_linear(spec.ffn.linear_1, ffn.fc2)


def _fill_attention(
    spec: "LayerSpec", attention: Attention, route: int, shape: StackShape, matrices: tuple[tuple[str, ...], ...]
) -> None:
    if not shape.scale_attention:
        spec.queries_scale = 1.0
    for linear, names in zip(spec.linear, matrices, strict=True):
        _fill_linear(linear, *(getattr(attention, name).of(route) for name in names))


def _fill_linear(spec: "LayerSpec", *parts: nn.Linear) -> None:
    spec.weight = _array(torch.cat([part.weight for part in parts]))
    if parts[0].bias is not None:
        spec.bias = _array(torch.cat([part.bias for part in parts]))


def _fill_norm(spec: "LayerSpec", norm: nn.LayerNorm | nn.RMSNorm) -> None:
    spec.gamma = _array(norm.weight)
    if isinstance(norm, nn.LayerNorm):
        spec.beta = _array(norm.bias)


def _fold_into_norm(spec: "LayerSpec", standardization: Standardization) -> None:
    """A text encoder ends with a norm, whose scale and shift can standardize its states too."""
    deviation = _array(standardization.deviation)
    spec.gamma = spec.gamma / deviation
    spec.beta = (spec.beta - _array(standardization.mean)) / deviation


def _array(weight: Tensor) -> np.ndarray:
    """Return a copy, because CTranslate2 quantises in place, and the next route needs the shared weights."""
    return weight.detach().float().cpu().numpy().copy()
