"""The encoder and the decoder."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from .config import MlmtConfig
from .dropout import dropout
from .errors import UserError
from .layers import DecoderLayer, EncoderLayer, Keys, norms
from .packing import Layout, lay_out
from .positions import rotations, sinusoids
from .routed import Routed

HeadMask = Tensor | tuple[Tensor, ...] | None


@dataclass
class EncoderOutput(BaseModelOutput):
    """`row_groups` is each row's language group, which the decoder needs too."""

    row_groups: Tensor | None = None


class OutputBias(nn.Module):
    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(vocab_size))


class Encoder(nn.Module):
    main_input_name = "input_ids"

    def __init__(self, config: MlmtConfig) -> None:
        super().__init__()
        self.config, plan = config, config.sharing_plan()
        self.embedding = _embeddings(config)
        self.layers = nn.ModuleList(EncoderLayer(config, layer) for layer in range(config.encoder_layers))
        self.norm = norms(config, plan.copies("encoder")) if config.normalize_before else None
        # Outside the embedding, where a new row would also be a new output for every other language.
        added = (Routed(1, partial(nn.Embedding, 1, config.d_model)) for _ in config.added_languages())
        self.added_tags = nn.ModuleList(added)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        head_mask: HeadMask = None,
        layout: Layout | None = None,
        **_: Any,
    ) -> EncoderOutput:
        groups = None if layout else row_groups(self.config, input_ids)
        keep = None if attention_mask is None else attention_mask.bool()
        layout = layout or lay_out(input_ids.shape, keep, groups)
        gates = _gates("head_mask", head_mask, len(self.layers), self.config.encoder_attention_heads, input_ids)
        x, turns = _positioned(
            self.config, self._embed(input_ids, layout), layout, 0, self.config.encoder_attention_heads
        )
        x = dropout(x, self.config.dropout, self.training)
        own = Keys(None, layout, None if keep is None else keep[:, None, None, :], turns=turns)
        for layer, own_gates in zip(self.layers, gates, strict=True):
            x = layer(x, layout, own, own_gates)
        if self.norm is not None:
            x = self.norm(x, layout)
        return EncoderOutput(last_hidden_state=layout.pad(x), row_groups=groups)

    def _embed(self, input_ids: Tensor, layout: Layout) -> Tensor:
        ids, size = layout.pack(input_ids), self.config.vocab_size
        if not self.added_tags:
            return self.embedding(ids, layout)
        tags = torch.cat([added.of(0).weight for added in self.added_tags.children()])  # type: ignore[operator]
        known = self.embedding(ids.clamp(max=size - 1), layout)
        return known.where(ids[:, None] < size, tags[(ids - size).clamp(min=0)])


def row_groups(config: MlmtConfig, input_ids: Tensor) -> Tensor | None:
    """Each row's group, by its tag. None for a model that does not route."""
    if not config.language_tags:
        return None
    plan, languages = config.sharing_plan(), {tag: language for language, tag in config.language_tags.items()}
    tags = input_ids[:, 0].tolist()
    for row, tag in enumerate(tags):
        if tag not in languages:
            raise UserError(
                f"Row {row} starts with id {tag}, which is not a language tag. Put one of "
                f"{config.language_tags} first, or pass tgt_lang to generate()."
            )
    return input_ids.new_tensor([plan.group_of(languages[tag]) for tag in tags]) if plan.routes else None


class Decoder(nn.Module):
    def __init__(self, config: MlmtConfig) -> None:
        super().__init__()
        self.config, copies = config, config.sharing_plan().copies("output")
        self.embedding = None if config.share_encoder_decoder_embeddings else _embeddings(config)
        # The shared one stays as it is for the others, and may never have learned a new language's pieces.
        added = (Routed(1, partial(nn.Embedding, config.vocab_size, config.d_model)) for _ in config.added_languages())
        self.added_embeddings = nn.ModuleList(added)
        self.layers = nn.ModuleList(DecoderLayer(config, layer) for layer in range(config.decoder_layers))
        self.norm = norms(config, copies) if config.normalize_before else None
        self.output = Routed(copies, partial(OutputBias, config.vocab_size))

    def forward(
        self,
        embedding: Routed,
        ids: Tensor,
        layout: Layout,
        target_mask: Tensor | None,
        source: Keys,
        cache: EncoderDecoderCache | None,
        self_mask: HeadMask,
        cross_mask: HeadMask,
    ) -> Tensor:
        """Returns the last hidden states, packed by `layout`."""
        past = 0 if cache is None else int(cache.get_seq_length())
        mask = None
        if target_mask is not None or (past and layout.length > 1):
            mask = torch.ones(layout.length, past + layout.length, dtype=torch.bool, device=ids.device).tril(past)
            if target_mask is not None:
                mask = mask & target_mask.bool()[:, None, None, :]
        shape = len(self.layers), self.config.decoder_attention_heads
        self_gates = _gates("decoder_head_mask", self_mask, *shape, ids)
        cross_gates = _gates("cross_attn_head_mask", cross_mask, *shape, ids)
        x, turns = _positioned(self.config, embedding(layout.pack(ids), layout), layout, past, shape[1])
        x, store = dropout(x, self.config.dropout, self.training), None if cache is None else cache.self_attention_cache
        own = Keys(None, layout, mask, store, causal=mask is None and layout.length > 1, turns=turns)
        for layer, *gates in zip(self.layers, self_gates, cross_gates, strict=True):
            x = layer(x, layout, own, source, *gates)
        return x if self.norm is None else self.norm(x, layout)


def source_keys(
    encoded: EncoderOutput, mask: Tensor | None, cache: EncoderDecoderCache | None, layout: Layout | None
) -> Keys:
    keep = None if mask is None else mask.bool()
    visible = None if keep is None else keep[:, None, None, :]
    store = None if cache is None else cache.cross_attention_cache
    if cache is not None and cache.get_seq_length():
        return Keys(None, None, visible, store)
    states = encoded.last_hidden_state
    assert states is not None
    layout = layout or lay_out(states.shape, keep, encoded.row_groups)
    return Keys(layout.pack(states), layout, visible, store)


def _embeddings(config: MlmtConfig) -> Routed:
    return Routed(config.sharing_plan().copies("embedding"), partial(nn.Embedding, config.vocab_size, config.d_model))


def _positioned(config: MlmtConfig, x: Tensor, layout: Layout, past: int, heads: int) -> tuple[Tensor, Tensor | None]:
    """The packed embeddings as the first layer takes them, and the tokens' turns if positions are rotary."""
    if past + layout.length > config.max_position_embeddings:
        raise UserError(
            f"A sequence has {past + layout.length} tokens, and the model takes {config.max_position_embeddings}."
        )
    if config.scale_embedding:
        x = x * config.d_model**0.5
    positions = layout.pack(torch.arange(past, past + layout.length, device=x.device).expand(layout.rows, -1))
    if config.positions == "rotary":
        return x, rotations(config.max_position_embeddings, config.d_model // heads, x.device)[positions]
    return x + sinusoids(config.max_position_embeddings, config.d_model, x.device)[positions].to(x.dtype), None


def layer_gates(name: str, mask: Tensor, layers: int, heads: int, rows: int) -> tuple[Tensor, ...]:
    """A head mask as one `[rows or 1, heads]` tensor a layer."""
    if mask.shape not in [(layers, heads), (layers, rows, heads)]:
        raise UserError(
            f"{name} must have shape [{layers}, {heads}] or [{layers}, {rows}, {heads}]; got {list(mask.shape)}."
        )
    return tuple(mask.reshape(layers, -1, heads))


def _gates(name: str, mask: HeadMask, layers: int, heads: int, ids: Tensor) -> list[Tensor | None]:
    """`generate` passes `layer_gates` of its input rows, which are repeated here for the beams."""
    if mask is None:
        return [None] * layers
    gates = layer_gates(name, mask, layers, heads, len(ids)) if isinstance(mask, Tensor) else mask
    return [layer.to(ids.device).repeat_interleave(len(ids) // len(layer), dim=0) for layer in gates]
