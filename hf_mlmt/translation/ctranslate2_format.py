"""A model in CTranslate2's format. That has no routing, so each language group becomes a model of its own."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.folding import folded
from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.tuned_search import TUNED_SEARCH
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.layers import Attention, DecoderLayer, EncoderLayer
from hf_mlmt.model.network.positions import LEARNED_OFFSET, ROTARY_BASE
from hf_mlmt.model.network.stacks import Decoder, Encoder, fixed_positions
from hf_mlmt.model.sharing.routed import Routed
from hf_mlmt.storage.versions import write_json

if TYPE_CHECKING:
    from ctranslate2.specs import LayerSpec, TransformerSpec

MARKER = "export.json"
QUANTIZATIONS = ("float32", "int8")
_ACTIVATIONS = {"relu": "RELU", "swish": "SWISH", "silu": "SWISH", "gelu": "GELU"}
_ACTIVATIONS |= dict.fromkeys(["gelu_new", "gelu_pytorch_tanh"], "GELUTanh")
_GENERATION = ("length_penalty", "bad_words_ids", "forced_bos_token_id", "min_length", "no_repeat_ngram_size")


def source_pieces(config: MlmtConfig, tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """Return a piece for every id, since CTranslate2 takes pieces. The target's are the first of them."""
    named = {number: piece for piece, number in vocabulary_of(tokenizer).items()}
    pieces = [named.get(number, f"<unused {number}>") for number in range(config.vocab_size)]
    return pieces + [f"<added {language}>" for language in config.tags_outside_vocabulary()]


def write_export(checkpoint: Checkpoint, folder: Path, quantization: str, fingerprint: str) -> None:
    """Write a model for each group, and the tokenizer. A stale export is known by the checkpoint's fingerprint."""
    (model, tokenizer), config, plan = checkpoint, checkpoint.config, checkpoint.config.sharing_plan()
    if quantization not in QUANTIZATIONS:
        raise unknown("quantization", quantization, QUANTIZATIONS)
    if config.activation_function not in _ACTIVATIONS:
        raise UserError(f"CTranslate2 has no activation '{config.activation_function}'. Use the torch engine.")
    pieces, groups = source_pieces(config, tokenizer), plan.groups if plan.routes else [config.target_languages()]
    for group in range(len(groups)):
        spec = _spec(folded(model, group), group)
        spec.register_source_vocabulary(pieces)
        spec.register_target_vocabulary(pieces[: model.output_size(group)])
        spec.config.unk_token, spec.config.eos_token = tokenizer.unk_token, pieces[config.eos_token_id]
        spec.config.bos_token, spec.config.layer_norm_epsilon = pieces[config.decoder_start_token_id], config.norm_eps
        # With no start token, the decoder starts from the first piece of the target prefix.
        spec.config.decoder_start_token = None if config.naming == "start_token" else spec.config.bos_token
        spec.validate()
        spec.optimize(quantization)
        (folder / f"group-{group + 1}").mkdir(parents=True)
        spec.save(str(folder / f"group-{group + 1}"))
    tokenizer.save_pretrained(folder)
    facts = {
        "checkpoint": fingerprint,
        "quantization": quantization,
        "models": {f"group-{group + 1}": list(languages) for group, languages in enumerate(groups)},
        **{name: getattr(model.generation_config, name) for name in _GENERATION},
        TUNED_SEARCH: getattr(model.generation_config, TUNED_SEARCH, {}),
        "config": config.to_diff_dict(),
    }
    write_json(folder / MARKER, facts)


def _spec(model: MlmtForConditionalGeneration, group: int) -> "TransformerSpec":
    from ctranslate2.specs import Activation, TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec

    config, size = model.config, model.output_size(group)
    kind = {
        "pre_norm": config.normalize_before,
        "activation": Activation[_ACTIVATIONS[config.activation_function]],
        "layernorm_embedding": config.embedding_norm,
        "relative_attention_bias": config.positions == "relative",
        "ffn_glu": config.gated_ffn,
        "rms_norm": config.norm == "rms",
    }
    if config.positions == "rotary":
        kind |= {"rotary_dim": 0, "rotary_base": ROTARY_BASE}  # 0 is the whole head
    encoder = TransformerEncoderSpec(config.encoder_layers, config.encoder_attention_heads, **kind)
    # The attention that it reports is then the mean of all heads of the last layer.
    decoder = TransformerDecoderSpec(config.decoder_layers, config.decoder_attention_heads, **kind, alignment_heads=0)
    encoder.embeddings[0].weight = _array(model.encoder.source_table(group))
    decoder.embeddings.weight = _array(model.target_embedding().of(group).weight[:size])
    decoder.projection.weight = _array(model.output_projection().of(group).weight[:size])
    if (bias := model.decoder.output.of(group).bias) is not None:
        decoder.projection.bias = _array(bias[:size])
    if config.scale_output:
        decoder.scale_outputs = config.d_model**-0.5
    _stack(encoder, model.encoder, group)
    _stack(decoder, model.decoder, group)
    return TransformerSpec(encoder, decoder)


def _stack(spec: "LayerSpec", stack: Encoder | Decoder, group: int) -> None:
    config = stack.config
    spec.scale_embeddings = config.d_model**0.5 if config.scale_embedding else 1.0
    if config.positions == "learned" and stack.positions:
        spec.position_encodings.encodings = _array(stack.positions.of(group).weight[LEARNED_OFFSET:])
    elif config.positions.endswith("sinusoids"):
        spec.position_encodings.encodings = _array(fixed_positions(config, torch.device("cpu")))
    for name, norm in {"layer_norm": stack.norm, "layernorm_embedding": stack.embedding_norm}.items():
        if norm is not None:
            _norm(getattr(spec, name), norm.of(group))
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        _layer(layer_spec, cast(EncoderLayer | DecoderLayer, layer), group, config)
        if config.positions == "relative" and stack.positions:
            layer_spec.self_attention.relative_attention_bias = _array(stack.positions.of(group).weight)
            layer_spec.self_attention.relative_attention_max_distance = np.int32(config.position_max_distance)


def _layer(spec: "LayerSpec", layer: EncoderLayer | DecoderLayer, group: int, config: MlmtConfig) -> None:
    def attention(spec: "LayerSpec", module: Attention, norm: Routed, *joined: tuple[str, ...]) -> None:
        _norm(spec.layer_norm, norm.of(group))
        if not config.scale_attention:
            spec.queries_scale = 1.0
        for linear, names in zip(spec.linear, joined, strict=True):
            _linear(linear, *(getattr(module, name).of(group) for name in names))

    attention(spec.self_attention, layer.self_attention, layer.self_attention_norm, ("q", "k", "v"), ("out",))
    if isinstance(layer, DecoderLayer):
        attention(spec.attention, layer.cross_attention, layer.cross_attention_norm, ("q",), ("k", "v"), ("out",))
    _norm(spec.ffn.layer_norm, layer.ffn_norm.of(group))
    ffn = layer.ffn.of(group)
    _linear(spec.ffn.linear_0, ffn.gate if config.gated_ffn else ffn.fc1)
    if config.gated_ffn:
        _linear(spec.ffn.linear_0_noact, ffn.gated)
    _linear(spec.ffn.linear_1, ffn.fc2)


def _linear(spec: "LayerSpec", *parts: nn.Linear) -> None:
    spec.weight = _array(torch.cat([part.weight for part in parts]))
    if parts[0].bias is not None:
        spec.bias = _array(torch.cat([part.bias for part in parts]))


def _norm(spec: "LayerSpec", norm: nn.LayerNorm | nn.RMSNorm) -> None:
    spec.gamma = _array(norm.weight)
    if isinstance(norm, nn.LayerNorm):
        spec.beta = _array(norm.bias)


def _array(weight: Tensor) -> np.ndarray:
    """Return a copy, because CTranslate2 quantises in place, and the next group needs the shared weights."""
    return weight.detach().float().cpu().numpy().copy()
