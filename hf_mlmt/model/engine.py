"""Translating text to text, around any search that turns source ids into target ids."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import islice

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .config import MlmtConfig
from .decoding.batches import Source, check_length, cross_attention
from .decoding.memory import SentenceDoesNotFit
from .decoding.search import Hypothesis
from .errors import UserError
from .text.alignment import words_to_tokens
from .text.attempts import Attempt, Protection
from .text.capitals import in_capitals
from .text.coverage import Coverage
from .text.faults import Fault, TranslationWarning, warn_of_faults
from .text.ids import decode_texts, encode_texts, subword_counter, tokenizer_into
from .text.placement import align_by_position, needs_alignment
from .text.restoring import restore, with_whole_stand_ins
from .text.segments import Segment, Translation, base_language

# This many segments of a stream are read, and sorted by length, together.
WINDOW = 2048

# Given sources and their labels, such a function returns the attention `[labels, source tokens]` of each.
Attend = Callable[[list[Source], list[list[int]]], list[Tensor]]


class _Untranslatable(Exception):
    """The attempt at `index` cannot be translated, for the reason in `error`."""

    def __init__(self, index: int, error: UserError) -> None:
        self.index = index
        self.error = error


@dataclass(frozen=True)
class Engine:
    """Translates segments. The torch engine and CTranslate2 differ only in `search` and `attend`.

    Attributes:
        config: The model's config.
        tokenizer: The model's tokenizer.
        search: Returns each source's hypotheses, the best first.
        attend: Returns the model's attention. Without it, markup is placed by its position in the sentence.
        protects: Whether what must not be translated is kept from the model.
        window: The number of segments to read at once, if not `WINDOW`. With fewer, the first results come sooner.
    """

    config: MlmtConfig
    tokenizer: PreTrainedTokenizerBase
    search: Callable[[list[Source]], list[list[Hypothesis]]]
    attend: Attend | None
    protects: bool = True
    window: int | None = None
    _pairs_seen: set[tuple[str | None, str | None]] = field(default_factory=set, init=False)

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

    def sources(self, segments: Sequence[Segment]) -> list[Source]:
        """Return segments as the encoder takes them."""
        return self.with_marks(segments, self.encode([segment.text for segment in segments]))

    def with_marks(self, segments: Sequence[Segment], rows: Sequence[list[int]]) -> list[Source]:
        """Add to each segment's ids the marks that name its languages. A subclass may name them in another way."""
        marks_of = cache(self.config.marks)
        sources = []
        for segment, ids in zip(segments, rows, strict=True):
            marks = marks_of(segment.source, segment.language)
            sources.append(Source(marks.source(ids), marks.language_id))
        return sources

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each source's ids, without the marks that name its languages."""
        return encode_texts(self.tokenizer, self.config, texts)

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self.tokenizer, self.config)

    @cached_property
    def _protection(self) -> Protection:
        return Protection(self._coverage, self.protects)

    def _translate_window(self, window: list[Segment]) -> Iterator[list[Translation]]:
        self._warn_of_untrained_pairs(window)
        first_attempts, rows = self._first_attempts(window)
        # A segment without words is never sent to the model, and so keeps this copy of itself.
        results = [[Translation(segment.text if segment.text.strip() else "")] for segment in window]

        waiting = [attempt for attempt in first_attempts if self._protection.has_words(attempt)]
        segments = [attempt.segment for attempt in waiting]
        sources = self.with_marks(segments, [rows[attempt.number] for attempt in waiting])
        failure = None
        while waiting:
            try:
                translated, waiting = self._translate_if_possible(waiting, sources)
            except _Untranslatable as refusal:
                # The window ends before a segment that is too long for the model or for the memory.
                failure = refusal.error
                del results[waiting[refusal.index].number :]
                del waiting[refusal.index :]
                del sources[refusal.index :]
                continue
            for number, translations in translated.items():
                results[number] = translations
            sources = self.sources([attempt.segment for attempt in waiting])

        faults = []
        for number, translations in enumerate(results):
            if self._protection.is_unreadable(first_attempts[number], rows[number]):
                results[number] = [_with_fault(translation, Fault.UNREADABLE) for translation in translations]
            for fault in results[number][0].faults:
                faults.append((window[number].place, fault))
        warn_of_faults(faults)
        yield from results
        if failure:
            raise failure

    def _warn_of_untrained_pairs(self, window: list[Segment]) -> None:
        new_pairs = {(segment.source, segment.language) for segment in window} - self._pairs_seen
        self._pairs_seen.update(new_pairs)
        for source, target in new_pairs:
            if not self.config.was_trained_on(source, target):
                # Two models may be translating, as in a comparison.
                model = self.config.name_or_path or "This model"
                message = f"{model} was never trained on {source}:{target}, so its output may be no translation."
                if self.config.has_text_encoder and source not in self.config.known_sources():
                    message = f"{model} was never trained on {source}, and relies on what its encoder knows of it."
                warnings.warn(message, TranslationWarning, stacklevel=2)

    def _first_attempts(self, window: list[Segment]) -> tuple[list[Attempt], list[list[int]]]:
        """Return the first attempt at each segment, and its ids. What the tokenizer would lose is masked too."""
        attempts = [self._protection.attempt(number, segment) for number, segment in enumerate(window)]
        rows = self.encode([attempt.masked.text for attempt in attempts])
        for number, attempt in enumerate(attempts):
            if self.protects and not self._coverage.has_read(attempt.masked.text, rows[number]):
                attempts[number] = self._protection.attempt(number, attempt.original, loses_text=True)
                [rows[number]] = self.encode([attempts[number].masked.text])
        return attempts, rows

    def _translate_if_possible(
        self, attempts: list[Attempt], sources: list[Source]
    ) -> tuple[dict[int, list[Translation]], list[Attempt]]:
        """Return what `_translate_once` does, or raise `_Untranslatable` for an attempt that is too long."""
        for index, (attempt, source) in enumerate(zip(attempts, sources, strict=True)):
            try:
                check_length(self.config, source.ids, str(attempt.original.place))
            except UserError as error:
                raise _Untranslatable(index, error) from None
        try:
            return self._translate_once(attempts, sources)
        except SentenceDoesNotFit as error:
            for index, (attempt, source) in enumerate(zip(attempts, sources, strict=True)):
                if source.ids == error.ids:
                    raise _Untranslatable(index, SentenceDoesNotFit(error.ids, str(attempt.original.place))) from None
            raise

    def _translate_once(
        self, attempts: list[Attempt], sources: list[Source]
    ) -> tuple[dict[int, list[Translation]], list[Attempt]]:
        """Return the finished translations by their segments' numbers, and the next attempts at the other segments."""
        succeeded = []
        next_attempts = []
        for attempt, hypotheses in zip(attempts, self.search(sources), strict=True):
            translations = self._intact_translations(attempt, hypotheses)
            if translations:
                succeeded.append((attempt, translations))
                continue
            next_attempt = self._protection.next_attempt(attempt)
            if self._protection.has_words(next_attempt):
                next_attempts.append(next_attempt)
        return self._restore(succeeded), next_attempts

    def _intact_translations(self, attempt: Attempt, hypotheses: list[Hypothesis]) -> list[Translation]:
        """Return the best distinct translations that have kept what they must, and no more than were asked for."""
        accepts_any = self._protection.is_last(attempt)
        wanted = sum(not hypothesis.is_spare for hypothesis in hypotheses)
        by_text: dict[str, Translation] = {}  # Different subwords may spell the same text.
        for hypothesis in hypotheses:
            [text] = decode_texts(self.tokenizer, self.config, [hypothesis.ids])
            if accepts_any or attempt.masked.is_intact_in(text):
                text = with_whole_stand_ins(attempt.masked, text)
                by_text.setdefault(text, Translation(text, hypothesis.score, self._faults(attempt, hypothesis, text)))
            if len(by_text) == wanted:
                break
        return list(by_text.values())

    def _faults(self, attempt: Attempt, hypothesis: Hypothesis, text: str) -> tuple[Fault, ...]:
        faults = []
        if hypothesis.was_stopped:
            faults.append(Fault.STOPPED)
        # Bytes that make no character are decoded as U+FFFD.
        has_broken_bytes = "\ufffd" in text and "\ufffd" not in attempt.masked.text
        if self.tokenizer.unk_token_id in hypothesis.ids or has_broken_bytes:
            faults.append(Fault.UNWRITABLE)
        elif not text:
            faults.append(Fault.EMPTY)
        return tuple(faults)

    def _restore(self, succeeded: list[tuple[Attempt, list[Translation]]]) -> dict[int, list[Translation]]:
        """Put back what was taken out of each segment, and return the translations by their segments' numbers."""
        # All alignments are computed in one batch, and then used in the same order.
        to_align = []
        for attempt, translations in succeeded:
            if needs_alignment(attempt.masked):
                to_align += [(attempt.segment, translation.text) for translation in translations]
        alignments = iter(self._alignments(to_align))

        restored: dict[int, list[Translation]] = {}
        for attempt, translations in succeeded:
            recase: Callable[[str], str] = str
            if attempt.was_in_capitals:
                recase = partial(in_capitals, language=base_language(attempt.original.language))
            restored[attempt.number] = []
            for translation in translations:
                alignment = next(alignments) if needs_alignment(attempt.masked) else None
                text = restore(attempt.masked, translation.text, alignment, recase)
                restored[attempt.number].append(translation._replace(text=text))
        return restored

    def _alignments(self, translated: list[tuple[Segment, str]]) -> list[Tensor]:
        """Return an alignment `[translation's words, source's words]` for each segment and its translation."""
        if self.attend is None or not translated:
            return [align_by_position(segment.text, translation) for segment, translation in translated]
        all_marks = [self.config.marks(segment.source, segment.language) for segment, _ in translated]
        sources = self.sources([segment for segment, _ in translated])
        tokenizer_of = cache(partial(tokenizer_into, tokenizer=self.tokenizer, config=self.config))
        targets = []
        for segment, translation in translated:
            targets += encode_texts(tokenizer_of(segment.language), self.config, [translation], are_targets=True)
        longest = self.config.max_position_embeddings
        labels = [marks.target(ids)[:longest] for marks, ids in zip(all_marks, targets, strict=True)]
        attentions = self.attend(sources, labels)

        count_in_source = subword_counter(self.tokenizer, self.config)
        alignments = []
        for (segment, translation), marks, source, attention in zip(
            translated, all_marks, sources, attentions, strict=True
        ):
            target_tokens, source_tokens = attention.shape
            # The start of the text is counted from the end of the source, since a prefix may have any length.
            text_end = len(source.ids) - len(marks.after_source) - 1
            text_start = text_end - count_in_source([segment.text])[0]
            source_words = words_to_tokens(segment.text, count_in_source, text_start, source_tokens)
            count_in_target = subword_counter(tokenizer_of(segment.language), self.config, are_targets=True)
            target_words = words_to_tokens(translation, count_in_target, len(marks.before_target), target_tokens)
            by_word = target_words @ attention @ source_words.T
            alignments.append(by_word / by_word.sum(1, keepdim=True).clamp(min=1e-9))
        return alignments


def attention_of(model: PreTrainedModel) -> Attend | None:
    """Return the function that gives a torch model's attention. The GNMT baseline has none."""
    return None if model.config.is_recurrent else partial(cross_attention, model)


def _with_fault(translation: Translation, fault: Fault) -> Translation:
    return translation._replace(faults=(*translation.faults, fault))
