"""A model in CTranslate2's format. It has no routing, so each language group becomes a model of its own."""

from pathlib import Path
from typing import Any

import torch
from ctranslate2.specs import Activation, TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec
from torch import Tensor, nn

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.evaluation.exported import MARKER, QUANTIZATIONS, group_folder, source_pieces
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.positions import ROTARY_BASE, sinusoids
from hf_mlmt.storage import write_json

ACTIVATIONS = {
    "relu": Activation.RELU,
    "swish": Activation.SWISH,
    "silu": Activation.SWISH,
    "gelu": Activation.GELU,
    "gelu_new": Activation.GELUTanh,
    "gelu_pytorch_tanh": Activation.GELUTanh,
}


def write_export(model: MlmtForConditionalGeneration, tokenizer: Any, folder: Path, quantization: str, of: str) -> None:
    """`of` is the fingerprint of the checkpoint, by which a stale export is known."""
    config, plan = model.config, model.config.sharing_plan()
    if quantization not in QUANTIZATIONS:
        raise unknown("quantization", quantization, QUANTIZATIONS)
    if config.activation_function not in ACTIVATIONS:
        raise UserError(f"CTranslate2 has no activation '{config.activation_function}'. Use the torch engine.")
    pieces = source_pieces(config, tokenizer)
    groups = plan.groups if plan.routes else [config.target_languages()]
    for group in range(len(groups)):
        spec = _spec(model, group)
        spec.register_source_vocabulary(pieces)
        spec.register_target_vocabulary(pieces[: config.vocab_size])
        spec.config.unk_token, spec.config.eos_token = tokenizer.unk_token, pieces[config.eos_token_id]
        spec.config.bos_token = spec.config.decoder_start_token = pieces[config.decoder_start_token_id]
        spec.validate()
        spec.optimize(quantization)
        group_folder(folder, group).mkdir(parents=True)
        spec.save(str(group_folder(folder, group)))
    tokenizer.save_pretrained(folder)
    facts = {
        "checkpoint": of,
        "quantization": quantization,
        "models": {group_folder(folder, group).name: list(languages) for group, languages in enumerate(groups)},
        "length_penalty": model.generation_config.length_penalty,
        "bad_words_ids": model.generation_config.bad_words_ids,
        "config": config.to_diff_dict(),
    }
    write_json(folder / MARKER, facts)


def _spec(model: Any, group: int) -> TransformerSpec:
    config = model.config
    kind = {"pre_norm": config.normalize_before, "activation": ACTIVATIONS[config.activation_function]}
    if config.positions == "rotary":
        kind |= {"rotary_dim": 0, "rotary_base": ROTARY_BASE}  # 0 is the whole head
    encoder = TransformerEncoderSpec(config.encoder_layers, config.encoder_attention_heads, **kind)
    decoder = TransformerDecoderSpec(config.decoder_layers, config.decoder_attention_heads, **kind)
    source = [model.encoder.embedding, *model.encoder.added_tags]
    encoder.embeddings[0].weight = _array(torch.cat([part.of(group).weight for part in source]))
    target = model._target_embedding().of(group).weight
    decoder.embeddings.weight, decoder.projection.weight = _array(target), _array(target)
    decoder.projection.bias = _array(model.decoder.output.of(group).bias)
    for spec, stack in ((encoder, model.encoder), (decoder, model.decoder)):
        spec.scale_embeddings = config.d_model**0.5 if config.scale_embedding else 1.0
        if config.positions == "sinusoids":
            table = sinusoids(config.max_position_embeddings, config.d_model, torch.device("cpu"))
            spec.position_encodings.encodings = _array(table)
        if stack.norm is not None:
            _norm(spec.layer_norm, stack.norm.of(group))
        for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
            _layer(layer_spec, layer, group)
    return TransformerSpec(encoder, decoder)


def _layer(spec: Any, layer: Any, group: int) -> None:
    def attention(spec: Any, module: Any, norm: Any, *joined: tuple[str, ...]) -> None:
        _norm(spec.layer_norm, norm.of(group))
        for linear, names in zip(spec.linear, joined, strict=True):
            _linear(linear, *(getattr(module, name).of(group) for name in names))

    attention(spec.self_attention, layer.self_attention, layer.self_attention_norm, ("q", "k", "v"), ("out",))
    if hasattr(layer, "cross_attention"):
        attention(spec.attention, layer.cross_attention, layer.cross_attention_norm, ("q",), ("k", "v"), ("out",))
    _norm(spec.ffn.layer_norm, layer.ffn_norm.of(group))
    _linear(spec.ffn.linear_0, layer.ffn.of(group).fc1)
    _linear(spec.ffn.linear_1, layer.ffn.of(group).fc2)


def _linear(spec: Any, *parts: nn.Linear) -> None:
    spec.weight = _array(torch.cat([part.weight for part in parts]))
    if parts[0].bias is not None:
        spec.bias = _array(torch.cat([part.bias for part in parts]))


def _norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = _array(norm.weight), _array(norm.bias)


def _array(weight: Tensor) -> Any:
    """A copy, because CTranslate2 quantises in place, and the next group needs the shared weights."""
    return weight.detach().float().cpu().numpy().copy()
