"""A model with its tokenizer, whatever its family: text to ids, and text to text."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.families import DEFAULT_PREFIX, family_of, language_tokens, token_for
from hf_mlmt.evaluation.gates import Gates, gated, head_shapes
from hf_mlmt.model.decoding import check_length, decode
from hf_mlmt.model.loading import load_pretrained, model_type
from hf_mlmt.model.tokenizer_check import check_tokenizer
from hf_mlmt.model.translation import as_text, one_line
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.varieties import closest_in_model


class System:
    def __init__(self, model: Any, tokenizer: Any, prefix: str | None = None) -> None:
        self.family = family_of(model.config.model_type, type(model).__name__)
        self.is_ours = self.family.projections is None
        if self.is_ours and prefix is not None:
            raise UserError("A prefix is for other models: one of hf_mlmt's own is told its language by a tag.")
        if self.is_ours:
            check_tokenizer(model, tokenizer)
        self.model, self.prefix = model, prefix
        # Setting a language changes the tokenizer, and it may be the caller's.
        self.tokenizer = copy.deepcopy(tokenizer) if self.family.naming == "first token" else tokenizer

    @staticmethod
    def load(name: str, device: torch.device, prefix: str | None = None) -> "System":
        family_of(model_type(name), name)  # before any weights are fetched
        model, tokenizer = load_pretrained(name, dtype=torch.float32)
        return System(model.to(device), tokenizer, prefix)

    @cached_property
    def heads(self) -> dict[str, tuple[int, int]]:
        return head_shapes(self.model, self.family)

    def check(self, pairs: Sequence[Pair]) -> None:
        """Fail now on a language that the model lacks."""
        for pair in pairs:
            self.sources(pair, ["."])

    def sources(self, pair: Pair, texts: Sequence[str]) -> list[list[int]]:
        self._set_languages(pair)
        tag = self._tag(pair.tgt) if self.is_ours else []
        prefix = self._prefix(pair)
        texts = [prefix + (as_text(text) if self.is_ours else text) for text in texts]
        return [tag + ids for ids in self.tokenizer(texts, verbose=False)["input_ids"]]

    def targets(self, pair: Pair, texts: Sequence[str]) -> list[list[int]]:
        self._set_languages(pair)
        return self.tokenizer(text_target=list(texts), verbose=False)["input_ids"]

    def translate(self, pair: Pair, texts: Sequence[str], beams: int, gates: Gates | None = None) -> list[str]:
        sources = self.sources(pair, texts)
        for number, ids in enumerate(sources, 1):
            check_length(self.model, ids, f"Sentence {number} of {pair}")
        start = self._first_token(pair)
        with gated(self.model, self.family, gates) as masks:
            outputs = decode(self.model, sources, num_beams=beams, **masks, **start)
        # Not every tokenizer counts its language tokens as special.
        first = 2 if "forced_bos_token_id" in start else 1
        return [one_line(self.tokenizer.decode(found[0][first:], skip_special_tokens=True)) for found in outputs]

    @cached_property
    def _tokens(self) -> list[str]:
        return [] if self.is_ours else language_tokens(self.tokenizer)

    def _tag(self, language: str) -> list[int]:
        config = self.model.config
        return config.tag_ids(
            closest_in_model(language, config.target_languages() or config.offered_targets()) or language
        )

    def _prefix(self, pair: Pair) -> str:
        template = DEFAULT_PREFIX if self.prefix is None and self.family.naming == "prefix" else self.prefix
        if template is None:
            return f"{token_for(pair.tgt, self._tokens)} " if self.family.naming == "tag" and self._tokens else ""
        for name, value in [
            ("language", language_name(pair.tgt)),
            ("source", language_name(pair.src)),
            ("code", pair.tgt),
        ]:
            template = template.replace(f"{{{name}}}", value)
        if "{" in template:
            raise UserError(f"The prefix '{self.prefix}' may hold only {{language}}, {{source}} and {{code}}.")
        return template

    def _set_languages(self, pair: Pair) -> None:
        if self.family.naming == "first token":
            self.tokenizer.src_lang, self.tokenizer.tgt_lang = (token_for(name, self._tokens) for name in pair)

    def _first_token(self, pair: Pair) -> dict[str, Any]:
        if self.family.naming != "first token":
            return {}
        first, last = self.targets(pair, [""])[0]
        # The first mBART puts the language after </s>, and starts its decoder with it.
        return (
            {"decoder_start_token_id": last} if first == self.tokenizer.eos_token_id else {"forced_bos_token_id": first}
        )
