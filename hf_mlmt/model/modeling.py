"""A translation model with per-language modules and head masks."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import EncoderDecoderCache
from transformers.modeling_outputs import Seq2SeqLMOutput

from .base import up_to_last
from .errors import UserError
from .generation import MlmtGenerationMixin
from .network.loss import summed_loss
from .network.modules import OutputBias, PieceTable
from .network.routing import groups_of
from .network.stacks import EncoderOutput, HeadMask, gates_by_layer
from .sharing.packing import IGNORE, Layout, Packing, lay_out, rounded_up, upload
from .sharing.routed import join
from .transformer import TransformerBase

HEAD_MASKS = ("head_mask", "decoder_head_mask", "cross_attn_head_mask")


class MlmtForConditionalGeneration(TransformerBase, MlmtGenerationMixin):
    """A row's target language picks its copy of what is not shared. A batch may mix languages."""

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
        loss_only: bool = False,
        inputs_embeds: Tensor | None = None,
        decoder_inputs_embeds: Tensor | None = None,
        language_ids: Tensor | None = None,
        packing: Packing | None = None,
        return_dict: bool | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        **loss_options: float,
    ) -> Seq2SeqLMOutput | tuple[Tensor, ...]:
        """Run the model on padded `[batch, length]` tensors.

        Args:
            labels: Target ids, with -100 as padding. The loss is their cross-entropy, summed over the tokens and
                divided by `num_items_in_batch` (by default, their number).
            head_mask: Multiplies the output of each encoder head: `[layers, heads]` or `[layers, batch, heads]`.
            decoder_head_mask: The same for the decoder's self-attention.
            cross_attn_head_mask: The same for cross-attention.
            loss_only: Skip the target's padding and return no logits. The same loss, in less time and memory.
            inputs_embeds: What `get_input_embeddings()` gives for the ids, before any scaling.
            language_ids: Each row's position in `config.target_languages()`. By default it is read from the tag,
                the prefix or the decoder's language token.
            packing: The layouts that `packed_inputs` has planned.
            loss_options: `label_smoothing`, by default 0. As a named argument, `Trainer` would take it for labels.
                And `softmax_samples`, over which the softmax is estimated in training with `loss_only`.
        """
        label_smoothing = loss_options.pop("label_smoothing", 0.0)
        samples = int(loss_options.pop("softmax_samples", 0))
        if loss_options:
            raise TypeError(f"forward() got an unexpected keyword argument '{next(iter(loss_options))}'")
        if loss_only and labels is None:
            raise UserError("loss_only needs labels.")
        if labels is not None and decoder_input_ids is None and decoder_inputs_embeds is None:
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        hidden, layout, outputs = self._decoded(
            input_ids,
            attention_mask,
            decoder_input_ids,
            decoder_attention_mask,
            head_mask=head_mask,
            decoder_head_mask=decoder_head_mask,
            cross_attn_head_mask=cross_attn_head_mask,
            encoder_outputs=encoder_outputs,
            cache=cache,
            use_cache=use_cache and labels is None,
            inputs_embeds=inputs_embeds,
            decoder_inputs_embeds=decoder_inputs_embeds,
            language_ids=language_ids,
            output_attentions=output_attentions,
            output_hidden_states=output_hidden_states,
            packing=packing,
            only_up_to=labels if loss_only else None,
        )
        if self.config.scale_output:
            hidden = hidden * self.config.d_model**-0.5
        parts = (
            None
            if loss_only
            else [table(x, bias())[:, :size] for x, table, bias, size in self._by_group(hidden, layout)]
        )
        if labels is not None:
            tokens = (labels != IGNORE).sum() if num_items_in_batch is None else num_items_in_batch
            outputs["loss"] = self._summed_loss(hidden, layout, parts, labels, label_smoothing, samples) / tokens
        if parts is not None:
            outputs["logits"] = layout.pad(join([self._with_every_piece(logits) for logits in parts]))
        return Seq2SeqLMOutput(**outputs).to_tuple() if return_dict is False else Seq2SeqLMOutput(**outputs)

    def packed_inputs(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor, language_ids: Tensor
    ) -> dict[str, Any]:
        """Turn a batch on the host into arguments with which `forward` gives the loss without waiting for a GPU."""
        groups, device = groups_of(self.config, language_ids), self.device
        rounded = groups if self.config.sharing_plan().copies_matrices else None
        source, target = (
            lay_out(keep.shape, rounded_up(keep, rounded) if device.type == "cpu" else keep, groups).to(device)
            for keep in (attention_mask.bool(), up_to_last(labels))
        )
        batch = {"input_ids": input_ids, "attention_mask": attention_mask, "labels": labels}
        inputs = {name: upload(tensor, device) for name, tensor in batch.items()}
        return {**inputs, "loss_only": True, "packing": Packing(source, target)}

    def output_biases(self) -> list[Tensor]:
        """List each group's output bias, if the model has any."""
        return [module.bias for module in self.decoder.output if module.bias is not None]  # type: ignore[misc]

    def output_size(self, group: int) -> int:
        """Return the number of pieces that a group can write."""
        config = self.config
        if not config.output_sizes:
            return config.vocab_size
        return config.output_sizes.get(config.sharing_plan().groups[group][0], config.vocab_size)

    def _by_group(self, hidden: Tensor, layout: Layout) -> Iterator[tuple[Tensor, PieceTable, OutputBias, int]]:
        """Yield the hidden states of each copy of the output, with its projection, bias and number of pieces."""
        projection = self.output_projection()
        for bias, states, part in self.decoder.output.slices(hidden, layout):
            yield states, projection.of(part.groups[0]), bias, self.output_size(part.groups[0])

    def _with_every_piece(self, logits: Tensor) -> Tensor:
        missing = self.config.vocab_size - logits.shape[1]
        return F.pad(logits, (0, missing), value=torch.finfo(logits.dtype).min) if missing else logits

    def _summed_loss(
        self,
        hidden: Tensor,
        layout: Layout,
        logits: list[Tensor] | None,
        labels: Tensor,
        smoothing: float,
        samples: int,
    ) -> Tensor:
        golds, losses = layout.pack(labels), []
        if logits is not None:
            for scores, gold in zip(logits, golds.split([len(part) for part in logits]), strict=True):
                exact = scores.to(torch.promote_types(scores.dtype, torch.float32))
                losses.append(F.cross_entropy(exact, gold, reduction="sum", label_smoothing=smoothing))
            return torch.stack(losses).sum()
        # Groups that differ only in their bias go together, or each would make a gradient of the whole table.
        for (table, size), run in groupby(self._by_group(hidden, layout), lambda one: (one[1], one[3])):
            states, biases = zip(*((x, output.bias) for x, _, output, _ in run), strict=True)
            sizes, weight = list(map(len, states)), table.weight if len(table.weight) == size else table.weight[:size]
            stacked = None if biases[0] is None else torch.stack(biases)[:, :size]
            gold, golds = golds[: sum(sizes)], golds[sum(sizes) :]
            losses.append(
                summed_loss(join(list(states)), weight, stacked, gold, smoothing, sizes, samples * self.training)
            )
        return torch.stack(losses).sum()

    def generate(self, inputs: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        """Run Transformers' `generate`, which here also takes the three head masks, `tgt_lang` and `src_lang`."""
        inputs, config = kwargs.pop("input_ids", inputs), self.config
        decoder = config.decoder_layers, config.decoder_attention_heads
        shapes = (config.encoder_layers, config.encoder_attention_heads), decoder, decoder
        for name, shape in zip(HEAD_MASKS, shapes, strict=True):
            if kwargs.get(name) is not None:
                # generate would repeat a tensor along its first dimension, the layers, for the beams.
                kwargs[name] = gates_by_layer(name, kwargs[name], *shape, self._rows(inputs, kwargs))
        return super().generate(inputs, *args, **kwargs)

    def _expand_inputs_for_generation(self, *args: Any, **kwargs: Any) -> Any:
        # The beams of a sentence share one source, which is neither repeated here nor reordered below.
        names = ("encoder_outputs", "attention_mask", "language_ids")
        source = {name: kwargs.pop(name) for name in names if name in kwargs}
        kwargs["is_encoder_decoder"] = False  # or it would miss the encoder's output
        ids, repeated = super()._expand_inputs_for_generation(*args, **kwargs)  # type: ignore[misc]
        return ids, repeated | source

    def _reorder_cache(self, cache: EncoderDecoderCache, beam_idx: torch.LongTensor) -> EncoderDecoderCache:
        cache.self_attention_cache.reorder_cache(beam_idx)
        return cache
