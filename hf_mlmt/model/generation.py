"""`generate` with languages named by their codes, in whichever way the model takes them."""

from collections.abc import Sequence
from typing import Any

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
            tgt_lang: The target language, for ids that the tokenizer has made of the sentences alone.
            src_lang: The source language, if the model's prefixes name several. A tokenizer with a `src_lang` of its
                own has put that into the ids.
        """
        inputs, config = kwargs.pop("input_ids", inputs), self.config
        rows = self._rows(inputs, kwargs)
        if tgt_lang is not None:
            targets = [config.resolve_target(name) for name in _for_each_row("tgt_lang", tgt_lang, rows)]
            if config.names_target_in_decoder:
                kwargs["language_ids"] = torch.tensor([config.target_languages().index(str(one)) for one in targets])
                if src_lang is not None:
                    raise UserError("With this model, name the source language in tokenizer.src_lang.")
            elif inputs is None:
                raise UserError("tgt_lang needs input_ids, to put the language before. Embed that with the sentence.")
            else:
                pairs = zip(_for_each_row("src_lang", src_lang, rows), targets, strict=True)
                inputs = self._with_marks(inputs, [config.marks(*pair).before_source for pair in pairs], kwargs)
        if config.names_target_in_decoder:
            self._tell_decoder(kwargs, rows)
        return super().generate(inputs, *args, **kwargs)

    def _rows(self, inputs: Tensor | None, kwargs: dict[str, Any]) -> int:
        given = kwargs.get("inputs_embeds") if inputs is None else inputs
        if given is None and kwargs.get("encoder_outputs") is None:
            raise UserError("Pass input_ids, inputs_embeds or encoder_outputs.")
        return len(kwargs["encoder_outputs"][0] if given is None else given)

    def _with_marks(self, inputs: Tensor, marks: list[Sequence[int]], kwargs: dict[str, Any]) -> Tensor:
        """Return the rows with their marks first. `kwargs` gets the attention mask for them."""
        mask = kwargs.get("attention_mask")
        mask = (inputs != self.config.pad_token_id).long() if mask is None else mask
        rows = [torch.cat([inputs.new_tensor(mark), row]) for mark, row in zip(marks, inputs, strict=True)]
        masks = [F.pad(row, (len(mark), 0), value=1) for mark, row in zip(marks, mask, strict=True)]
        kwargs["attention_mask"] = pad_sequence(masks, True, 0)
        return pad_sequence(rows, True, self.config.pad_token_id)

    def _tell_decoder(self, kwargs: dict[str, Any], rows: int) -> None:
        """Make `kwargs` name each row's target both to the decoder and, in `language_ids`, to the routing."""
        config, device = self.config, self.device  # type: ignore[attr-defined]
        setting = "forced_bos_token_id" if config.naming == "first_token" else "decoder_start_token_id"
        prompt = kwargs.get("decoder_input_ids")
        if kwargs.get("language_ids") is not None:
            kwargs["language_ids"] = kwargs["language_ids"].to(device)
            tags = [(config.language_tags or {})[name] for name in config.target_languages()]
            tokens = torch.tensor(tags, device=device)[kwargs["language_ids"]]
            if config.naming == "first_token":
                kwargs["logits_processor"] = LogitsProcessorList(
                    [*(kwargs.get("logits_processor") or ()), _FirstToken(tokens)]
                )
            elif prompt is None:
                kwargs[setting] = tokens.tolist()
        elif config.sharing_plan().routes and prompt is not None:
            kwargs["language_ids"] = targets_by_decoder(config, prompt)
        elif config.sharing_plan().routes:
            defaults = kwargs.get("generation_config") or self.generation_config
            token = kwargs.get(setting) or getattr(defaults, setting) or -1
            kwargs["language_ids"] = named_targets(config, torch.as_tensor(token, device=device).expand(rows)[:, None])


def _for_each_row(name: str, languages: Languages, rows: int) -> Sequence[str | None]:
    if languages is None or isinstance(languages, str):
        return [languages] * rows
    if len(languages) != rows:
        raise UserError(f"{name} names {len(languages)} languages for {rows} rows.")
    return languages
