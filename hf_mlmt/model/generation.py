"""`generate` with languages named by their codes, in whichever way the model takes them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationMixin, LogitsProcessor, LogitsProcessorList

from .config import MlmtConfig
from .errors import UserError
from .network.routing import named_targets, targets_by_decoder

Languages = str | Sequence[str] | None  # one for the batch, or one for each row


class _FirstToken(LogitsProcessor):
    """Does for each row what `forced_bos_token_id` does for a batch."""

    def __init__(self, tokens: Tensor) -> None:
        self.tokens = tokens

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if input_ids.shape[1] > 1:
            return scores
        tokens = self.tokens.to(scores.device).repeat_interleave(len(scores) // len(self.tokens))
        return torch.full_like(scores, -torch.inf).scatter_(1, tokens[:, None], 0)


class MlmtGenerationMixin(GenerationMixin):
    config: MlmtConfig

    if TYPE_CHECKING:  # the model that this is mixed into has it

        @property
        def device(self) -> torch.device: ...

    def generate(
        self,
        inputs: Tensor | None = None,
        *args: Any,
        tgt_lang: Languages = None,
        src_lang: Languages = None,
        **kwargs: Any,
    ) -> Any:
        """Run Transformers' `generate`.

        Args:
            inputs: The source ids, as `[batch, length]`.
            tgt_lang: The target language, for ids that the tokenizer has made of the sentences alone.
            src_lang: The source language, if the model's prefixes name several or source languages own parts of its
                encoder. A tokenizer with a `src_lang` of its own must be set to it as well.

        Returns:
            What Transformers' `generate` returns, by default the target ids.
        """
        config = self.config
        inputs = kwargs.pop("input_ids", inputs)
        rows = self._rows(inputs, kwargs)
        sources = _for_each_row("src_lang", src_lang, rows)
        routes_by_source = config.sharing_plan().routes_by_source
        # Given language ids name the sources already, and given encoder outputs no longer depend on them.
        must_name_sources = routes_by_source and all(
            kwargs.get(name) is None for name in ("language_ids", "encoder_outputs")
        )

        if tgt_lang is not None:
            targets = [config.resolve_target(name) for name in _for_each_row("tgt_lang", tgt_lang, rows)]
            if config.names_target_in_decoder:
                if src_lang is not None and config.names_source and not routes_by_source:
                    raise UserError("With this model, name the source language in tokenizer.src_lang.")
                kwargs["language_ids"] = self._ids_of_targets(targets, kwargs.get("language_ids"))
            elif inputs is None:
                raise UserError("tgt_lang needs input_ids, to put the language before. Embed that with the sentence.")
            else:
                pairs = zip(sources, targets, strict=True)
                marks = [self._marks_before_source(source, target) for source, target in pairs]
                inputs = self._with_marks(inputs, marks, kwargs)
        elif config.naming == "target_token" and not _names_target(kwargs):
            kwargs["language_ids"] = self._ids_of_targets([config.resolve_target(None)] * rows, None)
        if config.names_target_in_decoder:
            self._tell_decoder(kwargs, rows)
        if must_name_sources:
            kwargs["language_ids"] = self._ids_of_pairs(sources, inputs, kwargs.get("language_ids"))
        return super().generate(inputs, *args, **kwargs)

    def _rows(self, inputs: Tensor | None, kwargs: dict[str, Any]) -> int:
        for given in (inputs, kwargs.get("inputs_embeds")):
            if given is not None:
                return len(given)
        if kwargs.get("encoder_outputs") is None:
            raise UserError("Pass input_ids, inputs_embeds or encoder_outputs.")
        return len(kwargs["encoder_outputs"][0])

    def _ids_of_targets(self, targets: list[str | None], given: Tensor | None) -> Tensor:
        """Return the language ids for these targets. They keep the sources that any given ids name."""
        known = self.config.target_languages()
        positions = torch.tensor([known.index(str(target)) for target in targets])
        return positions if given is None else positions + (given - given % len(known)).cpu()

    def _ids_of_pairs(self, sources: Sequence[str | None], inputs: Tensor | None, positions: Tensor | None) -> Tensor:
        """Return the language ids for these sources. The targets are at `positions`, or else are named in `inputs`."""
        config = self.config
        known = config.target_languages()
        if positions is None and len(known) > 1 and not config.names_target_in_decoder:
            if inputs is None:
                raise UserError("With inputs_embeds, name both languages of each row in language_ids.")
            positions = named_targets(config, inputs)
        targets: list[str | None] = [known[0] if known else None] * len(sources)
        if positions is not None:
            targets = [known[position] for position in positions.tolist()]
        pairs = list(zip(sources, targets, strict=True))
        ids = {
            (source, target): config.language_id(config.resolve_source(source, target), target)
            for source, target in dict.fromkeys(pairs)
        }
        return torch.tensor([ids[pair] for pair in pairs], device=self.device)

    def _marks_before_source(self, source: str | None, target: str | None) -> Sequence[int]:
        """A tag does not depend on the source, which may then be named in `language_ids` alone."""
        config = self.config
        return config.tag_of(target) if config.naming == "tag" else config.marks(source, target).before_source

    def _with_marks(self, inputs: Tensor, marks: list[Sequence[int]], kwargs: dict[str, Any]) -> Tensor:
        """Return the rows with their marks first. `kwargs` gets the attention mask for them."""
        mask = kwargs.get("attention_mask")
        if mask is None:
            mask = (inputs != self.config.pad_token_id).long()
        rows = [torch.cat([inputs.new_tensor(mark), row]) for mark, row in zip(marks, inputs, strict=True)]
        masks = [F.pad(row, (len(mark), 0), value=1) for mark, row in zip(marks, mask, strict=True)]
        kwargs["attention_mask"] = pad_sequence(masks, batch_first=True, padding_value=0)
        return pad_sequence(rows, batch_first=True, padding_value=self.config.pad_token_id)

    def _tell_decoder(self, kwargs: dict[str, Any], rows: int) -> None:
        """Make `kwargs` name each row's target both to the decoder and, in `language_ids`, to the routing."""
        config = self.config
        setting = "forced_bos_token_id" if config.forces_first_token else "decoder_start_token_id"
        prompt = kwargs.get("decoder_input_ids")
        if kwargs.get("language_ids") is not None:
            kwargs["language_ids"] = kwargs["language_ids"].to(self.device)
            tags = [(config.language_tags or {})[target] for target in config.target_languages()]
            tokens = torch.tensor(tags, device=self.device)[kwargs["language_ids"] % len(tags)]
            if config.forces_first_token:
                processors = kwargs.get("logits_processor") or ()
                kwargs["logits_processor"] = LogitsProcessorList([*processors, _FirstToken(tokens)])
            elif prompt is None:
                kwargs[setting] = tokens.tolist()
            return
        if not config.sharing_plan().routes_by_target:
            return
        if prompt is not None:
            kwargs["language_ids"] = targets_by_decoder(config, prompt)
        else:
            defaults = kwargs.get("generation_config") or self.generation_config
            token = kwargs.get(setting) or getattr(defaults, setting) or -1
            tokens = torch.as_tensor(token, device=self.device).expand(rows)
            kwargs["language_ids"] = named_targets(config, tokens[:, None])


def _names_target(options: dict[str, Any]) -> bool:
    """Return whether the options of `generate` tell the decoder its language in a way other than `tgt_lang`."""
    return any(options.get(name) is not None for name in ("language_ids", "decoder_input_ids", "forced_bos_token_id"))


def _for_each_row(name: str, languages: Languages, rows: int) -> Sequence[str | None]:
    if languages is None or isinstance(languages, str):
        return [languages] * rows
    if len(languages) != rows:
        raise UserError(f"{name} names {len(languages)} languages for {rows} rows.")
    return languages
