"""Putting markup into a translation, at the words that translate the words where it stood."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import exp
from operator import sub
from typing import NamedTuple

from ..decoding.hypotheses import Matrix
from .masking import Markup, Masked
from .parts import UNSPACED, Kind

# `\w` would cut a word at each vowel sign of an Indic script.
_IN_WORD = f"[^\\s!-/:-@\\[-`{{-~¡«»¿،؛؟।\u2010-\u2027\u3000-\u303f\uff01-\uff1f{UNSPACED}]"
_WORD = re.compile(rf"{_IN_WORD}+(?:[-'’.,](?<=\d.)\d+|[-'’]{_IN_WORD}+)*|\S")
# A word belongs inside a pair of tags if this share of its attention goes to the words that they enclosed.
LEAST_ATTENTION = 0.4


class _Span(NamedTuple):
    """A run of words or of markup, by their indices. As in a slice, `stop` is not included."""

    start: int
    stop: int


@dataclass
class Gap:
    """The markup between two words of a translation. Each text comes with a rank, which orders it on its side.

    Attributes:
        on_left: The markup that is attached to the word before.
        on_right: The markup that is attached to the word after.
        is_tight: Whether the markup takes the place of the space.
    """

    on_left: list[tuple[float, str]] = field(default_factory=list)
    on_right: list[tuple[float, str]] = field(default_factory=list)
    is_tight: bool = False


@dataclass(frozen=True)
class _Element:
    """A pair of tags around some words, or else a run of markup that moves as a whole."""

    markup: _Span
    is_pair: bool


@dataclass(frozen=True)
class _Level:
    """The markup and the words inside one pair of tags, or those of the whole sentence at depth 0."""

    markup: _Span
    source: _Span
    translation: _Span
    depth: int


def word_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and the end of each word and each punctuation mark."""
    return [match.span() for match in _WORD.finditer(text)]


def align_by_position(source: str, translation: str) -> Matrix:
    """Return an alignment, `[translation's words, source's words]`, which assumes that the word order is kept."""
    columns = _relative_positions(source)
    alignment = []
    for row in _relative_positions(translation):
        weights = [exp(-4 * len(columns) * abs(row - column)) for column in columns]
        total = sum(weights)
        alignment.append([weight / total for weight in weights])
    return alignment


def _relative_positions(text: str) -> list[float]:
    """Return the middle of each word on a scale from 0 to 1."""
    words = len(word_spans(text))
    return [(word + 0.5) / words for word in range(words)]


def needs_alignment(masked: Masked) -> bool:
    """Return whether some markup is inside the sentence, so that its place depends on which words belong together."""
    return any(0 < markup.position < len(masked.text) for markup in masked.markup)


def place_markup(masked: Masked, translation: str, alignment: Matrix) -> list[Gap]:
    """Return the gap before each word of a translation, and the gap after the last. Pairs stay properly nested.

    `alignment` is `[translation's words, source's words]`, and each of its rows sums to 1.
    """
    return _Placement(masked, translation, alignment).fill_gaps()


class _Placement:
    """Fills the gaps of one translation, from the outermost markup inwards. Gap n lies before word n."""

    def __init__(self, masked: Masked, translation: str, alignment: Matrix) -> None:
        self.markup = masked.markup
        self.closings = _closings(masked.markup)

        source_words = word_spans(masked.text)
        self.source_starts = [start for start, _ in source_words]
        self.source_ends = [end for _, end in source_words]
        self.is_alphanumeric = [masked.text[start].isalnum() for start in self.source_starts] + [False]

        words = word_spans(translation)
        self.gaps = [Gap() for _ in range(len(words) + 1)]
        self.has_space = [False, *(end < start for (_, end), (start, _) in pairwise(words)), False]
        # Row n has, for each word of the translation, the share that comes from the first n words of the source.
        sums = [accumulate(row, initial=0.0) for row in alignment]
        self.shares_before = list(zip(*sums, strict=True)) or [()] * (len(source_words) + 1)

    def fill_gaps(self) -> list[Gap]:
        whole = _Level(
            markup=_Span(0, len(self.markup)),
            source=_Span(0, len(self.source_starts)),
            translation=_Span(0, len(self.gaps) - 1),
            depth=0,
        )
        # Tags may be nested to any depth, so this is a loop and not a recursion.
        levels = [whole]
        while levels:
            levels += self._place_level(levels.pop())
        return self.gaps

    def _place_level(self, level: _Level) -> list[_Level]:
        """Place the outermost markup of a level, and return the levels inside it."""
        inner_levels = []
        singles = []
        taken: list[_Span] = []
        for element in self._elements(level.markup):
            source = self._source_words(element)
            words = self._words_for(source, level, taken) if element.is_pair else None
            if words is None:
                singles.append(element)
                continue
            taken.append(words)
            opening = element.markup.start
            closing = element.markup.stop - 1
            self.gaps[words.start].on_right.append((level.depth + 0.5, self.markup[opening].part.typed))
            self.gaps[words.stop].on_left.append((-level.depth - 0.5, self.markup[closing].part.typed))
            inner_levels.append(_Level(_Span(opening + 1, closing), source, words, level.depth + 1))
        if singles:
            self._place_singles(singles, level, taken)
        return inner_levels

    def _place_singles(self, singles: Sequence[_Element], level: _Level, taken: Sequence[_Span]) -> None:
        """Place the elements that enclose no words, outside the pairs of this level.

        They keep their order, since a tag may be closed or opened in another sentence.
        """
        inside_pairs: set[int] = set()
        for words in taken:
            inside_pairs.update(range(words.start + 1, words.stop))
        free = [gap for gap in range(level.translation.start, level.translation.stop + 1) if gap not in inside_pairs]
        for element in singles:
            gap = self._gap_for(element, level, free)
            self._put_single(element, gap, level)
            free = free[free.index(gap) :]
            # Of two elements that each stood for a space, the second goes to a later space if there is one.
            if self.markup[element.markup.start].separates and len(free) > 1:
                free = free[1:]

    def _elements(self, markup: _Span) -> list[_Element]:
        """Divide a level's markup into its outermost elements."""
        elements: list[_Element] = []
        start = markup.start
        while start < markup.stop:
            stop = self.closings.get(start, start) + 1
            position = self.markup[start].position
            is_pair = self.markup[stop - 1].position > position
            follows_single = bool(elements) and not elements[-1].is_pair
            if follows_single and not is_pair and self.markup[start - 1].position == position:
                start = elements.pop().markup.start
            elements.append(_Element(_Span(start, stop), is_pair))
            start = stop
        return elements

    def _source_words(self, element: _Element) -> _Span:
        """Return the words of the source that an element encloses. The span of a single starts at the next word."""
        start = bisect_right(self.source_ends, self.markup[element.markup.start].position)
        stop = bisect_left(self.source_starts, self.markup[element.markup.stop - 1].position)
        return _Span(start, stop)

    def _words_for(self, source: _Span, level: _Level, taken: Sequence[_Span]) -> _Span | None:
        """Return the run of free words of the translation that comes most from these words of the source."""
        if source == level.source and level.translation.start < level.translation.stop and not taken:
            return level.translation
        shares = list(map(sub, self.shares_before[source.stop], self.shares_before[source.start]))
        edges = [level.translation.start]
        for words in sorted(taken):
            edges += words
        edges.append(level.translation.stop)

        # This is Kadane's search for the run with the largest sum, within each stretch of free words.
        best = None
        best_total = -1.0
        for free_start, free_stop in zip(edges[::2], edges[1::2], strict=True):
            total = 0.0
            for word in range(free_start, free_stop):
                if total <= 0:
                    start = word
                    total = 0.0
                total += shares[word] - LEAST_ATTENTION
                if total > best_total:
                    best = (start, word + 1)
                    best_total = total
        return None if best is None else _Span(*best)

    def _gap_for(self, element: _Element, level: _Level, free: list[int]) -> int:
        """Return the gap that best divides the words that come from before an element from those that come after."""
        words_before = self._source_words(element).start
        if words_before <= level.source.start:
            return free[0]
        if words_before >= level.source.stop:
            return free[-1]
        if self.markup[element.markup.start].separates:
            free = [gap for gap in free if self.has_space[gap]] or free
        # Each word votes between +1, if it comes from before the element, and -1, if it comes from after it.
        votes = [2 * share - 1 for share in self.shares_before[words_before]]
        votes_before_gap = [0.0, *accumulate(votes)]
        return max(free, key=votes_before_gap.__getitem__)

    def _put_single(self, element: _Element, gap: int, level: _Level) -> None:
        """Attach an element to the word before a gap or to the word after it, with the spaces that it had."""
        run = self.markup[element.markup.start : element.markup.stop]
        text = run[0].part.typed + "".join(markup.space_before + markup.part.typed for markup in run[1:])
        space_before = run[0].space_before
        space_after = run[-1].space_after
        stood_before_word = self.is_alphanumeric[self._source_words(element).start]
        has_next_word = gap < level.translation.stop

        led_word = stood_before_word and space_before and not space_after
        if has_next_word and (gap == level.translation.start or led_word):
            self.gaps[gap].on_right.append((level.depth, text + space_after))
            return
        would_run_into_word = has_next_word and stood_before_word and not self.has_space[gap]
        if would_run_into_word:
            text += space_after
        self.gaps[gap].on_left.append((-level.depth, space_before + text))
        self.gaps[gap].is_tight |= run[0].separates


def _closings(all_markup: Sequence[Markup]) -> dict[int, int]:
    """Map the index of each opening to that of its closing. Of two pairs that cross, the inner becomes two singles."""
    closings = {}
    still_open: list[int] = []
    open_by_name: dict[str, int] = {}
    for index, markup in enumerate(all_markup):
        name = markup.part.name
        if markup.part.kind == Kind.OPENING:
            still_open.append(index)
            open_by_name[name] = open_by_name.get(name, 0) + 1
        while markup.part.kind == Kind.CLOSING and open_by_name.get(name):
            opening = still_open.pop()
            opening_name = all_markup[opening].part.name
            open_by_name[opening_name] -= 1
            if opening_name == name:
                closings[opening] = index
                break
    return closings
