"""Putting markup into a translation, at the words that translate those it stood at."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import torch
from torch import Tensor

from .spans import UNSPACED

# Not \w, which would cut a word at each vowel sign of an Indic script.
_IN_WORD = f"[^\\s!-/:-@\\[-`{{-~¡«»¿،؛؟।\u2010-\u2027\u3000-\u303f\uff01-\uff1f{UNSPACED}]"
_WORD = re.compile(rf"{_IN_WORD}+(?:[-'’.,](?<=\d.)\d+|[-'’]{_IN_WORD}+)*|\S")
LEAST_ATTENTION = 0.4  # the share of a word's attention that makes it part of an element


@dataclass
class Markup:
    """A pair of tags around the characters from `start` to `end` of a source, or one thing between two of them."""

    opening: str
    start: int
    end: int
    closing: str | None = None
    spaces: tuple[bool, bool] = (False, False)  # whether a single thing has a space before it, and one after
    inside: list["Markup"] = field(default_factory=list)

    def is_at_the_ends_of(self, source: str) -> bool:
        """Return whether its place is clear without knowing which words belong together."""
        ends = self.start == 0, self.end == len(source)
        return (all if self.closing else any)(ends) and all(one.is_at_the_ends_of(source) for one in self.inside)


def word_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and the end of each word and each punctuation mark."""
    return [found.span() for found in _WORD.finditer(text)]


def by_position(source: str, translation: str) -> Tensor:
    """Return an alignment, `[translation's words, source's words]`, for a translation that keeps the order."""
    rows, columns = ((torch.arange(n) + 0.5) / n for n in (len(word_spans(translation)), len(word_spans(source))))
    return (-4 * len(columns) * (rows[:, None] - columns).abs()).softmax(1)


class Placement:
    """`alignment` has, for each word of the translation, its shares in the words of the source."""

    def __init__(self, source: str, translation: str, alignment: Tensor) -> None:
        self.source, self.translation, self.alignment = source, translation, alignment
        self.source_words, self.words = word_spans(source), word_spans(translation)

    def insertions(self, markup: Sequence[Markup]) -> list[tuple[int, str]]:
        """Return what to insert before which character of the translation, in order. Tags stay properly nested."""
        found = self._within(markup, 0, len(self.words), (0, len(self.source)))
        return [(position, text) for position, _, text in sorted(found, key=lambda one: one[:2])]

    def _within(
        self, markup: Sequence[Markup], first: int, last: int, source_range: tuple[int, int]
    ) -> list[tuple[int, int, str]]:
        """Each insertion has 0 if it holds on to the word before it, and 1 for the word after."""
        ranges: dict[int, tuple[int, int]] = {}
        for number, one in enumerate(markup):
            is_whole = (one.start, one.end) == source_range and first < last
            if one.closing and (words := (first, last) if is_whole else self._range(one, first, last, ranges)):
                ranges[number] = words
        found, earliest = [], first
        for number, one in enumerate(markup):
            if number in ranges:
                start, end = ranges[number]
                inside = self._within(one.inside, start, end, (one.start, one.end))
                found += [(self.words[start][0], 1, one.opening), *inside]
                found.append((self.words[end - 1][1], 0, one.closing or ""))
                continue
            # Single things keep their order, since a tag may be closed or opened in another sentence.
            gaps = [gap for gap in range(earliest, last + 1) if not any(a < gap < b for a, b in ranges.values())]
            at_end = gaps[0] if one.start == source_range[0] else gaps[-1] if one.start == source_range[1] else None
            earliest = self._gap(one, gaps) if at_end is None else at_end
            found.append(self._single(one, earliest, earliest == first < last, earliest == last))
        return found

    def _shares(self, start: int, end: int) -> list[float]:
        """Return how much each word of the translation comes from these characters of the source."""
        is_inside = torch.tensor([start < right and left < end for left, right in self.source_words])
        return self.alignment[:, is_inside].sum(1).tolist()

    def _range(self, one: Markup, first: int, last: int, taken: dict[int, tuple[int, int]]) -> tuple[int, int] | None:
        """Return the run of free words that comes most from what a pair of tags encloses."""
        shares, best, most, start, total = self._shares(one.start, one.end), None, -1.0, first, 0.0
        for word in range(first, last):
            if any(a <= word < b for a, b in taken.values()):
                start, total = word + 1, 0.0
                continue
            if total <= 0:
                start, total = word, 0.0
            if (total := total + shares[word] - LEAST_ATTENTION) > most:
                best, most = (start, word + 1), total
        return best

    def _gap(self, one: Markup, gaps: list[int]) -> int:
        """Return the gap that best divides what comes from before a thing from what comes from after it."""
        leads = [0.0, *accumulate(2 * share - 1 for share in self._shares(0, one.start))]
        return max(gaps, key=leads.__getitem__)

    def _single(self, one: Markup, gap: int, is_first: bool, is_last: bool) -> tuple[int, int, str]:
        text, (before, after) = _as_text(one), one.spaces
        if not self.words:
            return 0, 0, text
        if is_first or (before and not after and not is_last and self.source[one.start :].lstrip()[:1].isalnum()):
            return self.words[gap][0], 1, text + " " * after
        position = self.words[gap - 1][1]
        is_glued = after and self.translation[position : position + 1].isalnum()
        return position, 0, " " * before + text + " " * is_glued


def _as_text(one: Markup) -> str:
    return one.opening + "".join(map(_as_text, one.inside)) + (one.closing or "")
