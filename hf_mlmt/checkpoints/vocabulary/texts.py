"""A corpus's text as a tokenizer meets it: each language on the side where it is used."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.vocabulary.subwords import has_model_per_side, vocabulary_of
from hf_mlmt.data.cache import BATCH_ROWS
from hf_mlmt.data.split import Split
from hf_mlmt.model.text.ids import encode_texts

# SentencePiece and byte-level BPE write a space with these characters.
SPACE_MARKS = ("\u2581", "\u0120")
WORDS_PER_LINE = 50
SENTENCES_TO_COMPARE = 200
# A side does not suit a language if it needs more than this many times the subwords of the other side.
CLEARLY_WORSE = 1.2


class Text(NamedTuple):
    """The sentences of one language, as sources or as targets."""

    language: str
    is_target: bool
    sentences: Sequence[str]


def texts_of(split: Split, most: int | None = None) -> list[Text]:
    """Return each language's sentences, or `most` of each table. One that is on both sides gives two texts."""
    sentences = split.by_language(most)
    sides = []
    for pair in split.pairs:
        sides += [(pair.src, False), (pair.tgt, True)]
    return [Text(language, is_target, sentences[language]) for language, is_target in dict.fromkeys(sides)]


def on_likely_sides(checkpoint: Checkpoint, sentences: Mapping[str, Sequence[str]]) -> list[Text]:
    """Return each language's sentences on both sides, unless one of OPUS-MT's two sides clearly suits it better."""
    texts = []
    for language, its_sentences in sentences.items():
        sides = [Text(language, False, its_sentences), Text(language, True, its_sentences)]
        if has_model_per_side(checkpoint.tokenizer):
            lengths = [_sample_length(checkpoint, text) for text in sides]
            longest_allowed = CLEARLY_WORSE * min(lengths)
            sides = [text for text, length in zip(sides, lengths, strict=True) if length <= longest_allowed]
        texts += sides
    return texts


def _sample_length(checkpoint: Checkpoint, text: Text) -> int:
    """Count a sample's subwords. `<unk>` may stand for a whole word, so a sentence with one counts by characters."""
    sample = text.sentences[:SENTENCES_TO_COMPARE]
    unknown_id = checkpoint.tokenizer.unk_token_id
    length = 0
    for sentence, ids in zip(sample, encoded(checkpoint, sample, text.is_target), strict=True):
        length += len(sentence) if unknown_id in ids else len(ids)
    return length


def word_counts(sentences: Iterable[str]) -> Counter[str]:
    """Count the words, where a word is whatever stands between two spaces."""
    counts: Counter[str] = Counter()
    for sentence in sentences:
        counts.update(sentence.split(" "))
    return counts


def in_lines(words: Iterable[str]) -> list[str]:
    """Join words into lines.

    No subword spans a space. So a text's distinct words have all of its subwords, and are much faster to encode.
    """
    listed = list(words)
    return [" ".join(listed[start : start + WORDS_PER_LINE]) for start in range(0, len(listed), WORDS_PER_LINE)]


def encoded(checkpoint: Checkpoint, sentences: Sequence[str], is_target: bool) -> Iterator[list[int]]:
    """Yield each sentence's ids."""
    for start in range(0, len(sentences), BATCH_ROWS):
        batch = sentences[start : start + BATCH_ROWS]
        yield from encode_texts(checkpoint.tokenizer, checkpoint.config, batch, is_target)


def in_subwords(checkpoint: Checkpoint, sentences: Sequence[str], is_target: bool) -> Iterator[list[str]]:
    """Yield each sentence's subwords."""
    subword_of = {number: subword for subword, number in vocabulary_of(checkpoint.tokenizer).items()}
    for ids in encoded(checkpoint, sentences, is_target):
        yield [subword_of[number] for number in ids]
