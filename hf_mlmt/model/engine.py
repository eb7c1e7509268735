"""Text to text, around whatever turns source ids into target ids."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import regex
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from .config import MlmtConfig
from .decoding.batches import Source, check_length, cross_attention
from .decoding.search import Hypothesis
from .errors import UserError
from .text.alignment import word_pieces
from .text.capitals import in_capitals, in_usual_case, is_in_capitals
from .text.cleaning import clean
from .text.coverage import Coverage
from .text.faults import Fault, TranslationWarning, warn_of_faults
from .text.ids import decode_texts, encode_texts
from .text.masking import Masked, masked
from .text.parts import Kind, Part, parse
from .text.placement import by_position, needs_alignment
from .text.restoring import restored, with_whole_stand_ins
from .text.segments import Segment, Translation, base_language
from .text.values import ProtectionLevel

WINDOW = 2048  # inputs of a stream that are sorted by length together
LONGEST_NAME = 12  # letters that a tokenizer cannot read; any more are a text in another script
Attend = Callable[[list[Source], list[list[int]]], list[Tensor]]  # gives each label's attention to its source

_WORD_LETTER = regex.compile(r"(?<!\w)(?![A-Za-z_]++[0-9]\w*+)\w*?\p{L}")  # which a code such as A17 has not


class _Input(NamedTuple):
    """One attempt at a segment."""

    number: int  # in its window
    original: Segment  # with its parts
    level: ProtectionLevel
    masked: Masked
    was_in_capitals: bool
    loses_text: bool  # whether the tokenizer cannot carry all of the original

    @property
    def segment(self) -> Segment:
        """The segment with the text that the model sees."""
        return Segment(self.masked.text, self.original.language, self.original.place, self.original.source)


@dataclass(frozen=True)
class Engine:
    config: MlmtConfig
    tokenizer: PreTrainedTokenizerBase
    search: Callable[[list[Source]], list[list[Hypothesis]]]
    attend: Attend | None
    protects: bool = True  # whether what must not be translated is kept from the model
    window: int | None = None  # a smaller one than `WINDOW` gives its first results sooner
    _pairs_seen: set[tuple[str | None, str | None]] = field(default_factory=set, init=False)

    def translate(self, segments: Iterable[Segment]) -> Iterator[list[Translation]]:
        """Yield each segment's translations, the best first, and warn of their faults. A blank stays blank.

        If a segment cannot be read or translated, those before it are still given.
        """
        segments = iter(segments)
        size = self.window or WINDOW
        while True:
            window: list[Segment] = []
            failure = None
            try:
                window.extend(islice(segments, size))
            except ValueError as error:  # ours, or a file's UnicodeDecodeError
                failure = error
            yield from self._translate_window(window)
            if failure:
                raise failure
            if len(window) < size:
                return

    def sources(self, segments: Sequence[Segment]) -> list[Source]:
        """Return segments as the encoder takes them."""
        return self._with_marks(segments, self._encoded([segment.text for segment in segments]))

    def _with_marks(self, segments: Sequence[Segment], rows: Sequence[list[int]]) -> list[Source]:
        marks_of = cache(self.config.marks)
        marks = (marks_of(segment.source, segment.language) for segment in segments)
        return [Source(mark.source(ids), mark.language_id) for mark, ids in zip(marks, rows, strict=True)]

    def _encoded(self, texts: Sequence[str], are_targets: bool = False) -> list[list[int]]:
        return encode_texts(self.tokenizer, self.config, texts, are_targets)

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self.tokenizer, self.config)

    def _translate_window(self, window: list[Segment]) -> Iterator[list[Translation]]:
        self._warn_of_untrained(window)
        inputs, rows = self._first_inputs(window)
        # What has no words is copied.
        results = [[Translation(segment.text if segment.text.strip() else "")] for segment in window]
        waiting = [attempt for attempt in inputs if self._has_words(attempt)]
        segments = [attempt.segment for attempt in waiting]
        sources = self._with_marks(segments, [rows[attempt.number] for attempt in waiting])
        failure = None
        while waiting:
            for attempt, source in zip(waiting, sources, strict=True):
                try:
                    check_length(self.config, source.ids, str(attempt.original.place))
                except UserError as error:
                    failure = error
                    del results[attempt.number :]
                    break
            waiting = [attempt for attempt in waiting if attempt.number < len(results)]
            searched = zip(waiting, self.search(sources[: len(waiting)]) if waiting else [], strict=True)
            candidates = [(attempt, self._intact(attempt, hypotheses)) for attempt, hypotheses in searched]
            for number, translations in self._restored([(attempt, found) for attempt, found in candidates if found]):
                results[number] = translations
            again = [self._more_protected(attempt) for attempt, found in candidates if not found]
            waiting = [attempt for attempt in again if self._has_words(attempt)]
            sources = self.sources([attempt.segment for attempt in waiting])
        for attempt, ids in zip(inputs[: len(results)], rows, strict=False):
            if self._is_unreadable(attempt, ids):
                found = results[attempt.number]
                results[attempt.number] = [one._replace(faults=(*one.faults, Fault.UNREADABLE)) for one in found]
        best = zip(window, (translations[0] for translations in results), strict=False)
        warn_of_faults((segment.place, fault) for segment, translation in best for fault in translation.faults)
        yield from results
        if failure:
            raise failure

    def _warn_of_untrained(self, window: list[Segment]) -> None:
        pairs = {(segment.source, segment.language) for segment in window} - self._pairs_seen
        self._pairs_seen.update(pairs)
        for source, target in pairs:
            if not self.config.was_trained_on(source, target):
                message = f"This model was never trained on {source}:{target}, so its output may be no translation."
                warnings.warn(message, TranslationWarning, stacklevel=2)

    def _first_inputs(self, window: list[Segment]) -> tuple[list[_Input], list[list[int]]]:
        """Return the segments as the model first gets them, and their ids."""
        inputs = [self._input(number, segment, ProtectionLevel.STAND_INS) for number, segment in enumerate(window)]
        rows = self._encoded([attempt.masked.text for attempt in inputs])
        for number, attempt in enumerate(inputs):
            if self.protects and not self._coverage.has_read(attempt.masked.text, rows[number]):
                inputs[number] = self._input(number, attempt.original, attempt.level, loses_text=True)
                [rows[number]] = self._encoded([inputs[number].masked.text])
        return inputs, rows

    def _input(self, number: int, segment: Segment, level: ProtectionLevel, loses_text: bool = False) -> _Input:
        if not self.protects:
            return _Input(number, segment, level, Masked(clean(segment.text)), False, False)
        parts = parse(segment.text) if segment.parts is None else segment.parts
        shown = masked(parts, level, self._coverage.reads if loses_text else None)
        if was_in_capitals := is_in_capitals(shown.words):
            text = in_usual_case(shown.text, base_language(segment.source), self._count_pieces)
            shown = replace(shown, text=text)
        return _Input(number, segment._replace(parts=parts), level, shown, was_in_capitals, loses_text)

    def _has_words(self, attempt: _Input) -> bool:
        return bool(_WORD_LETTER.search(attempt.masked.words) if self.protects else attempt.masked.text)

    def _more_protected(self, attempt: _Input) -> _Input:
        level = ProtectionLevel(attempt.level + 1)
        again = self._input(attempt.number, attempt.original, level, attempt.loses_text)
        is_the_same = again.masked.text == attempt.masked.text and level < ProtectionLevel.REMOVED
        return self._more_protected(again) if is_the_same else again

    def _is_unreadable(self, attempt: _Input, ids: list[int]) -> bool:
        """Return whether the model got an unknown piece, or most of the text had to be kept from it."""
        if self._coverage.unknown in ids:
            return self._has_words(attempt)
        if not attempt.loses_text:
            return False
        letters = _letters(attempt.original.parts or ())
        lost = sum(not self._coverage.reads(letter) for letter in letters)
        return lost > max(LONGEST_NAME, len(letters) / 2)

    def _intact(self, attempt: _Input, hypotheses: list[Hypothesis]) -> list[Translation]:
        """Return the best distinct translations that have kept what they must, and no more than were asked for."""
        takes_any = not self.protects or attempt.level == ProtectionLevel.REMOVED
        wanted = sum(not hypothesis.is_spare for hypothesis in hypotheses)
        intact: dict[str, Translation] = {}  # by their text, which other pieces may spell too
        for hypothesis in hypotheses:
            [text] = decode_texts(self.tokenizer, self.config, [hypothesis.ids])
            if takes_any or attempt.masked.is_intact_in(text):
                text = with_whole_stand_ins(attempt.masked, text)
                intact.setdefault(text, Translation(text, hypothesis.score, self._faults(attempt, hypothesis, text)))
            if len(intact) == wanted:
                break
        return list(intact.values())

    def _faults(self, attempt: _Input, hypothesis: Hypothesis, text: str) -> tuple[Fault, ...]:
        faults = []
        if hypothesis.was_stopped:
            faults.append(Fault.STOPPED)
        # Bytes that make no character are decoded as U+FFFD.
        if self._coverage.unknown in hypothesis.ids or ("\ufffd" in text and "\ufffd" not in attempt.masked.text):
            faults.append(Fault.UNWRITABLE)
        elif not text:
            faults.append(Fault.EMPTY)
        return tuple(faults)

    def _restored(self, candidates: list[tuple[_Input, list[Translation]]]) -> Iterator[tuple[int, list[Translation]]]:
        """Put back what was taken out of each input."""
        aligned = [(attempt, found) for attempt, found in candidates if needs_alignment(attempt.masked)]
        alignments = iter(
            self._alignments([(attempt.segment, one.text) for attempt, found in aligned for one in found])
        )
        for attempt, found in candidates:
            language = base_language(attempt.original.language)
            recase = partial(in_capitals, language=language) if attempt.was_in_capitals else str
            translations = []
            for text, score, faults in found:
                alignment = next(alignments) if needs_alignment(attempt.masked) else None
                translations.append(Translation(restored(attempt.masked, text, alignment, recase), score, faults))
            yield attempt.number, translations

    def _count_pieces(self, texts: Sequence[str], are_targets: bool = False) -> list[int]:
        return [len(ids) - 1 for ids in self._encoded(texts, are_targets)]

    def _alignments(self, pairs: list[tuple[Segment, str]]) -> list[Tensor]:
        """Return, for each word of each translation, its shares in the words of the source."""
        if self.attend is None or not pairs:
            return [by_position(segment.text, text) for segment, text in pairs]
        marks = [self.config.marks(segment.source, segment.language) for segment, _ in pairs]
        targets = self._encoded([text for _, text in pairs], are_targets=True)
        most = self.config.max_position_embeddings
        labels = [mark.target(ids)[:most] for mark, ids in zip(marks, targets, strict=True)]
        sources = self.sources([segment for segment, _ in pairs])
        count_target_pieces = partial(self._count_pieces, are_targets=True)
        alignments = []
        for (segment, text), mark, source, weights in zip(
            pairs, marks, sources, self.attend(sources, labels), strict=True
        ):
            first = len(source.ids) - len(mark.after_source) - 1 - self._count_pieces([segment.text])[0]
            columns = word_pieces(segment.text, self._count_pieces, first, weights.shape[1])
            rows = word_pieces(text, count_target_pieces, len(mark.before_target), len(weights))
            by_word = rows @ weights @ columns.T
            alignments.append(by_word / by_word.sum(1, True).clamp(min=1e-9))
        return alignments


def attention_of(model: Any) -> Attend | None:
    """Return how to get a torch model's attention. The GNMT baseline does not give its own."""
    return None if model.config.is_recurrent else partial(cross_attention, model)


def _letters(parts: Sequence[Part]) -> list[str]:
    return [letter for part in parts if part.kind == Kind.WORDS for letter in part.read_as if letter.isalpha()]
