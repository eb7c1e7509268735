"""A Marian-style translation model with per-language modules and head masks."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import DynamicCache, EncoderDecoderCache, GenerationMixin, PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import Seq2SeqLMOutput

from .config import MlmtConfig
from .errors import UserError
from .layers import Writer
from .loss import summed_loss
from .packing import Layout, Packing, lay_out, upload
from .remote import write_remote_code
from .routed import Routed, join
from .stacks import Decoder, Encoder, EncoderOutput, HeadMask, OutputBias, layer_gates, source_keys

IGNORE = -100
OUTPUT_GAIN = 1.5  # of the last norm at the start, to make up for the small embedding
HEAD_MASKS = ("head_mask", "decoder_head_mask", "cross_attn_head_mask")


class MlmtForConditionalGeneration(PreTrainedModel, GenerationMixin):
    """Each row's first id is the tag of its target language, and picks the row's copy of what is not shared."""

    config: MlmtConfig
    config_class = MlmtConfig
    accepts_loss_kwargs = True
    _supports_sdpa = True
    _no_split_modules = ["EncoderLayer", "DecoderLayer"]

    def __init__(self, config: MlmtConfig) -> None:
        super().__init__(config)
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            init.normal_(
                module.weight, std=(0.1 if isinstance(module, Writer) else 1) / (3 * module.in_features) ** 0.5
            )
        elif isinstance(module, nn.Embedding):
            # Larger, and the tied output would start by predicting its own input, which takes long to unlearn.
            init.normal_(module.weight, std=0.5 * module.embedding_dim**-0.5)
        elif isinstance(module, nn.LayerNorm):
            init.constant_(module.weight, OUTPUT_GAIN if module in (self.decoder.norm or ()) else 1.0)
        if isinstance(module, nn.Linear | nn.LayerNorm | OutputBias) and module.bias is not None:
            init.zeros_(module.bias)

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.embedding[0]

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Embedding:
        # The inherited method would resize one copy of the embedding and no output bias.
        raise NotImplementedError("The vocabulary of an hf_mlmt model cannot be resized.")

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        head_mask: HeadMask = None,
        decoder_head_mask: HeadMask = None,
        cross_attn_head_mask: HeadMask = None,
        encoder_outputs: EncoderOutput | None = None,
        cache: EncoderDecoderCache | None = None,
        use_cache: bool | None = None,
        num_items_in_batch: Tensor | int | None = None,
        label_smoothing: float | None = None,
        loss_only: bool = False,
        _packing: Packing | None = None,
        return_dict: bool | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
    ) -> Any:
        """Run the model on padded `[batch, length]` tensors.

        Args:
            labels: Target ids, with -100 as padding. The loss is label-smoothed, summed over the tokens and
                divided by `num_items_in_batch` (by default, their number).
            head_mask: Multiplies the output of each encoder head: `[layers, heads]` or `[layers, batch, heads]`.
            decoder_head_mask: The same for the decoder's self-attention.
            cross_attn_head_mask: The same for cross-attention.
            label_smoothing: In place of the config's.
            loss_only: Skip the target's padding and return no logits. The same loss, in less time and memory.
        """
        if output_attentions or output_hidden_states:
            raise NotImplementedError("An hf_mlmt model returns no attention weights or per-layer hidden states.")
        source_layout = None if _packing is None else _packing.source
        encoded = self._encode(input_ids, attention_mask, head_mask, encoder_outputs, source_layout)
        if labels is None and (decoder_input_ids is None or loss_only):
            raise UserError("loss_only needs labels." if loss_only else "Pass labels or decoder_input_ids.")
        if decoder_input_ids is None:
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        if use_cache and cache is None and labels is None:
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache())

        if _packing is None:
            keep = _up_to_last(labels) if loss_only and labels is not None else None
            layout = lay_out(decoder_input_ids.shape, keep, _target_groups(encoded, len(decoder_input_ids)))
        else:
            layout = _packing.target
        hidden = self.decoder(
            self._target_embedding(),
            decoder_input_ids,
            layout,
            decoder_attention_mask,
            source_keys(encoded, attention_mask, cache, source_layout),
            cache,
            decoder_head_mask,
            cross_attn_head_mask,
        )
        logits = None if loss_only else layout.pad(join([F.linear(*part) for part in self._outputs(hidden, layout)]))
        loss = None
        if labels is not None:
            tokens = (labels != IGNORE).sum() if num_items_in_batch is None else num_items_in_batch
            smoothing = self.config.label_smoothing if label_smoothing is None else label_smoothing
            loss = self._summed_loss(hidden, layout, logits, labels, smoothing) / tokens
        output = Seq2SeqLMOutput(
            loss=loss, logits=logits, cache=cache, encoder_last_hidden_state=encoded.last_hidden_state
        )
        return output.to_tuple() if return_dict is False else output

    def _training_inputs(self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor) -> dict[str, Any]:
        """From a batch on the host, arguments on the device with which `forward` never has to wait for it."""
        groups, device = self.encoder.row_groups(input_ids), self.device
        source = lay_out(input_ids.shape, attention_mask.bool(), groups).to(device)
        target = lay_out(labels.shape, _up_to_last(labels), groups).to(device)
        batch = {"input_ids": input_ids, "attention_mask": attention_mask, "labels": labels}
        inputs = {name: upload(tensor, device) for name, tensor in batch.items()}
        return {**inputs, "loss_only": True, "_packing": Packing(source, target)}

    def _encode(
        self, input_ids: Tensor | None, mask: Tensor | None, head_mask: HeadMask, given: Any, layout: Layout | None
    ) -> EncoderOutput:
        if given is None:
            if input_ids is None:
                raise UserError("Pass input_ids or encoder_outputs.")
            return self.encoder(input_ids, mask, head_mask, layout)
        row_groups = getattr(given, "row_groups", None)
        if self.encoder.routes and row_groups is None:
            raise UserError("encoder_outputs must be what this model's encoder returned: it names the languages.")
        return EncoderOutput(last_hidden_state=given[0], row_groups=row_groups)

    def _target_embedding(self) -> Routed:
        return self.encoder.embedding if self.decoder.embedding is None else self.decoder.embedding

    def _outputs(self, hidden: Tensor, layout: Layout) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each group's hidden states, with its output projection and bias."""
        for group, (output, states) in zip(layout.groups, self.decoder.output.slices(hidden, layout), strict=True):
            yield states, self._target_embedding().of(group).weight, output.bias

    def _summed_loss(
        self, hidden: Tensor, layout: Layout, logits: Tensor | None, labels: Tensor, smoothing: float
    ) -> Tensor:
        if logits is not None:
            logits = logits.flatten(0, 1).to(torch.promote_types(logits.dtype, torch.float32))
            return F.cross_entropy(logits, labels.flatten(), reduction="sum", label_smoothing=smoothing)
        parts = zip(self._outputs(hidden, layout), layout.pack(labels).split(list(layout.sizes)), strict=True)
        return torch.stack([summed_loss(*output, gold, smoothing) for output, gold in parts]).sum()

    def prepare_decoder_input_ids_from_labels(self, labels: Any) -> Tensor:
        shifted = F.pad(labels[:, :-1], (1, 0), value=self.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == IGNORE, self.config.pad_token_id)

    def generate(
        self, inputs: Tensor | None = None, *args: Any, tgt_lang: str | Sequence[str] | None = None, **kwargs: Any
    ) -> Any:
        """Transformers' `generate`, with the three head masks.

        Args:
            tgt_lang: The target language, or one for each row, for ids that do not start with a tag yet.
        """
        inputs = kwargs.pop("input_ids", inputs)
        if tgt_lang is not None and inputs is not None and self.config.language_tags:
            languages = [tgt_lang] * len(inputs) if isinstance(tgt_lang, str) else tgt_lang
            if len(languages) != len(inputs):
                raise UserError(f"tgt_lang names {len(languages)} languages for {len(inputs)} rows.")
            inputs = torch.cat([inputs.new_tensor([self.config.tag_ids(name) for name in languages]), inputs], dim=1)
            if kwargs.get("attention_mask") is not None:
                kwargs["attention_mask"] = F.pad(kwargs["attention_mask"], (1, 0), value=1)
        config = self.config
        decoder = config.decoder_layers, config.decoder_attention_heads
        shapes = (config.encoder_layers, config.encoder_attention_heads), decoder, decoder
        for name, shape in zip(HEAD_MASKS, shapes, strict=True):
            if kwargs.get(name) is not None:
                # generate would repeat a tensor along its first dimension, the layers, for the beams.
                rows = len(kwargs["encoder_outputs"][0] if inputs is None else inputs)
                kwargs[name] = layer_gates(name, kwargs[name], *shape, rows)
        return super().generate(inputs, *args, **kwargs)

    def _expand_inputs_for_generation(self, *args: Any, **kwargs: Any) -> Any:
        # The beams of a sentence share one source, which is neither repeated here nor reordered below.
        source = {name: kwargs.pop(name) for name in ("encoder_outputs", "attention_mask") if name in kwargs}
        kwargs["is_encoder_decoder"] = False  # or it would miss the encoder's output
        ids, repeated = super()._expand_inputs_for_generation(*args, **kwargs)  # type: ignore[misc]
        return ids, repeated | source

    def _reorder_cache(self, cache: EncoderDecoderCache, beam_idx: Any) -> EncoderDecoderCache:
        cache.self_attention_cache.reorder_cache(beam_idx)
        return cache

    def save_pretrained(self, save_directory: str | PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the model with its code, so that it also loads where hf_mlmt is not installed."""
        if kwargs.get("is_main_process", True):
            write_remote_code(self.config, save_directory)
        super().save_pretrained(save_directory, *args, **kwargs)


def _up_to_last(labels: Tensor) -> Tensor:
    """An ignored label before a counted one is still context for it."""
    return (labels != IGNORE).flip(1).cumsum(1).flip(1) > 0


def _target_groups(encoded: EncoderOutput, rows: int) -> Tensor | None:
    """Each source has one target row, or one for each of its beams."""
    each, left = divmod(rows, sources := len(encoded[0]))
    if left:
        raise UserError(f"There are {rows} target rows for {sources} source rows.")
    return None if encoded.row_groups is None else encoded.row_groups.repeat_interleave(each)
