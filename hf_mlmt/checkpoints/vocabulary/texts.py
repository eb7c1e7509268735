"""A corpus's text as a tokenizer meets it: each language on the side where it is used."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.pieces import has_model_per_side, vocabulary_of
from hf_mlmt.data.cache import BATCH_ROWS
from hf_mlmt.data.split import Split
from hf_mlmt.model.text.ids import encode_texts

SPACE_MARKS = ("\u2581", "\u0120")  # as SentencePiece and byte-level BPE write a space
WORDS_PER_LINE, SENTENCES_TO_COMPARE = 50, 200
CLEARLY_WORSE = 1.2  # times as many pieces


class Text(NamedTuple):
    language: str
    is_target: bool
    sentences: Sequence[str]


def texts_of(split: Split) -> list[Text]:
    """Return the sentences of each language, once as sources and once as targets if it is both."""
    sentences = split.by_language()
    sides = dict.fromkeys((pair[is_target], is_target) for pair in split.pairs for is_target in (False, True))
    return [Text(language, is_target, sentences[language]) for language, is_target in sides]


def on_likely_sides(checkpoint: Checkpoint, sentences: Mapping[str, Sequence[str]]) -> list[Text]:
    """Return texts for no pair in particular. Of OPUS-MT's two sides, one may clearly be a language's own."""
    texts = []
    for language, own in sentences.items():
        both = [Text(language, is_target, own) for is_target in (False, True)]
        if has_model_per_side(checkpoint.tokenizer):
            costs = [_cost(checkpoint, text) for text in both]
            both = [text for text, cost in zip(both, costs, strict=True) if cost <= CLEARLY_WORSE * min(costs)]
        texts += both
    return texts


def _cost(checkpoint: Checkpoint, text: Text) -> int:
    """Count a sample's pieces. An unknown piece may stand for a whole word, so its sentence counts by characters."""
    sample, unknown = text.sentences[:SENTENCES_TO_COMPARE], checkpoint.tokenizer.unk_token_id
    rows = zip(sample, encoded(checkpoint, sample, text.is_target), strict=True)
    return sum(len(sentence) if unknown in ids else len(ids) for sentence, ids in rows)


def word_counts(sentences: Iterable[str]) -> Counter[str]:
    """Count what stands between spaces."""
    counts: Counter[str] = Counter()
    for sentence in sentences:
        counts.update(sentence.split(" "))
    return counts


def in_lines(words: Iterable[str]) -> list[str]:
    """Join words into lines. No piece spans a space, so a text's distinct words show all of its pieces, and faster."""
    listed = list(words)
    return [" ".join(listed[start : start + WORDS_PER_LINE]) for start in range(0, len(listed), WORDS_PER_LINE)]


def encoded(checkpoint: Checkpoint, sentences: Sequence[str], is_target: bool) -> Iterator[list[int]]:
    """Yield each sentence's ids."""
    for start in range(0, len(sentences), BATCH_ROWS):
        batch = sentences[start : start + BATCH_ROWS]
        yield from encode_texts(checkpoint.tokenizer, checkpoint.config, batch, is_target)


def cut(checkpoint: Checkpoint, sentences: Sequence[str], is_target: bool) -> Iterator[list[str]]:
    """Yield each sentence's pieces."""
    pieces = {number: piece for piece, number in vocabulary_of(checkpoint.tokenizer).items()}
    for ids in encoded(checkpoint, sentences, is_target):
        yield [pieces[number] for number in ids]
