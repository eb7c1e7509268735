"""Which words of a translation come from which words of its source, according to the model's attention."""

from itertools import accumulate, pairwise
from operator import mul

from ..decoding.hypotheses import Matrix
from .ids import CountSubwords
from .placement import word_spans


def tokens_of_words(text: str, count_subwords: CountSubwords, first_token: int) -> list[slice]:
    """Return the positions of each word's tokens. The text begins at `first_token`."""
    tokens = []
    for start, end in pairwise([0, *_word_ends(text, count_subwords)]):
        start = min(start, end - 1)  # Two words may share a subword.
        tokens.append(slice(first_token + start, first_token + end))
    return tokens


def attention_by_word(attention: Matrix, target_words: list[slice], source_words: list[slice]) -> Matrix:
    """Sum `[target tokens, source tokens]` into `[target words, source words]`, in which each row sums to 1."""
    alignment = []
    for target_word in target_words:
        by_token = [sum(column) for column in zip(*attention[target_word], strict=True)]
        by_word = [sum(by_token[source_word]) for source_word in source_words]
        total = max(sum(by_word), 1e-9)
        alignment.append([share / total for share in by_word])
    return alignment


def chained(first: Matrix, second: Matrix) -> Matrix:
    """Return the alignment of a translation that was made in two steps, from that of each step."""
    columns = list(zip(*first, strict=True))
    return [[sum(map(mul, row, column)) for column in columns] for row in second]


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
