"""Text to text, around whatever turns source ids into target ids."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from .capitals import in_capitals, in_usual_case, is_in_capitals
from .cleaning import clean
from .config import MlmtConfig
from .decoding import Source, check_length, cross_attention
from .errors import UserError
from .masking import Caution, Masked
from .placement import by_position, word_spans
from .search import Hypothesis
from .sentences import Segment, Translation
from .text import decode_texts, encode_texts

WINDOW = 2048  # inputs of a stream that are sorted by length together
Attend = Callable[[list[Source], list[list[int]]], list[Tensor]]  # gives each label's attention to its source


class LengthWarning(UserWarning):
    """A translation ran into the length limit, usually by repeating itself."""


def _warn_of_stopped(stopped: int, total: int) -> None:
    """Warn of the translations that ran into the length limit, if any did."""
    if stopped:
        warnings.warn(
            f"{stopped} of {total} translations did not end by themselves, and were stopped at three times the "
            "length of their source.",
            LengthWarning,
            stacklevel=3,
        )


class _Input(NamedTuple):
    number: int  # in its window
    segment: Segment  # with the text that the model sees
    masked: Masked
    caution: Caution
    was_in_capitals: bool


@dataclass(frozen=True)
class Engine:
    config: MlmtConfig
    tokenizer: PreTrainedTokenizerBase
    search: Callable[[list[Source]], list[list[Hypothesis]]]
    attend: Attend | None
    protects: bool = True  # whether what must not be translated is kept from the model
    window: int | None = None  # a smaller one than `WINDOW` gives its first results sooner

    def translate(self, segments: Iterable[Segment]) -> Iterator[list[Translation]]:
        """Yield each segment's translations, the best first. A blank stays blank.

        If a segment cannot be read or translated, those before it are still given.
        """
        segments, size = iter(segments), self.window or WINDOW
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
        marks_of, texts = cache(self.config.marks), [segment.text for segment in segments]
        marks = (marks_of(segment.source, segment.language) for segment in segments)
        rows = zip(marks, encode_texts(self.tokenizer, self.config, texts), strict=True)
        return [Source(mark.source(ids), mark.language_id) for mark, ids in rows]

    def _translate_window(self, window: list[Segment]) -> Iterator[list[Translation]]:
        inputs = [self._input(number, segment, Caution.STAND_INS) for number, segment in enumerate(window)]
        # What has no words is copied.
        results = [[Translation(segment.text if segment.text.strip() else "")] for segment in window]
        waiting, failure = [one for one in inputs if self._has_words(one)], None
        sources = self.sources([one.segment for one in waiting])
        for position, (one, source) in enumerate(zip(waiting, sources, strict=True)):
            try:
                check_length(self.config, source.ids, one.segment.place)
            except UserError as error:
                failure, results, waiting = error, results[: one.number], waiting[:position]
                break
        was_stopped: dict[int, bool] = {}  # in each input's last search
        while waiting:
            found = list(zip(waiting, self.search(sources[: len(waiting)]), strict=True))
            was_stopped |= {one.number: hypotheses[0].was_stopped for one, hypotheses in found}
            candidates = [(one, self._intact(one, hypotheses)) for one, hypotheses in found]
            for number, translations in self._restored(candidates):
                results[number] = translations
            waiting = [self._more_cautious(one, window[one.number]) for one, intact in candidates if not intact]
            sources = self.sources([one.segment for one in waiting])
        _warn_of_stopped(sum(was_stopped.values()), len(was_stopped))
        yield from results
        if failure:
            raise failure

    def _input(self, number: int, segment: Segment, caution: Caution) -> _Input:
        masked = Masked.of(segment.text, caution) if self.protects else Masked("", clean(segment.text), {}, [])
        if was_in_capitals := self.protects and is_in_capitals(masked.words):
            masked = replace(masked, text=in_usual_case(masked.text, _base(segment.source), self._count_pieces))
        return _Input(number, segment._replace(text=masked.text), masked, caution, was_in_capitals)

    def _has_words(self, one: _Input) -> bool:
        return any(map(str.isalpha, one.masked.words)) if self.protects else bool(one.masked.text)

    def _more_cautious(self, one: _Input, original: Segment) -> _Input:
        again = self._input(one.number, original, Caution(one.caution + 1))
        is_the_same = again.masked == one.masked and again.caution < Caution.REMOVED
        return self._more_cautious(again, original) if is_the_same else again

    def _intact(self, one: _Input, hypotheses: list[Hypothesis]) -> list[Translation]:
        """Return the best distinct translations that have kept what they must, and no more than were asked for."""

        def written(hypothesis: Hypothesis) -> Translation:
            return Translation(decode_texts(self.tokenizer, self.config, [hypothesis.ids])[0], hypothesis.score)

        takes_any = not self.protects or one.caution == Caution.REMOVED
        wanted = sum(not hypothesis.is_spare for hypothesis in hypotheses)
        intact: dict[str, Translation] = {}  # by their text, which other pieces may spell too
        for found in map(written, hypotheses):
            if takes_any or one.masked.is_intact_in(found.text):
                intact.setdefault(found.text, found)
            if len(intact) == wanted:
                break
        return list(intact.values())

    def _restored(self, candidates: list[tuple[_Input, list[Translation]]]) -> Iterator[tuple[int, list[Translation]]]:
        """Put back what was taken out of each input."""
        pairs = [(one.segment, text) for one, found in candidates if one.masked.needs_alignment for text, _ in found]
        alignments = iter(self._alignments(pairs))
        for one, found in candidates:
            recase = partial(in_capitals, language=_base(one.segment.language)) if one.was_in_capitals else str
            restored = []
            for text, score in found:
                alignment = next(alignments) if one.masked.needs_alignment else None
                restored.append(Translation(one.masked.restored(text, alignment, recase), score))
            yield one.number, restored

    def _count_pieces(self, texts: Sequence[str], are_targets: bool = False) -> list[int]:
        return [len(ids) - 1 for ids in encode_texts(self.tokenizer, self.config, texts, are_targets)]

    def _alignments(self, pairs: list[tuple[Segment, str]]) -> list[Tensor]:
        """Return, for each word of each translation, its shares in the words of the source."""
        if self.attend is None or not pairs:
            return [by_position(segment.text, text) for segment, text in pairs]
        marks = [self.config.marks(segment.source, segment.language) for segment, _ in pairs]
        targets = encode_texts(self.tokenizer, self.config, [text for _, text in pairs], are_targets=True)
        most = self.config.max_position_embeddings
        labels = [mark.target(ids)[:most] for mark, ids in zip(marks, targets, strict=True)]
        alignments, sources = [], self.sources([segment for segment, _ in pairs])
        for (segment, text), mark, source, weights in zip(
            pairs, marks, sources, self.attend(sources, labels), strict=True
        ):
            own = self._count_pieces([segment.text])[0]
            first = len(source.ids) - len(mark.after_source) - 1 - own
            columns = _by_word(self._word_ends(segment.text, False), first, weights.shape[1])
            rows = _by_word(self._word_ends(text, True), len(mark.before_target), len(weights))
            by_word = rows @ weights @ columns.T
            alignments.append(by_word / by_word.sum(1, True).clamp(min=1e-9))
        return alignments

    def _word_ends(self, text: str, is_target: bool) -> list[int]:
        """Return the number of pieces up to the end of each word. Not every tokenizer gives offsets."""
        return self._count_pieces([text[:end] for _, end in word_spans(text)], is_target)


def attention_of(model: Any) -> Attend | None:
    """Return how to get a torch model's attention. The GNMT baseline does not give its own."""
    return partial(cross_attention, model) if model.config.model_type == MlmtConfig.model_type else None


def _by_word(ends: list[int], first: int, tokens: int) -> Tensor:
    """Return `[words, tokens]`, with ones at each word's tokens. The words begin at the token `first`."""
    matrix = torch.zeros(len(ends), tokens)
    for word, (start, end) in enumerate(pairwise([0, *ends])):
        matrix[word, first + min(start, end - 1) : first + end] = 1  # two words may share a piece
    return matrix


def _base(language: str | None) -> str:
    return (language or "en").partition("-")[0]
