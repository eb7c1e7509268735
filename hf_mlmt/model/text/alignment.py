"""Which words of a translation come from which words of its source, according to the model's attention."""

from itertools import accumulate, pairwise

import torch
from torch import Tensor

from .ids import CountSubwords
from .placement import word_spans


def words_to_tokens(text: str, count_subwords: CountSubwords, first_token: int, tokens: int) -> Tensor:
    """Return a matrix `[words, tokens]` with ones at the tokens of each word. The text begins at `first_token`."""
    ends = _word_ends(text, count_subwords)
    matrix = torch.zeros(len(ends), tokens)
    for word, (start, end) in enumerate(pairwise([0, *ends])):
        start = min(start, end - 1)  # Two words may share a subword.
        matrix[word, first_token + start : first_token + end] = 1
    return matrix


def _word_ends(text: str, count_subwords: CountSubwords) -> list[int]:
    """Return the number of subwords up to the end of each word.

    Not every tokenizer gives offsets. So a short stretch of text, from the space before the previous word, is encoded
    with and without the word, and the difference is the word's number of subwords.
    """
    without_word = []
    with_word = []
    previous_end = 0
    for _, end in word_spans(text):
        start = text.rfind(" ", 0, previous_end) + 1
        without_word.append(text[start:previous_end])
        with_word.append(text[start:end])
        previous_end = end
    counts = zip(count_subwords(with_word), count_subwords(without_word), strict=True)
    return list(accumulate(longer - shorter for longer, shorter in counts))
