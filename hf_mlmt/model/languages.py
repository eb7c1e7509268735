"""Which languages a model has, and the ids by which it is told them."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from .errors import UserError, unknown
from .sharing.expansion import Sharing, expand, sorted_plan
from .sharing.plan import SharingPlan
from .sharing.strategies import strategy_for

NAMINGS = ("tag", "prefix", "first_token", "start_token", "target_token")
_REGION = re.compile(r"-([a-z]{2}|\d{3})$")


class Marks(NamedTuple):
    """The ids that name a pair, around the ids of its two sentences."""

    before_source: Sequence[int] = ()
    after_source: Sequence[int] = ()
    before_target: Sequence[int] = ()
    after_target: Sequence[int] = ()
    language_id: int = 0  # see `MlmtConfig.language_id`

    def source(self, ids: Sequence[int]) -> list[int]:
        """Return a source sentence as the encoder takes it."""
        return [*self.before_source, *ids, *self.after_source]

    def target(self, ids: Sequence[int]) -> list[int]:
        """Return a target sentence as labels."""
        return [*self.before_target, *ids, *self.after_target]


class LanguageSettings:
    """The fields and the methods of `MlmtConfig` that the path of text needs. An export has them too."""

    naming: str
    encoder_family: str | None
    language_tags: dict[str, int] | None
    before_tag: list[int] | None
    trained_pairs: list[str] | None
    prefixes: dict[str, list[int]] | None
    untagged_language: str | None
    untrained_targets: list[str] | None
    added_targets: list[str] | None
    source_languages: list[str] | None
    language_spellings: dict[str, str] | None
    plain_punctuation: bool | None
    length_ratio: float | None
    output_sizes: dict[str, int] | None
    sharing: str | list[str]
    language_groups: list[list[str]] | None
    plan: dict[str, dict[str, int | str]] | None
    encoder_layers: int
    decoder_layers: int
    encoder_stack: dict[str, Any] | None
    decoder_stack: dict[str, Any] | None
    scale_attention: bool
    vocab_size: int
    max_position_embeddings: int
    eos_token_id: int
    decoder_start_token_id: int
    _name_or_path: str

    def sharing_plan(self) -> SharingPlan:
        """Return which weights each language uses, by the strategy, the plan and the added languages together."""
        targets = tuple(self.target_languages())
        sharing = Sharing(
            targets=targets,
            strategy=strategy_for(self.sharing, targets, self.language_groups),
            plan=sorted_plan(self.plan),
            encoder_layers=self.encoder_layers,
            decoder_layers=self.decoder_layers,
            added_targets=tuple(self.added_targets or ()),
            output_sizes=tuple((self.output_sizes or {}).items()),
        )
        return expand(sharing)

    @property
    def source_vocab_size(self) -> int:
        """The size of the encoder's vocabulary, without the tags of added languages."""
        return (self.encoder_stack or {}).get("vocab_size", self.vocab_size)

    @property
    def shown_name(self) -> str:
        """What messages call the model."""
        return self._name_or_path or "This model"

    @property
    def has_text_encoder(self) -> bool:
        """Whether the encoder is a pretrained text encoder, with a tokenizer of its own."""
        return self.encoder_family is not None

    @property
    def names_target_in_decoder(self) -> bool:
        """Whether the source says nothing of the target language, as in M2M-100, NLLB and mBART."""
        return self.forces_first_token or self.naming == "start_token"

    @property
    def forces_first_token(self) -> bool:
        """Whether a target begins with its language's token, which the search must write first."""
        return self.naming in ("first_token", "target_token")

    @property
    def names_source(self) -> bool:
        """Whether the model's input also says which language the source is in."""
        return self.naming not in ("tag", "target_token")

    def target_languages(self) -> list[str]:
        """List the targets that can be named. The order decides which copy each owns, and survives saving."""
        if self.naming == "prefix":
            return sorted({pair.partition(":")[2] for pair in self.prefixes or ()})
        tags = self.language_tags or {}
        untagged = [self.untagged_language] if tags and self.untagged_language else []
        return untagged + sorted(tags, key=tags.__getitem__)

    def offered_targets(self) -> list[str]:
        """List the languages that the model can be relied on to translate into."""
        trained = [target for target in self.target_languages() if target not in (self.untrained_targets or ())]
        if not trained and self.untagged_language:
            return [self.untagged_language]
        return trained

    def known_sources(self) -> list[str]:
        """List the sources that can be named. A model that lists none takes any."""
        if self.naming == "prefix":
            return sorted({pair.partition(":")[0] for pair in self.prefixes or ()})
        if self.names_source:
            return self.target_languages()
        return list(self.source_languages or ())

    def added_languages(self) -> list[str]:
        """List the targets that have an embedding of their own."""
        return list(self.added_targets or ())

    def tags_outside_vocabulary(self) -> list[str]:
        """List the added targets whose tags are not subwords of the vocabulary, in the order of their ids."""
        tags = {} if self.names_target_in_decoder else self.language_tags or {}
        size = self.source_vocab_size
        return [target for target in sorted(tags, key=tags.__getitem__) if tags[target] >= size]

    def resolve_target(self, spelling: str | None, must_be_trained: bool = True) -> str | None:
        """Return the model's code for a target. It may be left out if there is only one."""
        offered = self.offered_targets()
        if spelling is None:
            if len(offered) > 1:
                raise UserError(f"Name the target language with tgt_lang. The choices are: {', '.join(offered)}.")
            return next(iter(offered), None)
        known = self.target_languages() or offered
        if not known and self.naming == "tag":
            return spelling  # the model does not say what it translates into
        target = self._find(spelling, known)
        if target is None:
            raise unknown("target language", spelling, offered, "for this model")
        if must_be_trained and target in (self.untrained_targets or ()):
            raise UserError(
                f"This model was last trained without {target}, and no longer translates into it. Use the model that "
                f"it started from, or train it with that language too. It has: {', '.join(offered)}."
            )
        return target

    def resolve_source(self, spelling: str | None, target: str | None) -> str | None:
        """Return the model's code for a source. It may be left out unless the model needs it and has several."""
        known = self._sources_into(target)
        if spelling is None:
            return self._implied_source(known, target)
        source = self._find(spelling, known)
        if source is None and self.pivot_for(spelling, target):
            return self._find(spelling, self.known_sources())
        if source is None and known and not self.has_text_encoder:  # A text encoder has read many more languages.
            raise unknown("source language", spelling, known, "for this model")
        return source or spelling

    def own_pair(self, source: str, target: str) -> str:
        """Return a pair as `trained_pairs` has it, in the model's own codes as far as it has the languages."""
        own_source = self._find(source, self.source_languages or ()) or source
        return f"{own_source}:{self.own_target(target)}"

    def own_target(self, target: str) -> str:
        """Return the model's code for a target if it has that language, and else the code as it is."""
        return self._find(target, self.target_languages() or self.offered_targets()) or target

    def was_trained_on(self, source: str | None, target: str | None) -> bool:
        """Return whether the model has learned a direction. One that does not record its pairs may have any."""
        if not (self.trained_pairs and source and target):
            return True
        return self.own_pair(source, target) in self.trained_pairs

    def pivot_for(self, source: str | None, target: str | None) -> str | None:
        """Return a third language that a direction can go through, if the model has learned only those two steps."""
        if self.was_trained_on(source, target):
            return None
        own_source, _, own_target = self.own_pair(str(source), str(target)).partition(":")
        trained = self.trained_pairs or []
        pivots = [
            language
            for language in self.offered_targets()
            if f"{own_source}:{language}" in trained and f"{language}:{own_target}" in trained
        ]
        if own_source == own_target:
            return None
        # The language with the most pairs has had the most text.
        return max(pivots, key=lambda pivot: sum(pivot in pair.split(":") for pair in trained), default=None)

    def language_id(self, source: str | None, target: str | None) -> int:
        """Return the entry of `language_ids` for a row of this pair.

        Args:
            source: The source language. It matters only if some source languages own parts of the encoder.
            target: The target language. Either may be None if the model has only one.

        Returns:
            The target's position in `target_languages()`. A source that owns something adds a multiple of the
            number of targets.
        """
        return self.marks(source, target).language_id

    def marks(self, source: str | None, target: str | None, in_training: bool = False) -> Marks:
        """Return the ids that name a pair, whose languages may be written in any usual way.

        Args:
            in_training: A model with tags gains the sources that it is trained on. So in training `pt-br` is a
                source of its own, and is not read as the `pt` that the model may have.
        """
        target = self.resolve_target(target, must_be_trained=False)
        plan = self.sharing_plan()
        if self.names_source:
            source = self.resolve_source(source, target)
        elif plan.routes_by_source and source is None:
            source = self.resolve_source(None, target)
        elif plan.routes_by_source and source and not in_training:
            source = self._find(source, [*self.known_sources(), *plan.named_sources])
        position = plan.targets.index(target) if target in plan.targets else 0
        language_id = position + plan.source_offset(source)

        if self.naming == "tag":
            return Marks(before_source=self.tag_of(target), language_id=language_id)
        if self.naming == "prefix":
            prefix = (self.prefixes or {}).get(f"{source}:{target}")
            if prefix is None and self.prefixes:
                raise unknown("pair", f"{source}:{target}", self.prefixes, "for this model")
            if prefix is None:
                raise UserError("This model names no pair of languages. Give it some with mlmt import --languages.")
            return Marks(before_source=prefix, language_id=language_id)
        tags = self.language_tags or {}
        target_token = [tags[str(target)]]
        if self.naming == "target_token":
            return Marks(before_target=target_token, language_id=language_id)
        source_token = [tags[str(source)]]
        if self.naming == "first_token":
            return Marks(before_source=source_token, before_target=target_token, language_id=language_id)
        return Marks(after_source=source_token, after_target=target_token, language_id=language_id)

    def target_marks(self) -> dict[tuple[int, ...], int]:
        """Map the ids that a source, or the decoder's input, begins with to the target's position."""
        positions = {target: position for position, target in enumerate(self.target_languages())}
        if self.naming == "prefix":
            return {tuple(ids): positions[pair.partition(":")[2]] for pair, ids in (self.prefixes or {}).items()}
        return {tuple(self.tag_of(target)): position for target, position in positions.items()}

    def tag_of(self, target: str | None) -> list[int]:
        """Return the ids of a target's tag, which are none if it has no tag."""
        tags = self.language_tags or {}
        return [*(self.before_tag or ()), tags[target]] if target in tags else []

    def _sources_into(self, target: str | None) -> list[str]:
        if self.naming == "prefix":
            return sorted(pair.partition(":")[0] for pair in self.prefixes or () if pair.endswith(f":{target}"))
        return self.known_sources()

    def _implied_source(self, known: list[str], target: str | None) -> str | None:
        """Return the source that is meant where none is named, or refuse to guess if that would change the output."""
        likely = [source for source in known if source in (self.source_languages or ())] or known
        likely = [source for source in likely if self.was_trained_on(source, target)] or likely
        if len(likely) == 1:
            return likely[0]
        if not self.names_source:
            plan = self.sharing_plan()
            is_ambiguous = plan.routes_by_source and len({plan.source_group_of(source) for source in likely}) != 1
            known = known or list(plan.named_sources)
        else:
            is_ambiguous = bool(likely)
        if is_ambiguous:
            raise UserError(f"Name the source language, with --from or src_lang. The choices are: {', '.join(known)}.")
        return next(iter(likely), None)

    def _find(self, spelling: str, known: Collection[str]) -> str | None:
        """Return the known code that a spelling stands for, if there is one."""
        if spelling in known:
            return spelling
        spellings = self.language_spellings or {}
        text = spelling.strip().lower().replace("_", "-")
        for code in (text, spellings.get(text)):
            if code in known:
                return code
        # A region only matters if the model has it, but a Chinese one says which script is meant.
        if text.startswith("zh"):
            return None
        without_region = _REGION.sub("", text)
        for code in (without_region, spellings.get(without_region)):
            if code in known and not _REGION.search(str(code)):
                return code
        return None
