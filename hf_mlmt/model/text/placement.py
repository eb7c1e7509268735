"""Putting markup into a translation, at the words that translate those it stood at."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from .masking import Mark, Masked
from .parts import UNSPACED, Kind

# Not \w, which would cut a word at each vowel sign of an Indic script.
_IN_WORD = f"[^\\s!-/:-@\\[-`{{-~¡«»¿،؛؟।\u2010-\u2027\u3000-\u303f\uff01-\uff1f{UNSPACED}]"
_WORD = re.compile(rf"{_IN_WORD}+(?:[-'’.,](?<=\d.)\d+|[-'’]{_IN_WORD}+)*|\S")
LEAST_ATTENTION = 0.4  # the share of a word's attention that makes it part of an element

Range = tuple[int, int]  # its first member, and the one after its last


@dataclass
class Gap:
    """The markup between two words of a translation. Each text has a rank, which orders it among the others."""

    on_left: list[tuple[float, str]] = field(default_factory=list)  # holds on to the word before
    on_right: list[tuple[float, str]] = field(default_factory=list)
    is_tight: bool = False  # whether the markup takes the place of the space


@dataclass(frozen=True)
class _Element:
    """A pair of tags around some words, or else a run of markup that moves as one thing."""

    marks: Range
    is_pair: bool


@dataclass(frozen=True)
class _Level:
    """What is inside one pair of tags."""

    marks: Range
    source: Range  # of words
    translation: Range
    depth: int


def word_spans(text: str) -> list[Range]:
    """Return the start and the end of each word and each punctuation mark."""
    return [found.span() for found in _WORD.finditer(text)]


def by_position(source: str, translation: str) -> Tensor:
    """Return an alignment, `[translation's words, source's words]`, for a translation that keeps the order."""
    rows, columns = ((torch.arange(n) + 0.5) / n for n in (len(word_spans(translation)), len(word_spans(source))))
    return (-4 * len(columns) * (rows[:, None] - columns).abs()).softmax(1)


def needs_alignment(masked: Masked) -> bool:
    """Return whether the place of some markup depends on which words belong together."""
    return any(0 < mark.position < len(masked.text) for mark in masked.marks)


class Placement:
    """`alignment` has, for each word of the translation, its shares in the words of the source."""

    def __init__(self, masked: Masked, translation: str, alignment: Tensor) -> None:
        self.marks = masked.marks
        self.closings = _closings(masked.marks)
        source_words = word_spans(masked.text)
        self.source_starts = [start for start, _ in source_words]
        self.source_ends = [end for _, end in source_words]
        self.begins_word = [masked.text[start].isalnum() for start in self.source_starts] + [False]
        words = word_spans(translation)
        self.has_space = [False, *(end < start for (_, end), (start, _) in pairwise(words)), False]
        # Row n has each word's share in the first n words of the source.
        self.shares_before = torch.cat([alignment.new_zeros(len(words), 1), alignment.cumsum(1)], dim=1).T
        self.gaps = [Gap() for _ in range(len(words) + 1)]

    def placed(self) -> list[Gap]:
        """Return the gap before each word, and the one after the last. Pairs stay properly nested."""
        levels = [_Level((0, len(self.marks)), (0, len(self.source_starts)), (0, len(self.gaps) - 1), 0)]
        while levels:  # without recursion, since tags may be nested to any depth
            levels += self._place_level(levels.pop())
        return self.gaps

    def _place_level(self, level: _Level) -> list[_Level]:
        """Place the outermost markup of a level, and return the levels inside it."""
        first, last = level.translation
        inner = []
        singles = []
        taken: list[Range] = []
        for element in self._elements(level.marks):
            opening, end = element.marks
            source = self._source_words(element)
            words = self._words_for(source, level, taken) if element.is_pair else None
            if words is None:
                singles.append(element)
                continue
            taken.append(words)
            self.gaps[words[0]].on_right.append((level.depth + 0.5, self.marks[opening].part.typed))
            self.gaps[words[1]].on_left.append((-level.depth - 0.5, self.marks[end - 1].part.typed))
            inner.append(_Level((opening + 1, end - 1), source, words, level.depth + 1))
        if singles:
            inside = {gap for start, stop in taken for gap in range(start + 1, stop)}
            free = [gap for gap in range(first, last + 1) if gap not in inside]
            # These keep their order, since a tag may be closed or opened in another sentence.
            for element in singles:
                gap = self._gap_for(element, level, free)
                # Of two things that each stood for a space, the second goes to a later space if there is one.
                later = free[free.index(gap) :]
                free = later[1:] if self.marks[element.marks[0]].separates and later[1:] else later
                self._put_single(element, gap, level)
        return inner

    def _elements(self, marks: Range) -> list[_Element]:
        elements: list[_Element] = []
        start = marks[0]
        while start < marks[1]:
            end = self.closings.get(start, start) + 1
            position = self.marks[start].position
            is_pair = self.marks[end - 1].position > position
            previous = elements[-1] if elements else None
            if previous and not (is_pair or previous.is_pair) and self.marks[start - 1].position == position:
                start = elements.pop().marks[0]
            elements.append(_Element((start, end), is_pair))
            start = end
        return elements

    def _source_words(self, element: _Element) -> Range:
        opening, end = element.marks
        first = bisect_right(self.source_ends, self.marks[opening].position)
        return first, bisect_left(self.source_starts, self.marks[end - 1].position)

    def _words_for(self, source: Range, level: _Level, taken: Sequence[Range]) -> Range | None:
        """Return the run of free words that comes most from what a pair of tags encloses."""
        first, last = level.translation
        if source == level.source and first < last and not taken:
            return level.translation
        shares = (self.shares_before[source[1]] - self.shares_before[source[0]]).tolist()
        best = None
        most = -1.0
        edges = [first, *(edge for words in sorted(taken) for edge in words), last]
        for free_start, free_end in zip(edges[::2], edges[1::2], strict=True):
            total = 0.0
            for word in range(free_start, free_end):
                if total <= 0:
                    start = word
                    total = 0.0
                total += shares[word] - LEAST_ATTENTION
                if total > most:
                    best = (start, word + 1)
                    most = total
        return best

    def _gap_for(self, element: _Element, level: _Level, free: list[int]) -> int:
        """Return the gap that best divides what comes from before a thing from what comes from after it."""
        words_before = self._source_words(element)[0]
        if words_before <= level.source[0]:
            return free[0]
        if words_before >= level.source[1]:
            return free[-1]
        if self.marks[element.marks[0]].separates:
            free = [gap for gap in free if self.has_space[gap]] or free
        leads = [0.0, *accumulate((2 * self.shares_before[words_before] - 1).tolist())]
        return max(free, key=leads.__getitem__)

    def _put_single(self, element: _Element, gap: int, level: _Level) -> None:
        marks = self.marks[slice(*element.marks)]
        text = marks[0].part.typed + "".join(mark.space_before + mark.part.typed for mark in marks[1:])
        before, after = marks[0].space_before, marks[-1].space_after
        first, last = level.translation
        leads_word = before and not after and self.begins_word[self._source_words(element)[0]]
        if gap < last and (gap == first or leads_word):
            self.gaps[gap].on_right.append((level.depth, text + after))
            return
        runs_into_word = gap < last and not self.has_space[gap] and self.begins_word[self._source_words(element)[0]]
        self.gaps[gap].on_left.append((-level.depth, before + text + (after if runs_into_word else "")))
        self.gaps[gap].is_tight |= marks[0].separates


def _closings(marks: Sequence[Mark]) -> dict[int, int]:
    """Map each opening to its closing. Of two pairs that cross, the inner is left as two single things."""
    closings = {}
    still_open: list[int] = []
    open_by_name: dict[str, int] = {}
    for index, mark in enumerate(marks):
        name = mark.part.name
        if mark.part.kind == Kind.OPENING:
            still_open.append(index)
            open_by_name[name] = open_by_name.get(name, 0) + 1
        while mark.part.kind == Kind.CLOSING and open_by_name.get(name):
            opening = still_open.pop()
            open_by_name[marks[opening].part.name] -= 1
            if marks[opening].part.name == name:
                closings[opening] = index
                break
    return closings
