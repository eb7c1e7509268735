"""Dropping the subwords that a model's languages do not use."""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.vocabulary.editing import edited
from hf_mlmt.checkpoints.vocabulary.remapping import ids_in_settings, remap
from hf_mlmt.checkpoints.vocabulary.subwords import algorithm_of, frequency_ranks, vocabulary_of, without_continuation
from hf_mlmt.checkpoints.vocabulary.texts import SPACE_MARKS, Text, in_lines, in_subwords, word_counts

log = logging.getLogger(__name__)

# This many are kept for the words that a language's text happens to lack. It is half of a usual bilingual vocabulary.
COMMON_SUBWORDS_PER_LANGUAGE = 16_000
# A trigram of letters that the text never has makes a subword count as 7 times rarer, and two make it 55 times rarer.
UNSEEN_TRIGRAM_COST = 2.0
MOST_UNSEEN_TRIGRAMS = 2
# The most frequent subwords are not judged by their trigrams, since a common word may be spelled oddly ("Wednesday").
ALWAYS_COMMON = 8000
# This matches the tokens that models reserve, such as language tags.
_RESERVED = re.compile("<.+>|__.+__|>>.+<<")


def trimmed(checkpoint: Checkpoint, texts: Sequence[Text], common_share: float = 1.0) -> Checkpoint:
    """Keep the subwords of the texts, of numbers and of their languages' common words, and every single character.

    With a `common_share` below 1, only the most frequent of the common words are kept.
    """
    tokenizer = checkpoint.tokenizer
    algorithm = algorithm_of(tokenizer)
    if algorithm == "bytes":
        return checkpoint
    vocabulary = vocabulary_of(tokenizer)
    rows: list[list[str]] = []
    for text in texts:
        lines = in_lines(word_counts(text.sentences))
        if algorithm == "bpe":  # Byte-level BPE splits a word in another way if no space is before it.
            first_words = {sentence.partition(" ")[0] for sentence in text.sentences}
            lines = [*(f" {line}" for line in lines), *first_words]
        rows += in_subwords(checkpoint, lines, text.is_target)

    kept = {subword for row in rows for subword in row}
    languages = {text.language for text in texts}
    kept |= _common_subwords(checkpoint, rows, round(common_share * COMMON_SUBWORDS_PER_LANGUAGE * len(languages)))
    named_ids = ids_in_settings(checkpoint)
    kept |= {subword for subword, number in vocabulary.items() if number in named_ids}
    if algorithm == "bpe":
        # BPE reaches a subword by merging shorter ones, so those must stay too.
        kept |= _substrings(kept)
    kept |= {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}

    unused = vocabulary.keys() - kept
    longer = {subword for subword in unused if len(without_continuation(subword)) > 1}
    dropped = {subword for subword in longer if not _RESERVED.fullmatch(subword)}
    log.info(f"The vocabulary keeps {len(vocabulary) - len(dropped):,} of its {len(vocabulary):,} subwords.")
    return remap(checkpoint, edited(tokenizer, dropped), {})


def _common_subwords(checkpoint: Checkpoint, rows: Sequence[list[str]], count: int) -> set[str]:
    """Return the subwords with no letter, and the `count` most frequent of those that are spelled like the rows."""
    special_tokens = set(checkpoint.tokenizer.all_special_tokens)
    lines = []
    for row in rows:
        lines.append("".join(without_continuation(subword) for subword in row if subword not in special_tokens).lower())
    alphabet = set("".join(lines)) | {mark.lower() for mark in SPACE_MARKS}
    seen_trigrams = {trigram for line in lines for trigram in _trigrams(line)}

    without_letters = set()
    costs = {}
    for subword, rank in frequency_ranks(checkpoint.tokenizer).items():
        spelling = without_continuation(subword).lower()
        characters = without_continuation(subword).lstrip("".join(SPACE_MARKS)).lower()
        letters = {character for character in characters if character.isalpha()}
        if not letters:
            without_letters.add(subword)
        elif letters <= alphabet:
            unseen = 0
            if rank >= ALWAYS_COMMON:
                unseen = sum(trigram not in seen_trigrams for trigram in _trigrams(spelling))
            costs[subword] = math.log(1 + rank) + UNSEEN_TRIGRAM_COST * min(unseen, MOST_UNSEEN_TRIGRAMS)
    likeliest = sorted(costs, key=costs.__getitem__)[:count]
    return without_letters | set(likeliest)


def _trigrams(text: str) -> Iterator[str]:
    return (text[start : start + 3] for start in range(len(text) - 2))


def _substrings(subwords: Iterable[str]) -> set[str]:
    substrings: set[str] = set()
    for subword in subwords:
        for stop in range(len(subword) + 1):
            substrings.update(subword[start:stop] for start in range(stop))
    return substrings
