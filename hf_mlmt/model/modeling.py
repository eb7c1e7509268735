"""A translation model with per-language modules and head masks."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import EncoderDecoderCache
from transformers.modeling_outputs import Seq2SeqLMOutput

from .base import up_to_last
from .errors import UserError
from .generation import MlmtGenerationMixin
from .network.head_masks import HeadMask, gates_by_layer
from .network.loss import summed_loss
from .network.modules import OutputBias, PieceTable
from .network.routing import routes_of
from .network.stacks import EncoderOutput
from .sharing.fixed import FixedLayout, distinct_copies
from .sharing.packing import IGNORE, Layout, Packing, lay_out, rounded_up, upload
from .sharing.routed import join
from .transformer import TransformerBase

HEAD_MASKS = ("head_mask", "decoder_head_mask", "cross_attn_head_mask")


class _OutputSlice(NamedTuple):
    """The tokens that go through one copy of the output."""

    states: Tensor
    table: PieceTable
    bias: OutputBias
    size: int  # the number of subwords that these tokens' languages can write

    def logits(self) -> Tensor:
        return self.table(self.states, self.bias())[:, : self.size]


class MlmtForConditionalGeneration(TransformerBase, MlmtGenerationMixin):
    """A Transformer in which a row's languages pick the weights that are not shared. A batch may mix languages.

    Args:
        config: The architecture, the languages and what they share.
    """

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
            input_ids: Source ids, with the tag or prefix that names the target.
            attention_mask: 1 for the source's tokens, and 0 for its padding.
            labels: Target ids, with -100 as padding. The loss is their cross-entropy, summed over the tokens and
                divided by `num_items_in_batch` (by default, their number).
            head_mask: Multiplies the output of each encoder head: `[layers, heads]` or `[layers, batch, heads]`.
            decoder_head_mask: The same for the decoder's self-attention.
            cross_attn_head_mask: The same for cross-attention.
            loss_only: Skip the target's padding and return no logits. The same loss, in less time and memory.
            inputs_embeds: What `get_input_embeddings()` gives for the ids, before any scaling.
            language_ids: Each row's `config.language_id(source, target)`. Unless source languages own parts of
                the encoder, that is the target's position in `config.target_languages()`, and by default it is read
                from the tag, the prefix or the decoder's language token.
            packing: The layouts that `packed_inputs` has made.
            loss_options: `label_smoothing`, by default 0. As a named argument, `Trainer` would take it for labels.
                And `softmax_samples`, over which the softmax is estimated in training with `loss_only`.

        Returns:
            A `Seq2SeqLMOutput` with `loss` if there are labels, and with `logits` as `[batch, length, vocab_size]`.
            It and the other arguments are as in Transformers' encoder-decoder models.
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
            hidden = hidden * self.decoder.shape.d_model**-0.5

        logits = None
        if not loss_only:
            logits = [part.logits() for part in self._output_slices(hidden, layout)]
        if labels is not None:
            gold = layout.pack(labels)
            if logits is None and packing is not None and isinstance(layout, FixedLayout):
                loss = self._fixed_loss(hidden, layout, packing.output_sizes, gold, label_smoothing, samples)
            elif logits is None:
                loss = self._fused_loss(hidden, layout, gold, label_smoothing, samples)
            else:
                loss = _loss_of_logits(logits, gold, label_smoothing)
            tokens = (labels != IGNORE).sum() if num_items_in_batch is None else num_items_in_batch
            outputs["loss"] = loss / tokens
        if logits is not None:
            outputs["logits"] = layout.pad(join([self._with_every_subword(part) for part in logits]))
        output = Seq2SeqLMOutput(**outputs)
        return output.to_tuple() if return_dict is False else output

    def packed_inputs(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor, language_ids: Tensor
    ) -> dict[str, Any]:
        """Turn a batch on the host into arguments with which `forward` gives the loss without waiting for a GPU."""
        plan = self.config.sharing_plan()
        device = self.device

        def layout_of(keep: Tensor, routes: Tensor | None) -> Layout:
            if device.type == "cpu":
                keep = rounded_up(keep, routes if plan.copies_matrices else None)
            return lay_out(keep.shape, keep, routes).to(device)

        routes = routes_of(plan, language_ids)
        source = layout_of(attention_mask.bool(), routes)
        target = layout_of(up_to_last(labels), self.decoder.groups_on(routes))
        return {
            "input_ids": upload(input_ids, device),
            "attention_mask": upload(attention_mask, device),
            "labels": upload(labels, device),
            "loss_only": True,
            "packing": Packing(source, target),
        }

    def output_biases(self) -> list[Tensor]:
        """List each copy of the output bias, if the model has one."""
        return [module.bias for module in self.decoder.output if module.bias is not None]  # type: ignore[misc]

    def output_size(self, group: int) -> int:
        """Return the number of subwords that a group of targets can write."""
        config = self.config
        if not config.output_sizes:
            return config.vocab_size
        return config.sharing_plan().output_sizes.get(group, config.vocab_size)

    def _output_slices(self, hidden: Tensor, layout: Layout) -> Iterator[_OutputSlice]:
        projection = self.output_projection()
        for bias, states, part in self.decoder.output.slices(hidden, layout):
            group = part.routes[0]
            yield _OutputSlice(states, projection.of(group), bias, self.output_size(group))

    def _with_every_subword(self, logits: Tensor) -> Tensor:
        missing = self.config.vocab_size - logits.shape[1]
        return F.pad(logits, (0, missing), value=torch.finfo(logits.dtype).min) if missing else logits

    def _fused_loss(self, hidden: Tensor, layout: Layout, gold: Tensor, smoothing: float, samples: int) -> Tensor:
        """Return the summed loss without making the logits."""
        samples = samples if self.training else 0
        losses = []
        start = 0
        # Slices that differ only in their bias go together, or each would make a gradient of the whole table.
        for (table, size), run in groupby(self._output_slices(hidden, layout), lambda part: (part.table, part.size)):
            parts = list(run)
            states = join([part.states for part in parts])
            weight = table.weight if len(table.weight) == size else table.weight[:size]
            biases: list[Tensor] = [part.bias.bias for part in parts if part.bias.bias is not None]
            bias = torch.stack(biases)[:, :size] if biases else None
            sizes = [len(part.states) for part in parts]
            end = start + len(states)
            new_subwords = (table.new_vectors, table.new_ids.start)
            losses.append(summed_loss(states, weight, bias, gold[start:end], smoothing, sizes, samples, *new_subwords))
            start = end
        return torch.stack(losses).sum()

    def _fixed_loss(
        self, hidden: Tensor, layout: FixedLayout, sizes: tuple[int, ...], gold: Tensor, smoothing: float, samples: int
    ) -> Tensor:
        """Return the summed loss in fixed shapes. Every token goes through each table, and counts only in its own."""
        samples = samples if self.training else 0
        tables, numbers = distinct_copies(self._tables_of(layout.routes, is_output=True))
        outputs = list(zip(numbers, sizes, strict=True))  # for each route
        groups = layout.routes if len(self.decoder.output) > 1 else (0,)
        biases: list[Any] = [self.decoder.output.of(group).bias for group in groups]
        losses = []
        for number, size in sorted(set(outputs)):
            is_counted = layout.for_each_token([output == (number, size) for output in outputs], gold.device)
            labels = gold.where(is_counted, IGNORE)
            table = tables[number]
            bias = None if biases[0] is None else torch.stack(biases)[:, :size]
            options = (smoothing, layout.token_routes, samples, table.new_vectors, table.new_ids.start)
            losses.append(summed_loss(hidden, table.weight[:size], bias, labels, *options))
        return torch.stack(losses).sum()

    def generate(self, inputs: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        """Run Transformers' `generate`.

        Args:
            inputs: The source ids, as `[batch, length]`.
            kwargs: Those of Transformers' `generate`, the three head masks and `language_ids` as in `forward`, and
                `tgt_lang` and `src_lang`. Each of the last two is one language, or a list with one for each row.

        Returns:
            What Transformers' `generate` returns, by default the target ids.
        """
        inputs = kwargs.pop("input_ids", inputs)
        stacks = (self.encoder, self.decoder, self.decoder)
        for name, stack in zip(HEAD_MASKS, stacks, strict=True):
            if kwargs.get(name) is not None:
                # `generate` would repeat a tensor along its first dimension, the layers, for the beams.
                kwargs[name] = gates_by_layer(name, kwargs[name], stack.shape, self._rows(inputs, kwargs))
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


def _loss_of_logits(logits: list[Tensor], gold: Tensor, smoothing: float) -> Tensor:
    """Return the summed cross-entropy of consecutive slices of tokens, which may differ in their vocabulary."""
    losses = []
    for scores, labels in zip(logits, gold.split([len(part) for part in logits]), strict=True):
        exact = scores.to(torch.promote_types(scores.dtype, torch.float32))
        losses.append(F.cross_entropy(exact, labels, reduction="sum", label_smoothing=smoothing))
    return torch.stack(losses).sum()
