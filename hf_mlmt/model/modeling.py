"""A Marian-style translation model with per-language modules and head masks."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import DynamicCache, EncoderDecoderCache
from transformers import initialization as init
from transformers.modeling_outputs import Seq2SeqLMOutput

from .base import IGNORE, TaggedModel, up_to_last
from .config import MlmtConfig
from .errors import UserError
from .layers import Writer
from .loss import summed_loss
from .packing import Layout, Packing, lay_out, rounded_up, upload
from .routed import Routed, join
from .stacks import Decoder, Encoder, EncoderOutput, HeadMask, OutputBias, layer_gates, row_groups, source_keys

OUTPUT_GAIN = 1.5  # of the last norm at the start, to make up for the small embedding
HEAD_MASKS = ("head_mask", "decoder_head_mask", "cross_attn_head_mask")


class MlmtForConditionalGeneration(TaggedModel):
    """Each row's first id is the tag of its target language, and picks the row's copy of what is not shared."""

    config_class = MlmtConfig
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

    def _output_biases(self) -> list[Tensor]:
        return [self.decoder.output.of(group).bias for group in range(len(self.decoder.output))]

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
            keep = up_to_last(labels) if loss_only and labels is not None else None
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
        groups, device = row_groups(self.config, input_ids), self.device
        source, target = (
            lay_out(keep.shape, rounded_up(keep, groups) if device.type == "cpu" else keep, groups).to(device)
            for keep in (attention_mask.bool(), up_to_last(labels))
        )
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
        groups = getattr(given, "row_groups", None)
        if groups is None and len(self.decoder.output) > 1:
            raise UserError("encoder_outputs must be what this model's encoder returned: it names the languages.")
        return EncoderOutput(last_hidden_state=given[0], row_groups=groups)

    def _target_embedding(self) -> Routed:
        known = self.encoder.embedding if self.decoder.embedding is None else self.decoder.embedding
        if not self.decoder.added_embeddings:
            return known
        own = dict(zip(self.config.added_languages(), self.decoder.added_embeddings, strict=True))
        groups = self.config.sharing_plan().groups
        owners: list[Any] = [own.get(languages[0], known) for languages in groups]
        return Routed(len(groups), (owner.of(group) for group, owner in enumerate(owners)).__next__)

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

    def generate(self, inputs: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        """Transformers' `generate`, with the three head masks and `tgt_lang`."""
        inputs = kwargs.pop("input_ids", inputs)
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


def _target_groups(encoded: EncoderOutput, rows: int) -> Tensor | None:
    """Each source has one target row, or one for each of its beams."""
    each, left = divmod(rows, sources := len(encoded[0]))
    if left:
        raise UserError(f"There are {rows} target rows for {sources} source rows.")
    return None if encoded.row_groups is None else encoded.row_groups.repeat_interleave(each)
