"""The Transformer without its output layer, which `AutoModel` gives."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache
from transformers import initialization as init
from transformers.modeling_outputs import Seq2SeqModelOutput

from .base import MlmtPreTrainedModel, up_to_last
from .config import MlmtConfig
from .errors import UserError
from .network.layers import Attention, DecoderLayer, EncoderLayer
from .network.modules import OutputBias, PieceTable, ResidualProjection
from .network.routing import groups_of, marks_in, targets_by_decoder
from .network.stacks import Decoder, Encoder, EncoderOutput, HeadMask, Trace, as_tuple, source_keys
from .sharing.owned import Difference, Owned
from .sharing.packing import Layout, Packing, lay_out
from .sharing.routed import Routed

OUTPUT_GAIN = 1.5  # of the last norm at the start, to make up for the small embedding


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
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            gain = 0.1 if isinstance(module, ResidualProjection) else 1
            init.normal_(module.weight, std=gain / (3 * module.in_features) ** 0.5)
        elif isinstance(module, nn.Embedding):
            # Larger, and the tied output would start by predicting its own input, which takes long to unlearn.
            init.normal_(module.weight, std=0.5 * module.embedding_dim**-0.5)
        elif isinstance(module, nn.LayerNorm | nn.RMSNorm):
            init.constant_(module.weight, OUTPUT_GAIN if module in (self.decoder.norm or ()) else 1.0)
        elif isinstance(module, Owned):
            for name, weight in module.neutral().items():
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
        known = self.encoder.embedding if self.decoder.embedding is None else self.decoder.embedding
        return self._with_added(known, self.decoder.added_embeddings)

    def output_projection(self) -> Routed[PieceTable]:
        """Return each group's output projection."""
        if self.decoder.projection is None:
            return self.target_embedding()
        return self._with_added(self.decoder.projection, self.decoder.added_projections)

    def _with_added(self, known: Routed, added: nn.ModuleList) -> Routed[PieceTable]:
        if not added:
            return known
        own, groups = dict(zip(self.config.added_languages(), added, strict=True)), self.config.sharing_plan().groups
        owners = [cast(Routed[PieceTable], own.get(languages[0], known)) for languages in groups]
        return Routed(range(len(groups)), (owner.of(group) for group, owner in enumerate(owners)).__next__)

    def differences(self, group: int = 0) -> Iterator[tuple[Difference, nn.Linear]]:
        """Yield each low-rank difference, with the copy of its matrix that a group uses."""
        for block in self.modules():
            if isinstance(block, Attention):
                yield from (
                    (cast(Difference, one), getattr(block, name).of(group)) for name, one in block.differences.items()
                )
            elif isinstance(block, EncoderLayer | DecoderLayer):
                ffn = block.ffn.of(group)
                yield from ((cast(Difference, one), getattr(ffn, name)) for name, one in block.ffn_differences.items())

    def vocabulary_weights(self) -> list[tuple[nn.Module, str]]:
        """List the weights that have a row for each piece, each as its module and its name there."""
        tables = [(module, "weight") for module in self.modules() if isinstance(module, PieceTable)]
        return [*tables, *((module, "bias") for module in self.decoder.output if module.bias is not None)]

    def resize_token_embeddings(
        self, new_num_tokens: int | None = None, pad_to_multiple_of: int | None = None, mean_resizing: bool = True
    ) -> nn.Embedding:
        """Resize every language's embeddings and output. A new piece starts as the mean of the old ones."""
        config, multiple = self.config, pad_to_multiple_of or 1
        old, size = config.vocab_size, -(-(new_num_tokens or config.vocab_size) // multiple) * multiple
        named = [*(tag for mark in config.target_marks() for tag in mark), config.eos_token_id, config.pad_token_id]
        if lost := [one for one in named if size <= one < old]:
            raise UserError(f"A vocabulary of {size} pieces would lose id {lost[0]}, which the model needs.")
        for module, name in self.vocabulary_weights() if size != old else ():
            weight = getattr(module, name)
            rows = torch.cat([weight[:size], weight.mean(0).expand(max(0, size - old), *weight.shape[1:])])
            setattr(module, name, nn.Parameter(rows.detach(), weight.requires_grad))
            if isinstance(module, PieceTable):
                module.num_embeddings = size
        tags = config.language_tags or {}
        config.language_tags = {name: tag if tag < old else tag + size - old for name, tag in tags.items()}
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
        if (target := decoder_input_ids if decoder_inputs_embeds is None else decoder_inputs_embeds) is None:
            raise UserError("Pass labels, decoder_input_ids or decoder_inputs_embeds.")
        if packing is None and language_ids is None and getattr(encoder_outputs, "row_groups", None) is None:
            language_ids = self._named_by_decoder(target)
        source_layout, wanted = packing.source if packing else None, (output_attentions, output_hidden_states)
        if encoder_outputs is None:
            encoded = self.encoder(
                input_ids, attention_mask, head_mask, source_layout, inputs_embeds, language_ids, *wanted
            )
        else:
            encoded = self._with_groups(encoder_outputs, language_ids)
        if self.training and self.decoder.layers[0].gradient_checkpointing and torch.is_grad_enabled():
            cache = None  # the backward pass would fill it again
        elif use_cache and cache is None:
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        if packing is None:
            keep = None if only_up_to is None else up_to_last(only_up_to)
            layout = lay_out(target.shape, keep, _target_groups(encoded, len(target)))
        else:
            layout = packing.target
        embedded = layout.pack(target)
        if decoder_inputs_embeds is None:
            embedded = self.target_embedding()(embedded, layout)
        trace = Trace.wanted(self.config, *wanted)
        source = source_keys(encoded, attention_mask, cache, source_layout, trace)
        masks = decoder_head_mask, cross_attn_head_mask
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

    def _named_by_decoder(self, target: Tensor) -> Tensor | None:
        if not self.config.names_target_in_decoder or not self.config.sharing_plan().routes:
            return None
        if target.is_floating_point():
            target = marks_in(self.config, target, self.target_embedding().of(0).weight)
        return targets_by_decoder(self.config, target)

    def _with_groups(self, given: EncoderOutput, language_ids: Tensor | None) -> EncoderOutput:
        if (groups := getattr(given, "row_groups", None)) is None:
            groups = groups_of(self.config, language_ids)
        if groups is None and self.config.sharing_plan().routes:
            raise UserError("Pass language_ids, or as encoder_outputs what this model's encoder returned.")
        return EncoderOutput(
            given[0], getattr(given, "hidden_states", None), getattr(given, "attentions", None), groups
        )


class MlmtModel(TransformerBase):
    def forward(
        self, *args: Any, return_dict: bool | None = None, **kwargs: Any
    ) -> Seq2SeqModelOutput | tuple[Tensor, ...]:
        """Return the decoder's hidden states. The arguments are those of `MlmtForConditionalGeneration`."""
        hidden, layout, outputs = self._decoded(*args, **kwargs)
        output = Seq2SeqModelOutput(last_hidden_state=layout.pad(hidden), **outputs)
        return output.to_tuple() if return_dict is False else output


def _target_groups(encoded: EncoderOutput, rows: int) -> Tensor | None:
    """Each source has one target row, or one for each of its beams."""
    each, left = divmod(rows, sources := len(encoded[0]))
    if left:
        raise UserError(f"There are {rows} target rows for {sources} source rows.")
    return None if encoded.row_groups is None else encoded.row_groups.repeat_interleave(each)
