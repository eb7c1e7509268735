"""The Transformer without its output layer, which `AutoModel` gives."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache
from transformers import initialization as init
from transformers.modeling_outputs import Seq2SeqModelOutput

from .base import MlmtPreTrainedModel, up_to_last
from .config import MlmtConfig
from .errors import UserError
from .network.attention import Attention
from .network.head_masks import HeadMask
from .network.layers import DecoderLayer, EncoderLayer
from .network.modules import OutputBias, PieceTable, ResidualProjection, Standardization
from .network.routing import marks_in, refuse_unnamed_sources, routes_of, targets_by_decoder
from .network.stacks import Decoder, Encoder, EncoderOutput, Trace, as_tuple, source_keys
from .sharing.fixed import FixedLayout, through_copies
from .sharing.owned import Difference, Owned
from .sharing.packing import Layout, Packing, lay_out
from .sharing.routed import Routed

OUTPUT_GAIN = 1.5  # of the last norm at the start, to make up for the small embedding
RESIDUAL_GAIN = 0.1  # of a block's last projection at the start


class Decoded(NamedTuple):
    hidden: Tensor  # the decoder's last states, packed by `layout`
    layout: Layout
    outputs: dict[str, Any]  # the fields that all of Transformers' encoder-decoder outputs have


class TransformerBase(MlmtPreTrainedModel):
    config_class = MlmtConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["EncoderLayer", "DecoderLayer"]

    def __init__(self, config: MlmtConfig) -> None:
        super().__init__(config)
        plan = config.sharing_plan()
        self.encoder = Encoder(config, plan)
        self.decoder = Decoder(config, plan)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            gain = RESIDUAL_GAIN if isinstance(module, ResidualProjection) else 1
            init.normal_(module.weight, std=gain / (3 * module.in_features) ** 0.5)
        elif isinstance(module, nn.Embedding):
            # If it were larger, the tied output would start by predicting its own input, which takes long to unlearn.
            init.normal_(module.weight, std=0.5 * module.embedding_dim**-0.5)
        elif isinstance(module, nn.LayerNorm | nn.RMSNorm):
            is_last_norm = module in (self.decoder.norm or ())
            init.constant_(module.weight, OUTPUT_GAIN if is_last_norm else 1.0)
        elif isinstance(module, Standardization):
            init.zeros_(module.mean)
            init.ones_(module.deviation)
        elif isinstance(module, Owned):
            for name, weight in module.initial_weights().items():
                init.copy_(module.get_parameter(name), weight)
        if isinstance(module, nn.Linear | nn.LayerNorm | OutputBias) and module.bias is not None:
            init.zeros_(module.bias)

    @property
    def dtype(self) -> torch.dtype:
        return self.encoder.dtype

    def get_input_embeddings(self) -> PieceTable:
        return self.encoder.embedding.of(0)

    def target_embedding(self) -> Routed[PieceTable]:
        """Return each group's embedding of the target."""
        return self._with_owned_tables(is_output=False)

    def output_projection(self) -> Routed[PieceTable]:
        """Return each group's output projection."""
        return self._with_owned_tables(is_output=True)

    def _target_tables(self, is_output: bool) -> tuple[Routed[PieceTable], nn.ModuleList]:
        """Return the common tables that embed the target or give its logits, and those of added languages."""
        decoder = self.decoder
        if is_output and decoder.projection is not None:
            return decoder.projection, decoder.added_projections
        return self.encoder.embedding if decoder.embedding is None else decoder.embedding, decoder.added_embeddings

    def _tables_of(self, groups: Iterable[int], is_output: bool) -> list[PieceTable]:
        """Return a table for each group: the one that it owns by the plan, or else its copy of the common one."""
        common, owned = self._target_tables(is_output)
        by_group: dict[int, Any] = dict(zip(self.decoder.table_owners, owned, strict=True))
        return [by_group.get(group, common).of(group) for group in groups]

    def _with_owned_tables(self, is_output: bool) -> Routed[PieceTable]:
        common, owned = self._target_tables(is_output)
        if not owned:
            return common
        group_count = self.decoder.group_count
        tables = iter(self._tables_of(range(group_count), is_output))
        owners = [route % group_count for route in range(len(common.owners))]
        return Routed(owners, lambda: next(tables))

    def differences(self, route: int = 0) -> Iterator[tuple[Difference, nn.Linear]]:
        """Yield each low-rank difference, with the copy of its matrix that a route uses."""
        for block in self.modules():
            if isinstance(block, Attention):
                for name, difference in block.differences.items():
                    yield cast(Difference, difference), getattr(block, name).of(route)
            elif isinstance(block, EncoderLayer | DecoderLayer):
                for name, difference in block.ffn_differences.items():
                    yield cast(Difference, difference), getattr(block.ffn.of(route), name)

    def vocabulary_weights(self) -> list[tuple[nn.Module, str]]:
        """List the weights that have a row for each of the `vocab_size` subwords, each as its module and its name."""
        holder = self.decoder if self.config.has_text_encoder else self
        tables = [(module, "weight") for module in holder.modules() if isinstance(module, PieceTable)]
        biases = [(module, "bias") for module in self.decoder.output if module.bias is not None]
        return [*tables, *biases]

    def resize_token_embeddings(
        self, new_num_tokens: int | None = None, pad_to_multiple_of: int | None = None, mean_resizing: bool = True
    ) -> nn.Embedding:
        """Resize every language's embeddings and output. A new subword starts as the mean of the old ones.

        Args:
            new_num_tokens: The new size of the vocabulary. None keeps the size.
            pad_to_multiple_of: The size is rounded up to a multiple of this.
            mean_resizing: Has no effect. It is here because Transformers' method has it.

        Returns:
            The input embedding.
        """
        config = self.config
        multiple = pad_to_multiple_of or 1
        old_size = config.vocab_size
        size = math.ceil((new_num_tokens or old_size) / multiple) * multiple
        if size == old_size:
            return self.get_input_embeddings()
        config.check_one_vocabulary()
        marks = [token for mark in config.target_marks() for token in mark]
        for token in (*marks, config.eos_token_id, config.pad_token_id):
            if size <= token < old_size:
                raise UserError(f"A vocabulary of {size} subwords would lose id {token}, which the model needs.")

        for module, name in self.vocabulary_weights():
            weight = getattr(module, name)
            new_rows = weight.mean(0).expand(max(0, size - old_size), *weight.shape[1:])
            setattr(module, name, nn.Parameter(torch.cat([weight[:size], new_rows]).detach(), weight.requires_grad))
            if isinstance(module, PieceTable):
                module.num_embeddings = size
        # The tags of added languages stay just behind the vocabulary.
        tags = config.language_tags or {}
        config.language_tags = {name: tag if tag < old_size else tag + size - old_size for name, tag in tags.items()}
        config.vocab_size = size
        return self.get_input_embeddings()

    def _decoded(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        *,
        head_mask: HeadMask = None,
        decoder_head_mask: HeadMask = None,
        cross_attn_head_mask: HeadMask = None,
        encoder_outputs: EncoderOutput | None = None,
        cache: EncoderDecoderCache | None = None,
        use_cache: bool | None = None,
        inputs_embeds: Tensor | None = None,
        decoder_inputs_embeds: Tensor | None = None,
        language_ids: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        packing: Packing | None = None,
        only_up_to: Tensor | None = None,
    ) -> Decoded:
        """Run both stacks. With the labels in `only_up_to`, the target's padding is not computed."""
        target = decoder_input_ids if decoder_inputs_embeds is None else decoder_inputs_embeds
        if target is None:
            raise UserError("Pass labels, decoder_input_ids or decoder_inputs_embeds.")
        if packing is None and language_ids is None and getattr(encoder_outputs, "row_routes", None) is None:
            language_ids = self._named_by_decoder(target, needs_source=encoder_outputs is None)

        source_layout = packing.source if packing else None
        if encoder_outputs is None:
            encoded = self.encoder(
                input_ids,
                attention_mask,
                head_mask,
                source_layout,
                inputs_embeds,
                language_ids,
                output_attentions,
                output_hidden_states,
            )
        else:
            encoded = self._with_routes(encoder_outputs, language_ids)

        if self.training and self.decoder.layers[0].gradient_checkpointing and torch.is_grad_enabled():
            cache = None  # the backward pass would fill it again
        elif use_cache and cache is None:
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        if packing is None:
            keep = None if only_up_to is None else up_to_last(only_up_to)
            layout = lay_out(target.shape, keep, self.decoder.groups_on(_target_routes(encoded, len(target))))
        else:
            layout = packing.target
        embedded = layout.pack(target)
        if isinstance(layout, FixedLayout):
            embedded = through_copies(self._tables_of(layout.routes, is_output=False), embedded, layout)
        elif decoder_inputs_embeds is None:
            embedded = self.target_embedding()(embedded, layout)
        trace = Trace.wanted(self.config, output_attentions, output_hidden_states)
        source = source_keys(encoded, attention_mask, cache, source_layout, trace)
        if isinstance(layout, FixedLayout):
            source = replace(source, mask=layout.mask_over(cast(FixedLayout, source_layout)))
        masks = (decoder_head_mask, cross_attn_head_mask)
        hidden = self.decoder(embedded, layout, decoder_attention_mask, source, cache, masks, trace)
        outputs = {
            "cache": cache,
            "decoder_hidden_states": as_tuple(trace.states),
            "decoder_attentions": as_tuple(trace.weights),
            "cross_attentions": as_tuple(trace.cross_weights),
            "encoder_last_hidden_state": encoded.last_hidden_state,
            "encoder_hidden_states": encoded.hidden_states,
            "encoder_attentions": encoded.attentions,
        }
        return Decoded(hidden, layout, outputs)

    def _named_by_decoder(self, target: Tensor, needs_source: bool) -> Tensor | None:
        """Return the language ids that the decoder's input tells, if it tells any and the model needs them."""
        if not self.config.names_target_in_decoder:
            return None
        plan = self.config.sharing_plan()
        if needs_source:
            refuse_unnamed_sources(plan)
        if not plan.routes_by_target:
            return None
        if target.is_floating_point():
            target = marks_in(self.config, target, self.target_embedding().of(0).weight)
        return targets_by_decoder(self.config, target)

    def _with_routes(self, given: EncoderOutput, language_ids: Tensor | None) -> EncoderOutput:
        """Return a caller's encoder output, which may be a plain tuple, with each row's route."""
        routes = getattr(given, "row_routes", None)
        if routes is None:
            plan = self.config.sharing_plan()
            routes = routes_of(plan, language_ids)
            if routes is None and plan.routes_by_target:
                raise UserError("Pass language_ids, or as encoder_outputs what this model's encoder returned.")
        hidden_states = getattr(given, "hidden_states", None)
        return EncoderOutput(given[0], hidden_states, getattr(given, "attentions", None), routes)


class MlmtModel(TransformerBase):
    def forward(
        self, *args: Any, return_dict: bool | None = None, **kwargs: Any
    ) -> Seq2SeqModelOutput | tuple[Tensor, ...]:
        """Return the decoder's hidden states. The arguments are those of `MlmtForConditionalGeneration`."""
        hidden, layout, outputs = self._decoded(*args, **kwargs)
        output = Seq2SeqModelOutput(last_hidden_state=layout.pad(hidden), **outputs)
        return output.to_tuple() if return_dict is False else output


def _target_routes(encoded: EncoderOutput, rows: int) -> Tensor | None:
    """Return the route of each target row. A source has one target row, or one for each of its beams."""
    sources = len(encoded[0])
    if rows % sources:
        raise UserError(f"There are {rows} target rows for {sources} source rows.")
    return None if encoded.row_routes is None else encoded.row_routes.repeat_interleave(rows // sources)
