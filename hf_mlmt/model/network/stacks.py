"""The encoder and the decoder."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from transformers import Cache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from ..config import MlmtConfig
from ..errors import UserError
from ..sharing.fixed import FixedLayout
from ..sharing.packing import Layout, lay_out
from ..sharing.plan import SharingPlan
from ..sharing.routed import SHARED, Routed, join
from .attention import Keys
from .dropout import dropout
from .head_masks import HeadMask, gates_for_rows
from .layers import DecoderLayer, EncoderLayer
from .modules import OutputBias, Standardization, norms, piece_tables
from .positions import LEARNED_OFFSET, fairseq_sinusoids, relative_buckets, rotations, sinusoids
from .routing import marks_in, refuse_unnamed_sources, routes_by_input

LayerInputs = tuple[Keys | Tensor | None, ...]


class StoredStates(NamedTuple):
    """A way to get what the encoder's first layers give, without running them."""

    layers: int
    of_rows: Callable[[Tensor, Tensor | None], Tensor]  # from padded ids and their mask to `[rows, length, d]`


@dataclass
class EncoderOutput(BaseModelOutput):
    """`row_routes` is each row's route, which the decoder needs too."""

    row_routes: Tensor | None = None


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
    """What both stacks do before their first layer and after their last."""

    layers: nn.ModuleList
    norm: Routed | None

    def __init__(self, config: MlmtConfig, plan: SharingPlan, side: str) -> None:
        super().__init__()
        shape = config.stack(side)
        self.config = config
        self.shape = shape
        self.is_causal = side == "decoder"
        # Without dropout, a text encoder's frozen layers give a sentence the same states each time.
        self.has_dropout = self.is_causal or not config.has_text_encoder
        self.positions = None
        if shape.positions == "learned":
            rows = config.max_position_embeddings + LEARNED_OFFSET
            self.positions = Routed(plan.owners("embedding"), partial(nn.Embedding, rows, shape.d_model))
        elif shape.positions == "relative":
            self.positions = Routed(SHARED, partial(nn.Embedding, shape.position_buckets, shape.heads))
        self.embedding_norm = norms(shape, plan.owners("embedding")) if shape.embedding_norm else None

    @property
    def dtype(self) -> torch.dtype:
        """The type of the computation. A norm has it even when frozen matrices are stored in a smaller one."""
        return next(self.layers[0].get_submodule("ffn_norm").parameters()).dtype

    def fixed_positions(self, device: torch.device) -> Tensor:
        """Return the stack's table of sinusoids."""
        length = self.config.max_position_embeddings
        if self.shape.positions == "sinusoids":
            return sinusoids(length, self.shape.d_model, device)
        return fairseq_sinusoids(length, self.shape.d_model, self.config.pad_token_id, device)

    def position_table(self, device: torch.device) -> Tensor | None:
        """Return the sinusoids or the rotations, in real numbers. A compiled step takes them as an input."""
        if self.shape.positions == "rotary":
            return torch.view_as_real(rotations(self.config.max_position_embeddings, self.shape.head_dim, device))
        return self.fixed_positions(device) if self.positions is None else None

    def _begin(
        self, x: Tensor, layout: Layout, mask: Tensor | None, cache: Cache | None, past: int, trace: Trace
    ) -> tuple[Tensor, Keys]:
        """Return the first layer's input for these packed embeddings, and what self-attention needs."""
        shape = self.shape
        length = past + layout.length
        limit = self.config.max_position_embeddings
        fixed = layout if isinstance(layout, FixedLayout) else None
        if fixed is not None:
            mask = fixed.mask_over(fixed, self.is_causal)
        elif length > limit:
            raise UserError(f"A sequence has {length} tokens, and the model takes {limit}.")
        x = x.to(self.dtype)
        if shape.scale_embedding:
            x = x * shape.d_model**0.5

        rotation = None
        places = torch.arange(past, length, device=x.device)
        if shape.positions == "relative":
            mask = self._relative_bias(places, length, mask)
        else:
            places = layout.pack(places.expand(layout.rows, -1)) if fixed is None else fixed.positions
            table = None if fixed is None else fixed.position_table
            if shape.positions == "rotary":
                table = rotations(limit, shape.head_dim, x.device) if table is None else table
                rotation = table[places]
            elif self.positions is not None:
                x = x + self.positions(places + LEARNED_OFFSET, layout)
            else:
                table = self.fixed_positions(x.device) if table is None else table
                x = x + table[places].to(x.dtype)

        if self.embedding_norm is not None:
            x = self.embedding_norm(x, layout)
        is_causal = self.is_causal and mask is None and layout.length > 1
        keys = Keys(None, layout, mask, cache, length, is_causal, rotation, trace.weights)
        return dropout(x, self.config.dropout, self.training and self.has_dropout), keys

    def _relative_bias(self, queries: Tensor, keys: int, mask: Tensor | None) -> Tensor:
        """Return T5's bias as `[rows or 1, heads, queries, keys]`, far below zero where the mask hides a key."""
        shape = self.shape
        distances = torch.arange(keys, device=queries.device)[None] - queries[:, None]
        buckets = relative_buckets(distances, shape.position_buckets, shape.position_max_distance, not self.is_causal)
        bias = self.get_submodule("positions.0")(buckets).permute(2, 0, 1)[None].to(self.dtype)
        if self.is_causal and mask is None:
            mask = distances <= 0
        return bias if mask is None else bias.where(mask, torch.finfo(bias.dtype).min / 2)

    def _through_layers(
        self, x: Tensor, layout: Layout, trace: Trace, inputs: Iterable[LayerInputs], first: int = 0
    ) -> Tensor:
        """Run the layers from `first` on, and the last norm. `inputs` has every layer's further arguments."""
        for layer, arguments in list(zip(self.layers, inputs, strict=True))[first:]:
            if trace.states is not None:
                trace.states.append(layout.pad(x))
            x = layer(x, layout, *arguments)
        if self.norm is not None:
            x = self.norm(x, layout)
        if trace.states is not None:
            trace.states.append(layout.pad(x))
        return x


class Encoder(_Stack):
    main_input_name = "input_ids"

    def __init__(self, config: MlmtConfig, plan: SharingPlan) -> None:
        super().__init__(config, plan, "encoder")
        shape = self.shape
        self.embedding = piece_tables(config.source_vocab_size, shape.d_model, plan.owners("embedding"))
        inner = (
            config if self.has_dropout else config.changed(dropout=0.0, attention_dropout=0.0, activation_dropout=0.0)
        )
        self.layers = nn.ModuleList(EncoderLayer(inner, shape, plan, layer) for layer in range(len(shape.layers)))
        self.norm = norms(shape, plan.owners("encoder.norm")) if shape.normalize_before else None
        # These tags are outside the embedding, where a new row would also be a new output for every other language.
        build_tag = partial(nn.Embedding, 1, shape.d_model)
        self.added_tags = nn.ModuleList(Routed(SHARED, build_tag) for _ in config.tags_outside_vocabulary())
        self.standardization = (
            Routed(SHARED, partial(Standardization, shape.d_model)) if config.has_text_encoder else None
        )
        # A training sets these two for a text encoder.
        self.stored_states: StoredStates | None = None
        self.takes_gradients = True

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
        inputs = input_ids if inputs_embeds is None else inputs_embeds
        if inputs is None:
            raise UserError("Pass input_ids, inputs_embeds or encoder_outputs.")
        keep = None if attention_mask is None else attention_mask.bool()
        routes = None
        if layout is None:
            routes = self._routes(inputs, language_ids)
            layout = lay_out(inputs.shape, keep, routes)
        trace = Trace.wanted(self.config, output_attentions, output_hidden_states)
        visible = None if keep is None else keep[:, None, None, :]
        needs_every_layer = inputs_embeds is not None or head_mask is not None or trace != Trace(None, None, None)
        if self.stored_states is None or needs_every_layer:
            first = 0
            x = layout.pack(inputs)
            x, own = self._begin(
                self._embed(x, layout) if inputs_embeds is None else x, layout, visible, None, 0, trace
            )
        else:
            first = self.stored_states.layers
            x = layout.pack(self.stored_states.of_rows(inputs, keep)).to(self.dtype)
            own = Keys(None, layout, visible, length=layout.length)
        gates = gates_for_rows("head_mask", head_mask, self.shape, inputs)
        with nullcontext() if self.takes_gradients else torch.no_grad():
            x = self._through_layers(x, layout, trace, ((own, layer_gates) for layer_gates in gates), first)
        if self.standardization is not None:
            x = dropout(self.standardization.of(0)(x), self.config.dropout, self.training)
        return EncoderOutput(layout.pad(x), as_tuple(trace.states), as_tuple(trace.weights), routes)

    def states_after(self, layers: int, ids: Tensor) -> Tensor:
        """Return `[rows, length, d]` after the first layers, which all languages share. The rows have no padding."""
        layout = lay_out(ids.shape, None, None)
        x, own = self._begin(self._embed(layout.pack(ids), layout), layout, None, None, 0, Trace(None, None, None))
        for layer in list(self.layers)[:layers]:
            x = layer(x, layout, own, None)
        return layout.pad(x)

    def source_table(self, route: int = 0) -> Tensor:
        """Return a route's source embedding, with the added tags as its last rows."""
        return join([table.of(route).weight for table in [self.embedding, *self.added_tags]])

    def _routes(self, inputs: Tensor, language_ids: Tensor | None) -> Tensor | None:
        """Return each row's route, from `language_ids` or else from the marks in the input."""
        config = self.config
        if language_ids is None:
            plan = config.sharing_plan()
            refuse_unnamed_sources(plan)
            if config.names_target_in_decoder:
                if plan.routes_encoder:
                    raise UserError("This model's encoder depends on the target language, so pass language_ids.")
                return None
            if inputs.is_floating_point():
                if not plan.routes:
                    return None
                inputs = marks_in(config, inputs, self.source_table())
        return routes_by_input(config, inputs, language_ids)

    def _embed(self, ids: Tensor, layout: Layout) -> Tensor:
        if not self.added_tags:
            return self.embedding(ids, layout)
        size = self.config.source_vocab_size
        first_row = ids.new_zeros(1)
        tags = torch.cat([tag.get_submodule("0")(first_row) for tag in self.added_tags])
        subwords = self.embedding(ids.clamp(max=size - 1), layout)
        return subwords.where(ids[:, None] < size, tags[(ids - size).clamp(min=0)])


class Decoder(_Stack):
    def __init__(self, config: MlmtConfig, plan: SharingPlan) -> None:
        super().__init__(config, plan, "decoder")
        shape = self.shape
        tables = partial(piece_tables, config.vocab_size, shape.d_model)
        is_tied = config.tie_word_embeddings
        self.group_count = len(plan.groups)
        self.table_owners = plan.table_owners
        self.embedding = None if config.share_encoder_decoder_embeddings else tables(plan.owners("embedding"))
        self.added_embeddings = nn.ModuleList(tables(SHARED) for _ in plan.table_owners)
        self.layers = nn.ModuleList(DecoderLayer(config, shape, plan, layer) for layer in range(len(shape.layers)))
        self.norm = norms(shape, plan.owners("output")) if shape.normalize_before else None
        self.output = Routed(plan.owners("output"), partial(OutputBias, config.vocab_size, config.output_bias))
        self.projection = None if is_tied else tables(plan.owners("embedding"))
        self.added_projections = nn.ModuleList(tables(SHARED) for _ in plan.table_owners if not is_tied)

    def groups_on(self, routes: Tensor | None) -> Tensor | None:
        """Return each row's group of targets. The decoder goes by these, so that a group's rows stay together."""
        if routes is None or len(self.output.owners) == self.group_count:
            return routes
        return routes % self.group_count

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
        past = 0 if cache is None else int(cache.get_seq_length())
        mask = _causal_mask(layout.length, past, target_mask, embedded.device)
        own_cache = None if cache is None else cache.self_attention_cache
        x, own = self._begin(embedded, layout, mask, own_cache, past, trace)
        return self._attend_and_feed(x, layout, own, source, masks, trace)

    def step(
        self, embedded: Tensor, past: int, own: Keys, places: Tensor, source: Keys, masks: tuple[HeadMask, HeadMask]
    ) -> Tensor:
        """Run one more token of each row. The keys in `own` may be in any order, and `places` has their positions."""
        layout = cast(Layout, own.layout)
        trace = Trace(None, None, None)
        x, in_order = self._begin(embedded, layout, None, None, past, trace)
        mask = cast(Tensor, own.mask)
        if in_order.mask is not None:  # which is T5's bias
            mask = in_order.mask[..., places] + mask
        own = replace(own, mask=mask, rotation=in_order.rotation)
        return self._attend_and_feed(x, layout, own, source, masks, trace)

    def _attend_and_feed(
        self, x: Tensor, layout: Layout, own: Keys, source: Keys, masks: tuple[HeadMask, HeadMask], trace: Trace
    ) -> Tensor:
        rows = x.new_empty(layout.rows, 0)
        self_gates = gates_for_rows("decoder_head_mask", masks[0], self.shape, rows)
        cross_gates = gates_for_rows("cross_attn_head_mask", masks[1], self.shape, rows)
        inputs = ((own, source, *gates) for gates in zip(self_gates, cross_gates, strict=True))
        return self._through_layers(x, layout, trace, inputs)


def _causal_mask(length: int, past: int, target_mask: Tensor | None, device: torch.device) -> Tensor | None:
    """Return what each new token may see, or None if attention's own causal rule says the same."""
    if target_mask is None and not (past and length > 1):
        return None
    mask = torch.ones(length, past + length, dtype=torch.bool, device=device).tril(past)
    if target_mask is None:
        return mask
    if target_mask.dim() == 2:
        visible = target_mask[:, None, None, :].bool()
    else:  # for a static cache, `generate` has made it [rows, 1, queries, all the cache's places] already
        is_additive = target_mask.dim() == 4 and target_mask.is_floating_point()
        visible = target_mask == 0 if is_additive else target_mask.bool()
    return mask & visible[..., : past + length]


def source_keys(
    encoded: EncoderOutput, mask: Tensor | None, cache: EncoderDecoderCache | None, layout: Layout | None, trace: Trace
) -> Keys:
    """Return what cross-attention attends to."""
    keep = None if mask is None else mask.bool()
    visible = None if keep is None else keep[:, None, None, :]
    cross_cache = None if cache is None else cache.cross_attention_cache
    if cache is not None and cache.get_seq_length():
        return Keys(None, None, visible, cross_cache, weights=trace.cross_weights)
    states = encoded[0]
    layout = layout or lay_out(states.shape, keep, encoded.row_routes)
    return Keys(layout.pack(states), layout, visible, cross_cache, weights=trace.cross_weights)
