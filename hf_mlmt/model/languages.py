"""Which languages a model has, and the ids by which it is told them."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .errors import UserError, unknown

NAMINGS = ("tag", "prefix", "first_token", "start_token")
_REGION = re.compile(r"-([a-z]{2}|\d{3})$")


class Marks(NamedTuple):
    """The ids that name a pair, around the ids of its two sentences."""

    before_source: Sequence[int] = ()
    after_source: Sequence[int] = ()
    before_target: Sequence[int] = ()
    after_target: Sequence[int] = ()
    language_id: int = 0  # the target's position in `target_languages()`

    def source(self, ids: Sequence[int]) -> list[int]:
        """Return a source sentence as the encoder takes it."""
        return [*self.before_source, *ids, *self.after_source]

    def target(self, ids: Sequence[int]) -> list[int]:
        """Return a target sentence as labels."""
        return [*self.before_target, *ids, *self.after_target]


class LanguageSettings:
    """The methods of `MlmtConfig` that are about languages."""

    vocab_size: int
    naming: str
    language_tags: dict[str, int] | None
    before_tag: list[int] | None
    trained_pairs: list[str] | None
    prefixes: dict[str, list[int]] | None
    untagged_language: str | None
    untrained_targets: list[str] | None
    added_targets: list[str] | None
    source_languages: list[str] | None
    language_spellings: dict[str, str] | None

    @property
    def names_target_in_decoder(self) -> bool:
        """Whether the source says nothing of the target language, as in M2M-100, NLLB and mBART."""
        return self.naming in ("first_token", "start_token")

    def target_languages(self) -> list[str]:
        """List the targets that can be named. The order decides which copy each owns, and survives saving."""
        if self.naming == "prefix":
            return sorted({pair.partition(":")[2] for pair in self.prefixes or ()})
        tags = self.language_tags or {}
        untagged = [self.untagged_language] if tags and self.untagged_language else []
        return untagged + sorted(tags, key=tags.__getitem__)

    def offered_targets(self) -> list[str]:
        """List the languages that the model can be relied on to translate into."""
        named = [name for name in self.target_languages() if name not in (self.untrained_targets or ())]
        return named or list(filter(None, [self.untagged_language]))

    def added_languages(self) -> list[str]:
        """List the targets that have an embedding of their own."""
        return list(self.added_targets or ())

    def tags_outside_vocabulary(self) -> list[str]:
        """List the added targets whose tags are not pieces of the vocabulary, by their ids."""
        tags = self.language_tags or {}
        return [name for name in sorted(tags, key=tags.__getitem__) if tags[name] >= self.vocab_size]

    def resolve_target(self, spelling: str | None, must_be_trained: bool = True) -> str | None:
        """Return the model's code for a target. It may be left out if there is only one."""
        offered = self.offered_targets()
        if spelling is None:
            if len(offered) > 1:
                raise UserError(f"Name the target language with tgt_lang. The choices are: {', '.join(offered)}.")
            return next(iter(offered), None)
        if not (known := self.target_languages() or offered) and self.naming == "tag":
            return spelling  # the model does not say what it translates into
        if (language := self._find(spelling, known)) is None:
            raise unknown("target language", spelling, offered, "for this model")
        if must_be_trained and language in (self.untrained_targets or ()):
            raise UserError(
                f"This model was last trained without {language}, and no longer translates into it. Use the model that "
                f"it started from, or train it with that language too. It has: {', '.join(offered)}."
            )
        return language

    def resolve_source(self, spelling: str | None, target: str | None) -> str | None:
        """Return the model's code for a source. It may be left out unless the model needs it and has several."""
        trained = self.source_languages or []
        known = trained if self.naming == "tag" else self._nameable_sources(target)
        if spelling is None:
            likely = [name for name in known if name in trained] or known
            likely = [name for name in likely if self.was_trained_on(name, target)] or likely
            if len(likely) > 1 and self.naming != "tag":
                raise UserError(
                    f"Name the source language, with --from or src_lang. The choices are: {', '.join(known)}."
                )
            return next(iter(likely), None)
        if (language := self._find(spelling, known)) is None and known:
            raise unknown("source language", spelling, known, "for this model")
        return language or spelling

    def own_pair(self, source: str, target: str) -> str:
        """Return a pair as `trained_pairs` has it, in the model's own codes as far as it has the languages."""
        targets = self.target_languages() or self.offered_targets()
        return f"{self._find(source, self.source_languages or ()) or source}:{self._find(target, targets) or target}"

    def was_trained_on(self, source: str | None, target: str | None) -> bool:
        """Return whether the model has learned a direction. One that does not record its pairs may have any."""
        return not (self.trained_pairs and source and target) or self.own_pair(source, target) in self.trained_pairs

    def marks(self, source: str | None, target: str | None) -> Marks:
        """Return the ids that name a pair, whose languages may be written in any usual way."""
        target, targets = self.resolve_target(target, must_be_trained=False), self.target_languages()
        tags, position = self.language_tags or {}, targets.index(target) if target in targets else 0
        if self.naming == "tag":
            return Marks(self._tag_of(target), language_id=position)
        source = self.resolve_source(source, target)
        if self.naming == "prefix":
            if f"{source}:{target}" not in (self.prefixes or {}):
                raise UserError("This model names no pair of languages. Give it some with mlmt import --languages.")
            return Marks((self.prefixes or {})[f"{source}:{target}"], language_id=position)
        own, other = [tags[str(source)]], [tags[str(target)]]
        return (
            Marks(own, (), other, (), position) if self.naming == "first_token" else Marks((), own, (), other, position)
        )

    def target_marks(self) -> dict[tuple[int, ...], int]:
        """Map the ids that a source, or the decoder's input, begins with to the target's position."""
        positions = {language: position for position, language in enumerate(self.target_languages())}
        if self.naming == "prefix":
            return {tuple(ids): positions[pair.partition(":")[2]] for pair, ids in (self.prefixes or {}).items()}
        return {tuple(self._tag_of(language)): position for language, position in positions.items()}

    def _tag_of(self, language: str | None) -> list[int]:
        tags = self.language_tags or {}
        return [*(self.before_tag or ()), tags[language]] if language in tags else []

    def _nameable_sources(self, target: str | None) -> list[str]:
        if self.naming == "prefix":
            return sorted(pair.partition(":")[0] for pair in self.prefixes or () if pair.endswith(f":{target}"))
        return self.target_languages()

    def _find(self, spelling: str, known: Collection[str]) -> str | None:
        if spelling in known:
            return spelling
        text = spelling.strip().lower().replace("_", "-")
        # A region only matters if the model has it, but a Chinese one says which script is meant.
        for form in [text] if text.startswith("zh") else [text, _REGION.sub("", text)]:
            for code in (form, (self.language_spellings or {}).get(form)):
                if code in known and (form == text or not _REGION.search(str(code))):
                    return code
        return None
