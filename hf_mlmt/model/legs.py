"""One pass of a sentence through a model, as text and as ids. A translation through a third language has two."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from .decoding.hypotheses import Attend, Decode, Hypothesis, Matrix, Source, Weigh
from .languages import LanguageSettings
from .text.alignment import attention_by_word, tokens_of_words
from .text.ids import decode_texts, encode_texts, subword_counter, tokenizer_into
from .text.placement import align_by_position
from .text.segments import Segment
from .text.sides import TextTokenizer


class Leg(NamedTuple):
    """What a model got, and what it wrote.

    Attributes:
        segment: The text that it got, with stand-ins, and the languages that it was told.
        text: The translation that was chosen.
        hypothesis: That translation as the search gave it.
        hypotheses: All that the search gave, the best first.
    """

    segment: Segment
    text: str
    hypothesis: Hypothesis
    hypotheses: Sequence[Hypothesis]


@dataclass(frozen=True)
class Network:
    """A model with its tokenizer. The torch engine and CTranslate2 differ only in the three functions.

    Attributes:
        config: The model's config.
        tokenizer: The model's tokenizer.
        search: Returns each source's hypotheses, the best first.
        attend: Returns the model's attention. Without it, markup is placed by its position in the sentence.
        weigh: Returns the log-probabilities of a translation's tokens. Only a confidence needs it.
    """

    config: LanguageSettings
    tokenizer: TextTokenizer
    search: Decode
    attend: Attend | None
    weigh: Weigh | None = None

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

    def text_of(self, hypothesis: Hypothesis) -> str:
        """Return what a hypothesis spells."""
        return decode_texts(self.tokenizer, self.config, [hypothesis.ids])[0]

    def alignments(self, legs: Sequence[Leg]) -> list[Matrix]:
        """Return an alignment `[translation's words, source's words]` for each leg."""
        if self.attend is None or not legs:
            return [align_by_position(leg.segment.text, leg.text) for leg in legs]
        sources = self.sources([leg.segment for leg in legs])
        attentions = self.attend(sources, self._labels(legs))

        tokenizer_of = cache(partial(tokenizer_into, tokenizer=self.tokenizer, config=self.config))
        count_in_source = subword_counter(self.tokenizer, self.config)
        alignments = []
        for (segment, translation, *_), source, attention in zip(legs, sources, attentions, strict=True):
            marks = self.config.marks(segment.source, segment.language)
            # The start of the text is counted from the end of the source, since a prefix may have any length.
            text_end = len(source.ids) - len(marks.after_source) - 1
            text_start = text_end - count_in_source([segment.text])[0]
            source_words = tokens_of_words(segment.text, count_in_source, text_start)
            count_in_target = subword_counter(tokenizer_of(segment.language), self.config, are_targets=True)
            target_words = tokens_of_words(translation, count_in_target, len(marks.before_target))
            alignments.append(attention_by_word(attention, target_words, source_words))
        return alignments

    def log_probabilities(self, legs: Sequence[Leg]) -> list[list[float]]:
        """Return the log-probability of each token of each leg's translation, with its end and without its marks."""
        assert self.weigh is not None
        marks_of = cache(self.config.marks)
        labels = self._labels(legs)
        rows = self.weigh(self.sources([leg.segment for leg in legs]), labels)
        kept = []
        for leg, ids, row in zip(legs, labels, rows, strict=True):
            marks = marks_of(leg.segment.source, leg.segment.language)
            kept.append(row[len(marks.before_target) : len(ids) - len(marks.after_target)])
        return kept

    def _labels(self, legs: Sequence[Leg]) -> list[list[int]]:
        marks_of = cache(self.config.marks)
        tokenizer_of = cache(partial(tokenizer_into, tokenizer=self.tokenizer, config=self.config))
        labels = []
        for segment, translation, *_ in legs:
            [ids] = encode_texts(tokenizer_of(segment.language), self.config, [translation], are_targets=True)
            marks = marks_of(segment.source, segment.language)
            room = self.config.max_position_embeddings - len(marks.target([]))
            labels.append(marks.target(ids[:room]))
        return labels
