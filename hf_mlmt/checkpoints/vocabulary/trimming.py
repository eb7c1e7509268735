"""Dropping the pieces that a model's languages do not use."""

import logging
import math
import re
from collections.abc import Iterator, Sequence

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.pieces import algorithm_of, edited, frequency_ranks, vocabulary_of
from hf_mlmt.checkpoints.remapping import ids_in_settings, remap
from hf_mlmt.checkpoints.vocabulary.texts import SPACE_MARKS, Text, cut, in_lines, word_counts

log = logging.getLogger(__name__)

# Kept for each language, for the words that its text happens to lack. It is half of a usual bilingual vocabulary.
COMMON_PIECES = 16_000
# A run of three letters that the text never has makes a piece count as seven times rarer, and two such runs 55 times.
FOREIGN_RUN_COST, MOST_FOREIGN_RUNS = 2.0, 2
ALWAYS_COMMON = 8000  # the most frequent pieces, which stay however oddly they are spelled, as "Wednesday" is
_RESERVED = re.compile("<.+>|__.+__|>>.+<<")


def trimmed(checkpoint: Checkpoint, texts: Sequence[Text]) -> Checkpoint:
    """Keep the pieces of the texts, of numbers and of their languages' common words, and every single character."""
    tokenizer = checkpoint.tokenizer
    if algorithm_of(tokenizer) == "bytes":
        return checkpoint
    vocabulary = vocabulary_of(tokenizer)
    rows = [row for text in texts for row in cut(checkpoint, in_lines(word_counts(text.sentences)), text.is_target)]
    kept = {piece for row in rows for piece in row}
    kept |= _common_pieces(checkpoint, rows, len({text.language for text in texts}))
    named = ids_in_settings(checkpoint)
    kept |= {piece for piece, number in vocabulary.items() if number in named}
    if algorithm_of(tokenizer) == "bpe":  # which reaches a piece through shorter ones
        kept |= {piece[start:stop] for piece in kept for stop in range(len(piece) + 1) for start in range(stop)}
    kept |= {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
    dropped = {piece for piece in vocabulary if piece not in kept and len(piece) > 1 and not _RESERVED.fullmatch(piece)}
    log.info(f"The vocabulary keeps {len(vocabulary) - len(dropped):,} of its {len(vocabulary):,} pieces.")
    return remap(checkpoint, edited(tokenizer, dropped), {})


def _common_pieces(checkpoint: Checkpoint, rows: Sequence[list[str]], languages: int) -> set[str]:
    """Return the pieces with no letter, and the most frequent of those that are spelled as the text's words are."""
    special = set(checkpoint.tokenizer.all_special_tokens)
    lines = ["".join(piece for piece in row if piece not in special).lower() for row in rows]
    alphabet = set("".join(lines)) | {mark.lower() for mark in SPACE_MARKS}
    seen = {run for line in lines for run in _runs(line)}
    costs = {}
    without_letters = set()
    for piece, rank in frequency_ranks(checkpoint.tokenizer).items():
        letters = {character for character in piece.lstrip("".join(SPACE_MARKS)).lower() if character.isalpha()}
        if not letters:
            without_letters.add(piece)
        elif letters <= alphabet:
            foreign_runs = sum(run not in seen for run in _runs(piece.lower())) if rank >= ALWAYS_COMMON else 0
            costs[piece] = math.log(1 + rank) + FOREIGN_RUN_COST * min(foreign_runs, MOST_FOREIGN_RUNS)
    return without_letters | set(sorted(costs, key=costs.__getitem__)[: COMMON_PIECES * languages])


def _runs(text: str) -> Iterator[str]:
    return (text[start : start + 3] for start in range(len(text) - 2))
