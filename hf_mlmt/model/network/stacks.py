"""The encoder and the decoder."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from transformers import Cache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from ..config import MlmtConfig
from ..errors import UserError
from ..sharing.packing import Layout, lay_out
from ..sharing.routed import SHARED, Routed
from .dropout import dropout
from .layers import DecoderLayer, EncoderLayer, Keys
from .modules import OutputBias, norms, piece_tables
from .positions import LEARNED_OFFSET, fairseq_sinusoids, relative_buckets, rotations, sinusoids
from .routing import groups_by_source, marks_in

HeadMask = Tensor | tuple[Tensor, ...] | None


@dataclass
class EncoderOutput(BaseModelOutput):
    """`row_groups` is each row's language group, which the decoder needs too."""

    row_groups: Tensor | None = None


class Trace(NamedTuple):
    """Lists that collect each layer's hidden states and attention weights, where those are wanted."""

    states: list[Tensor] | None
    weights: list[Tensor] | None
    cross_weights: list[Tensor] | None

    @staticmethod
    def wanted(config: MlmtConfig, attentions: bool | None, states: bool | None) -> "Trace":
        """Start a trace of what the arguments, or else the config, ask for."""
        attentions = config.output_attentions if attentions is None else attentions
        states = config.output_hidden_states if states is None else states
        return Trace([] if states else None, [] if attentions else None, [] if attentions else None)


def as_tuple(tensors: list[Tensor] | None) -> Any:
    """Return a trace's list as Transformers' outputs have it."""
    return None if tensors is None else tuple(tensors)


class _Stack(nn.Module):
    """What both sides do before their first layer and after their last."""

    layers: nn.ModuleList
    norm: Routed | None

    def __init__(self, config: MlmtConfig, heads: int, is_causal: bool) -> None:
        super().__init__()
        self.config, self.heads, self.is_causal = config, heads, is_causal
        owners, rows = config.sharing_plan().owners("embedding"), config.max_position_embeddings + LEARNED_OFFSET
        self.positions = None
        if config.positions == "learned":
            self.positions = Routed(owners, partial(nn.Embedding, rows, config.d_model))
        elif config.positions == "relative":
            self.positions = Routed(SHARED, partial(nn.Embedding, config.position_buckets, heads))
        self.embedding_norm = norms(config, owners) if config.embedding_norm else None

    @property
    def dtype(self) -> torch.dtype:
        """That of the computation, which a norm has even when frozen matrices are stored in a smaller one."""
        return next(self.layers[0].get_submodule("ffn_norm").parameters()).dtype

    def _begin(
        self, x: Tensor, layout: Layout, mask: Tensor | None, cache: Cache | None, past: int, trace: Trace
    ) -> tuple[Tensor, Keys]:
        """Return the first layer's input for these packed embeddings, and what self-attention needs."""
        config, length = self.config, past + layout.length
        if length > (limit := config.max_position_embeddings):
            raise UserError(f"A sequence has {length} tokens, and the model takes {limit}.")
        x, rotation = x.to(self.dtype), None
        if config.scale_embedding:
            x = x * config.d_model**0.5
        places = torch.arange(past, length, device=x.device)
        if config.positions == "relative":
            mask = self._relative_bias(places, length, mask)
        else:
            places = layout.pack(places.expand(layout.rows, -1))
        if config.positions == "rotary":
            rotation = rotations(limit, config.head_width(self.heads), x.device)[places]
        elif config.positions == "learned" and self.positions:
            x = x + self.positions(places + LEARNED_OFFSET, layout)
        elif config.positions != "relative":
            x = x + fixed_positions(config, x.device)[places].to(x.dtype)
        if self.embedding_norm is not None:
            x = self.embedding_norm(x, layout)
        is_causal = self.is_causal and mask is None and layout.length > 1
        keys = Keys(None, layout, mask, cache, length, is_causal, rotation, trace.weights)
        return dropout(x, config.dropout, self.training), keys

    def _relative_bias(self, queries: Tensor, keys: int, mask: Tensor | None) -> Tensor:
        """Return T5's bias as `[rows or 1, heads, queries, keys]`, far below zero where the mask hides a key."""
        config, table = self.config, self.get_submodule("positions.0")
        distances = torch.arange(keys, device=queries.device)[None] - queries[:, None]
        buckets = relative_buckets(distances, config.position_buckets, config.position_max_distance, not self.is_causal)
        bias = table(buckets).permute(2, 0, 1)[None].to(self.dtype)
        if self.is_causal:
            mask = distances <= 0 if mask is None else mask
        return bias if mask is None else bias.where(mask, torch.finfo(bias.dtype).min / 2)

    def _through_layers(
        self, x: Tensor, layout: Layout, trace: Trace, inputs: Iterable[tuple[Keys | Tensor | None, ...]]
    ) -> Tensor:
        for layer, arguments in zip(self.layers, inputs, strict=True):
            if trace.states is not None:
                trace.states.append(layout.pad(x))
            x = layer(x, layout, *arguments)
        x = x if self.norm is None else self.norm(x, layout)
        if trace.states is not None:
            trace.states.append(layout.pad(x))
        return x


def fixed_positions(config: MlmtConfig, device: torch.device) -> Tensor:
    """Return the table of sinusoids that the config names."""
    if config.positions == "sinusoids":
        return sinusoids(config.max_position_embeddings, config.d_model, device)
    return fairseq_sinusoids(config.max_position_embeddings, config.d_model, config.pad_token_id, device)


class Encoder(_Stack):
    main_input_name = "input_ids"

    def __init__(self, config: MlmtConfig) -> None:
        super().__init__(config, config.encoder_attention_heads, is_causal=False)
        plan = config.sharing_plan()
        self.embedding = piece_tables(config, plan.owners("embedding"))
        self.layers = nn.ModuleList(EncoderLayer(config, layer) for layer in range(config.encoder_layers))
        self.norm = norms(config, plan.owners("encoder")) if config.normalize_before else None
        # Outside the embedding, where a new row would also be a new output for every other language.
        added = (Routed(SHARED, partial(nn.Embedding, 1, config.d_model)) for _ in config.tags_outside_vocabulary())
        self.added_tags = nn.ModuleList(added)

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        head_mask: HeadMask = None,
        layout: Layout | None = None,
        inputs_embeds: Tensor | None = None,
        language_ids: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        **_: object,
    ) -> EncoderOutput:
        """Encode padded rows. The states of padding are zeros."""
        if (given := input_ids if inputs_embeds is None else inputs_embeds) is None:
            raise UserError("Pass input_ids, inputs_embeds or encoder_outputs.")
        groups = None if layout else self._groups(given, language_ids)
        keep = None if attention_mask is None else attention_mask.bool()
        layout = layout or lay_out(given.shape, keep, groups)
        x = self._embed(layout.pack(given), layout) if inputs_embeds is None else layout.pack(inputs_embeds)
        trace = Trace.wanted(self.config, output_attentions, output_hidden_states)
        x, own = self._begin(x, layout, None if keep is None else keep[:, None, None, :], None, 0, trace)
        gates = _gates("head_mask", head_mask, len(self.layers), self.heads, given)
        x = self._through_layers(x, layout, trace, ((own, layer_gates) for layer_gates in gates))
        return EncoderOutput(layout.pad(x), as_tuple(trace.states), as_tuple(trace.weights), groups)

    def source_table(self, group: int = 0) -> Tensor:
        """Return a group's source embedding, with the added tags as its last rows."""
        return torch.cat([part.of(group).weight for part in [self.embedding, *self.added_tags]])

    def _groups(self, given: Tensor, language_ids: Tensor | None) -> Tensor | None:
        config, plan = self.config, self.config.sharing_plan()
        if language_ids is None and config.names_target_in_decoder:
            if plan.routes_encoder:
                raise UserError("This model's encoder depends on the target language, so pass language_ids.")
            return None
        if language_ids is None and given.is_floating_point():
            if not plan.routes:
                return None
            given = marks_in(config, given, self.source_table())
        return groups_by_source(config, given, language_ids)

    def _embed(self, ids: Tensor, layout: Layout) -> Tensor:
        if not self.added_tags:
            return self.embedding(ids, layout)
        size, first = self.config.vocab_size, ids.new_zeros(1)
        tags = torch.cat([added.get_submodule("0")(first) for added in self.added_tags])
        known = self.embedding(ids.clamp(max=size - 1), layout)
        return known.where(ids[:, None] < size, tags[(ids - size).clamp(min=0)])


class Decoder(_Stack):
    def __init__(self, config: MlmtConfig) -> None:
        super().__init__(config, config.decoder_attention_heads, is_causal=True)
        owners, added = config.sharing_plan().owners, config.added_languages()
        self.embedding = None if config.share_encoder_decoder_embeddings else piece_tables(config, owners("embedding"))
        # The shared tables stay as they are for the others, and may never have learned a new language's pieces.
        self.added_embeddings = nn.ModuleList(piece_tables(config, SHARED) for _ in added)
        self.layers = nn.ModuleList(DecoderLayer(config, layer) for layer in range(config.decoder_layers))
        self.norm = norms(config, owners("output", "output")) if config.normalize_before else None
        self.output = Routed(owners("output", "output"), partial(OutputBias, config.vocab_size, config.output_bias))
        is_tied = config.tie_word_embeddings
        self.projection = None if is_tied else piece_tables(config, owners("embedding"))
        self.added_projections = nn.ModuleList(piece_tables(config, SHARED) for _ in added if not is_tied)

    def forward(
        self,
        embedded: Tensor,
        layout: Layout,
        target_mask: Tensor | None,
        source: Keys,
        cache: EncoderDecoderCache | None,
        masks: tuple[HeadMask, HeadMask],
        trace: Trace,
    ) -> Tensor:
        """Return the last hidden states. They and `embedded` are packed by `layout`."""
        past, mask = 0 if cache is None else int(cache.get_seq_length()), None
        if target_mask is not None or (past and layout.length > 1):
            mask = torch.ones(layout.length, past + layout.length, dtype=torch.bool, device=embedded.device).tril(past)
            if target_mask is not None:
                # For a static cache, `generate` has made it [rows, 1, queries, all the cache's places] already.
                visible = target_mask[:, None, None, :] if target_mask.dim() == 2 else target_mask
                is_additive = target_mask.dim() == 4 and target_mask.is_floating_point()
                mask = mask & (visible == 0 if is_additive else visible.bool())[..., : past + layout.length]
        x, own = self._begin(embedded, layout, mask, None if cache is None else cache.self_attention_cache, past, trace)
        return self._attending(x, layout, own, source, masks, trace)

    def step(
        self, embedded: Tensor, past: int, own: Keys, places: Tensor, source: Keys, masks: tuple[HeadMask, HeadMask]
    ) -> Tensor:
        """Run one more token of each row. The keys in `own` may be in any order, and `places` has their positions."""
        layout, trace = cast(Layout, own.layout), Trace(None, None, None)
        x, plain = self._begin(embedded, layout, None, None, past, trace)
        mask = own.mask if plain.mask is None else plain.mask[..., places] + cast(Tensor, own.mask)  # with T5's bias
        return self._attending(x, layout, replace(own, mask=mask, rotation=plain.rotation), source, masks, trace)

    def _attending(
        self, x: Tensor, layout: Layout, own: Keys, source: Keys, masks: tuple[HeadMask, HeadMask], trace: Trace
    ) -> Tensor:
        rows = x.new_empty(layout.rows, 0)
        self_gates = _gates("decoder_head_mask", masks[0], len(self.layers), self.heads, rows)
        cross_gates = _gates("cross_attn_head_mask", masks[1], len(self.layers), self.heads, rows)
        inputs = ((own, source, *gates) for gates in zip(self_gates, cross_gates, strict=True))
        return self._through_layers(x, layout, trace, inputs)


def source_keys(
    encoded: EncoderOutput, mask: Tensor | None, cache: EncoderDecoderCache | None, layout: Layout | None, trace: Trace
) -> Keys:
    """Return what cross-attention attends to."""
    keep = None if mask is None else mask.bool()
    visible = None if keep is None else keep[:, None, None, :]
    store, states = None if cache is None else cache.cross_attention_cache, encoded[0]
    if cache is not None and cache.get_seq_length():
        return Keys(None, None, visible, store, weights=trace.cross_weights)
    layout = layout or lay_out(states.shape, keep, encoded.row_groups)
    return Keys(layout.pack(states), layout, visible, store, weights=trace.cross_weights)


def gates_by_layer(name: str, mask: Tensor, layers: int, heads: int, rows: int) -> tuple[Tensor, ...]:
    """Return a head mask as one `[rows or 1, heads]` tensor per layer."""
    if mask.shape not in [(layers, heads), (layers, rows, heads)]:
        raise UserError(
            f"{name} must have shape [{layers}, {heads}] or [{layers}, {rows}, {heads}]; got {list(mask.shape)}."
        )
    return tuple(mask.reshape(layers, -1, heads))


def _gates(name: str, mask: HeadMask, layers: int, heads: int, batch: Tensor) -> list[Tensor | None]:
    """`generate` passes `gates_by_layer` of its input rows, which are repeated here for the beams."""
    if mask is None:
        return [None] * layers
    gates = gates_by_layer(name, mask, layers, heads, len(batch)) if isinstance(mask, Tensor) else mask
    return [layer.to(batch.device).repeat_interleave(len(batch) // len(layer), dim=0) for layer in gates]
