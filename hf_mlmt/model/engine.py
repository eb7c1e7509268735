"""Translating text to text, around any search that turns source ids into target ids."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import islice
from typing import NamedTuple

from .checking.attempts import Attempt, Protection
from .checking.confidence import Calibration, with_confidences
from .checking.glossary import Glossary, Term
from .decoding.halving import SentenceDoesNotFit
from .decoding.hypotheses import Hypothesis, Source
from .decoding.lengths import check_length
from .errors import UserError
from .legs import Leg, Network
from .text.alignment import chained
from .text.capitals import in_capitals
from .text.coverage import Coverage
from .text.faults import Fault, TranslationWarning, warn_of_faults
from .text.placement import needs_alignment
from .text.restoring import restore, with_whole_stand_ins
from .text.segments import Segment, Translation, base_language

# This many segments of a stream are read, and sorted by length, together.
WINDOW = 2048
# A model that takes any source language could be told endlessly many.
REMEMBERED_PAIRS = 10_000


class _Untranslatable(Exception):
    """The attempt at `index` cannot be translated, for the reason in `error`."""

    def __init__(self, index: int, error: UserError) -> None:
        self.index = index
        self.error = error


class _Candidate(NamedTuple):
    """A translation that still has its stand-ins, and the passes through the model that led to it."""

    attempt: Attempt
    legs: tuple[Leg, ...]


@dataclass(frozen=True)
class Engine(Network):
    """Translates segments.

    Attributes:
        protects: Whether what must not be translated is kept from the model.
        window: The number of segments to read at once, if not `WINDOW`. With fewer, the first results come sooner.
        glossary: The terms that must be translated in a given way.
        calibration: With it, each translation gets a confidence.
        pivots: Whether a direction that the model has not learned goes through a third language, if there is one.
    """

    protects: bool = True
    window: int | None = None
    glossary: Glossary | None = None
    calibration: Calibration | None = None
    pivots: bool = True
    _pivot_by_pair: dict[tuple[str | None, str | None], str | None] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.glossary and not self.protects:
            raise UserError("A glossary's terms are put in as protected values are, so protection cannot be off.")

    def translate(self, segments: Iterable[Segment]) -> Iterator[list[Translation]]:
        """Yield each segment's translations, the best first, and warn of their faults. A blank stays blank.

        If a segment cannot be read or translated, the segments before it are yielded before the error is raised.
        """
        segments = iter(segments)
        size = self.window or WINDOW
        while True:
            window: list[Segment] = []
            failure = None
            try:
                window.extend(islice(segments, size))
            except ValueError as error:  # This is a UserError, or a file's UnicodeDecodeError.
                failure = error
            yield from self._translate_window(window)
            if failure:
                raise failure
            if len(window) < size:
                return

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self.tokenizer, self.config)

    @cached_property
    def _protection(self) -> Protection:
        return Protection(self._coverage, self.protects)

    def _translate_window(self, window: list[Segment]) -> Iterator[list[Translation]]:
        self._meet_pairs(window)
        first_attempts, rows = self._first_attempts(window)
        # A segment without words is never sent to the model, and so keeps this copy of itself.
        results = [[Translation(segment.text if segment.text.strip() else "")] for segment in window]

        waiting = [attempt for attempt in first_attempts if self._protection.has_words(attempt)]
        sources = self.with_marks(self._first_segments(waiting), [rows[attempt.number] for attempt in waiting])
        failure = None
        while waiting:
            try:
                translated, waiting = self._translate_once(waiting, sources)
            except _Untranslatable as refusal:
                # The window ends before a segment that is too long for the model or for the memory.
                failure = refusal.error
                del results[waiting[refusal.index].number :]
                del waiting[refusal.index :]
                del sources[refusal.index :]
                continue
            for number, translations in translated.items():
                results[number] = translations
            sources = self.sources(self._first_segments(waiting))

        faults = []
        for number, translations in enumerate(results):
            if self._protection.is_unreadable(first_attempts[number], rows[number]):
                results[number] = [self._as_unreadable(translation) for translation in translations]
            for fault in results[number][0].faults:
                faults.append((window[number].place, fault))
        warn_of_faults(faults)
        yield from results
        if failure:
            raise failure

    def _meet_pairs(self, window: list[Segment]) -> None:
        """Choose the pivot of each new pair, and say once if the model has not learned that pair."""
        config = self.config
        if len(self._pivot_by_pair) > REMEMBERED_PAIRS:
            self._pivot_by_pair.clear()
        for source, target in {(segment.source, segment.language) for segment in window} - self._pivot_by_pair.keys():
            pivot = config.pivot_for(source, target) if self.pivots else None
            self._pivot_by_pair[source, target] = pivot
            if config.was_trained_on(source, target):
                continue
            what = f"{source}:{target}, so its output may be no translation"
            if pivot:
                what = f"{source}:{target}, and translates it through {pivot}"
            elif config.has_text_encoder and source not in config.known_sources():
                what = f"{source}, and relies on what its encoder knows of it"
            # Two models may be translating, as in a comparison.
            warnings.warn(f"{config.shown_name} was never trained on {what}.", TranslationWarning, stacklevel=2)

    def _pivot_of(self, attempt: Attempt) -> str | None:
        return self._pivot_by_pair[attempt.original.source, attempt.original.language]

    def _first_segments(self, attempts: Sequence[Attempt]) -> list[Segment]:
        """Return what the model gets for the first leg of each attempt."""
        segments = []
        for attempt in attempts:
            pivot = self._pivot_of(attempt)
            segments.append(attempt.segment._replace(language=pivot) if pivot else attempt.segment)
        return segments

    def _first_attempts(self, window: list[Segment]) -> tuple[list[Attempt], list[list[int]]]:
        """Return the first attempt at each segment, and its ids. What the tokenizer would lose is masked too."""
        attempts = [self._protection.attempt(number, segment) for number, segment in enumerate(window)]
        rows = self.encode([attempt.masked.text for attempt in attempts])
        for number, attempt in enumerate(attempts):
            if self.protects and not self._coverage.has_read(attempt.masked.text, rows[number]):
                attempts[number] = self._protection.attempt(number, attempt.original, loses_text=True)
                [rows[number]] = self.encode([attempts[number].masked.text])
        return attempts, rows

    def _translate_once(
        self, attempts: list[Attempt], sources: list[Source]
    ) -> tuple[dict[int, list[Translation]], list[Attempt]]:
        """Return the finished translations by their segments' numbers, and the next attempts at the other segments."""
        finished = {}
        chosen = []
        next_attempts = []
        for attempt, candidates in zip(attempts, self._candidates(attempts, sources), strict=True):
            terms = self._terms_of(attempt)
            respecting, first_intact = self._choose(candidates, terms)
            if respecting:
                chosen += respecting
                continue
            if first_intact:
                lacking = [term for term in terms if not term.is_respected_in(first_intact.legs[-1].text)]
                next_attempt = self._protection.attempt_with_terms(attempt, lacking)
            else:
                next_attempt = self._protection.next_attempt(attempt)
            if self._protection.has_words(next_attempt):
                next_attempts.append(next_attempt)
            else:
                finished[attempt.number] = [Translation(self._with_all_terms(next_attempt))]
        for candidate, translation in zip(chosen, self._translations(chosen), strict=True):
            finished.setdefault(candidate.attempt.number, []).append(translation)
        return finished, next_attempts

    def _candidates(self, attempts: list[Attempt], sources: list[Source]) -> list[Iterator[_Candidate]]:
        """Search, and return each attempt's candidates, the best first. Each is decoded only when it is needed."""
        indices = range(len(attempts))
        found = zip(attempts, self._first_segments(attempts), self._search(attempts, sources, indices), strict=True)
        candidates = [self._after((), attempt, segment, hypotheses) for attempt, segment, hypotheses in found]

        first_legs = {}
        for index in indices:
            if self._pivot_of(attempts[index]):
                in_pivot = list(candidates[index])
                intact = filter(self._is_intact, in_pivot)
                first_legs[index] = next(intact, in_pivot[0]).legs[0]
        if not first_legs:
            return candidates
        segments = []
        for index, leg in first_legs.items():
            segments.append(attempts[index].segment._replace(text=leg.text, source=leg.segment.language))
        all_hypotheses = self._search(attempts, self.sources(segments), list(first_legs))
        for (index, leg), segment, hypotheses in zip(first_legs.items(), segments, all_hypotheses, strict=True):
            candidates[index] = self._after((leg,), attempts[index], segment, hypotheses)
        return candidates

    def _search(self, attempts: list[Attempt], sources: list[Source], indices: Sequence[int]) -> list[list[Hypothesis]]:
        """Search for the attempts at these indices, or raise `_Untranslatable` for one that is too long."""
        for index, source in zip(indices, sources, strict=True):
            try:
                check_length(self.config, source.ids, str(attempts[index].original.place))
            except UserError as error:
                raise _Untranslatable(index, error) from None
        try:
            return self.search(sources)
        except SentenceDoesNotFit as error:
            for index, source in zip(indices, sources, strict=True):
                if source.ids == error.ids:
                    place = str(attempts[index].original.place)
                    raise _Untranslatable(index, SentenceDoesNotFit(error.ids, place)) from None
            raise

    def _after(
        self, earlier: tuple[Leg, ...], attempt: Attempt, segment: Segment, hypotheses: list[Hypothesis]
    ) -> Iterator[_Candidate]:
        for hypothesis in hypotheses:
            text = with_whole_stand_ins(attempt.masked, self.text_of(hypothesis))
            yield _Candidate(attempt, (*earlier, Leg(segment, text, hypothesis, hypotheses)))

    def _is_intact(self, candidate: _Candidate) -> bool:
        attempt = candidate.attempt
        return self._protection.is_last(attempt) or attempt.masked.is_intact_in(candidate.legs[-1].text)

    def _choose(
        self, candidates: Iterator[_Candidate], terms: list[Term]
    ) -> tuple[list[_Candidate], _Candidate | None]:
        """Return the best distinct candidates that have all values and terms, and the best that has all values."""
        by_text: dict[str, _Candidate] = {}  # Different subwords may spell the same text.
        first_intact = None
        for candidate in filter(self._is_intact, candidates):
            first_intact = first_intact or candidate
            leg = candidate.legs[-1]
            if all(term.is_respected_in(leg.text) for term in terms):
                by_text.setdefault(leg.text, candidate)
            if len(by_text) == sum(not hypothesis.is_spare for hypothesis in leg.hypotheses):
                break
        return list(by_text.values()), first_intact

    def _terms_of(self, attempt: Attempt) -> list[Term]:
        return self.glossary.terms_in(attempt.original.parts or ()) if self.glossary else []

    def _with_all_terms(self, attempt: Attempt) -> str:
        """Return the text of an attempt that has nothing left for the model."""
        terms = self._terms_of(attempt)
        return (self._protection.attempt_with_terms(attempt, terms) if terms else attempt).original.text

    def _translations(self, candidates: list[_Candidate]) -> list[Translation]:
        """Put back what was taken out of each candidate's segment."""
        # All alignments are computed in one batch, and then used in the same order.
        to_align = [leg for attempt, legs in candidates if needs_alignment(attempt.masked) for leg in legs]
        alignments = iter(self.alignments(to_align))
        translations = []
        for attempt, legs in candidates:
            recase: Callable[[str], str] = str
            if attempt.was_in_capitals:
                recase = partial(in_capitals, language=base_language(attempt.original.language))
            alignment = reduce(chained, islice(alignments, len(legs))) if needs_alignment(attempt.masked) else None
            if attempt.masked.markup and legs[-1].text == attempt.masked.text:
                text = attempt.original.text  # Its words are the same, so the markup's places need no guessing.
            else:
                text = restore(attempt.masked_for(legs[-1].text), legs[-1].text, alignment, recase)
            faults = dict.fromkeys(fault for leg in legs for fault in self._faults(leg))
            translations.append(Translation(text, legs[-1].hypothesis.score, tuple(faults)))
        if self.calibration is None:
            return translations
        return with_confidences(translations, [legs for _, legs in candidates], self, self.calibration)

    def _faults(self, leg: Leg) -> Iterator[Fault]:
        if leg.hypothesis.was_stopped:
            yield Fault.STOPPED
        # Bytes that make no character are decoded as U+FFFD.
        has_broken_bytes = "\ufffd" in leg.text and "\ufffd" not in leg.segment.text
        if self.tokenizer.unk_token_id in leg.hypothesis.ids or has_broken_bytes:
            yield Fault.UNWRITABLE
        elif not leg.text:
            yield Fault.EMPTY

    def _as_unreadable(self, translation: Translation) -> Translation:
        translation = translation._replace(faults=(*translation.faults, Fault.UNREADABLE))
        return translation._replace(confidence=0.0, is_doubtful=True) if self.calibration else translation
