"""Which words of a translation come from which words of its source, by the model's attention."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from .placement import word_spans

CountPieces = Callable[[Sequence[str]], list[int]]


def word_pieces(text: str, count_pieces: CountPieces, first: int, tokens: int) -> Tensor:
    """Return `[words, tokens]`, with ones at each word's tokens. The text begins at the token `first`."""
    ends = _word_ends(text, count_pieces)
    matrix = torch.zeros(len(ends), tokens)
    for word, (start, end) in enumerate(pairwise([0, *ends])):
        matrix[word, first + min(start, end - 1) : first + end] = 1  # two words may share a piece
    return matrix


def _word_ends(text: str, count_pieces: CountPieces) -> list[int]:
    """Return the number of pieces up to the end of each word.

    Not every tokenizer gives offsets. So a word's pieces are those that it adds to the text since the space before the
    previous word.
    """
    without_word, with_word = [], []
    for previous_end, end in pairwise([0, *(end for _, end in word_spans(text))]):
        start = text.rfind(" ", 0, previous_end) + 1
        without_word.append(text[start:previous_end])
        with_word.append(text[start:end])
    counts = zip(count_pieces(with_word), count_pieces(without_word), strict=True)
    return list(accumulate(after - before for after, before in counts))
