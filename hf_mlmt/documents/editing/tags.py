"""Inline markup as numbered tags, which a model's engine can move and a reviewer can read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby

from hf_mlmt.model.text.parts import LINK, Kind, Part, as_typed, parse

_TAG = re.compile(r"(</?([0-9]+)/?>)")
_SPACES = re.compile(r"[ \t\r\n\f]+")


@dataclass(frozen=True, eq=False)
class Code:
    """A stretch of a document's own markup within a text.

    Attributes:
        kind: Whether it stands for a word, between words or between sentences, or opens or closes a pair.
        pieces: What is written for it: text as it is, and slices of the file, with any translations inside them.
        name: What an opening and its closing have in common.
        is_link: Whether it opens a link, which must keep some words, and cannot be inside another.
    """

    kind: Kind
    pieces: tuple[str | slice, ...]
    name: str = ""
    is_link: bool = False


Item = str | Code


def code_at(kind: Kind, start: int, end: int, name: str = "", is_link: bool = False) -> Code:
    """Return the code that is written as this stretch of the file."""
    return Code(kind, (slice(start, end),), name, is_link)


class TaggedText:
    """A text with inline markup. The white space and the markup around all of it are no part of its segment.

    Args:
        items: The text and the codes, in their order.
        joins_lines: Whether any white space is one space, as in HTML.
    """

    def __init__(self, items: Sequence[Item], joins_lines: bool = False) -> None:
        items, self._closings = _paired(_with_joined_texts(items))
        self._before, self._items, self._after = _split_off_edges(items, self._closings)
        self._joins_lines = joins_lines
        if joins_lines:
            self._items = [_SPACES.sub(" ", item) if isinstance(item, str) else item for item in self._items]
        self._tags = self._numbered_tags()
        self.parts = list(self._parts())
        self.text = as_typed(self.parts)

    @property
    def has_words(self) -> bool:
        return any(part.kind == Kind.WORDS and any(map(str.isalpha, part.read_as)) for part in self.parts)

    def items_of(self, translation: str) -> list[Item]:
        """Return a translation's text and codes. Whatever its tags, each code comes once, and pairs are nested."""
        if self._joins_lines:
            translation = _SPACES.sub(" ", translation)
        codes = {tag: code for code, tag in self._tags.items()}
        pieces = _TAG.split(translation.strip())
        del pieces[2::3]  # These are the tags' numbers.
        items = self._well_formed([codes.get(piece, piece) for piece in pieces])
        return _with_joined_texts([*self._before, *items, *self._after])

    def _numbered_tags(self) -> dict[Code, str]:
        """Give each code a tag. A number that the text itself has in such a tag is left out, so that it stays text."""
        typed = {number for item in self._items if isinstance(item, str) for _, number in _TAG.findall(item)}
        numbers = (number for number in map(str, count(1)) if number not in typed)
        tags = {}
        for item in self._items:
            if isinstance(item, str) or item.kind == Kind.CLOSING:
                continue
            number = next(numbers)
            if item.kind == Kind.OPENING:
                tags[item] = f"<{number}>"
                tags[self._closings[item]] = f"</{number}>"
            else:
                tags[item] = f"<{number}/>"
        return tags

    def _parts(self) -> Iterator[Part]:
        names = {}
        for item in self._items:
            if isinstance(item, str):
                for line in item.splitlines(keepends=True):
                    yield from parse(line)
                continue
            if item.kind == Kind.OPENING:
                names[item] = LINK if item.is_link else self._tags[item]
                names[self._closings[item]] = names[item]
            yield Part(item.kind, self._tags[item], names.get(item, ""))

    def _well_formed(self, items: Sequence[Item]) -> list[Item]:
        result: list[Item] = []
        used: set[Item] = set()
        awaited: list[Code] = []  # These close the pairs that are open, with the innermost last.
        link_closing = None

        def close_down_to(closing: Code) -> None:
            while closing not in used:
                used.add(awaited[-1])
                result.append(awaited.pop())

        for item in items:
            if isinstance(item, str):
                result.append(item)
            elif item.kind == Kind.CLOSING:
                if item in awaited:
                    close_down_to(item)
            elif item not in used:
                if item.is_link:
                    if link_closing:
                        close_down_to(link_closing)
                    link_closing = self._closings[item]
                if item.kind == Kind.OPENING:
                    awaited.append(self._closings[item])
                used.add(item)
                result.append(item)
        if awaited:
            close_down_to(awaited[0])
        return result + self._left_out(used)

    def _left_out(self, used: set[Item]) -> list[Item]:
        """Return the codes that a translation lacks. A link has its own words, since nobody could follow it without."""
        items: list[Item] = []
        link_closing = None
        for item in self._items:
            if isinstance(item, str):
                if link_closing:
                    items.append(item)
            elif item not in used:
                if not link_closing and (item.is_link or item.kind == Kind.VALUE):
                    items.append(" ")
                items.append(item)
                if item.is_link:
                    link_closing = self._closings[item]
                elif item is link_closing:
                    link_closing = None
        return items


def _with_joined_texts(items: Sequence[Item]) -> list[Item]:
    joined: list[Item] = []
    for is_text, run in groupby(filter(None, items), key=lambda item: isinstance(item, str)):
        members = list(run)
        joined += ["".join(map(str, members))] if is_text else members
    return joined


def _paired(items: list[Item]) -> tuple[list[Item], dict[Code, Code]]:
    """Return the items, and the closing of each opening. One that has no partner, or crosses a pair, stands alone."""
    closings = {}
    still_open: list[Code] = []
    for item in items:
        if isinstance(item, str):
            continue
        if item.kind == Kind.OPENING:
            still_open.append(item)
        elif item.kind == Kind.CLOSING and any(opening.name == item.name for opening in reversed(still_open)):
            while still_open[-1].name != item.name:
                still_open.pop()
            closings[still_open.pop()] = item
    in_pairs = {*closings, *closings.values()}
    checked: list[Item] = []
    for item in items:
        if isinstance(item, Code) and item.kind in (Kind.OPENING, Kind.CLOSING) and item not in in_pairs:
            item = replace(item, kind=Kind.MARKUP, is_link=False)
        checked.append(item)
    return checked, closings


def _split_off_edges(items: list[Item], closings: dict[Code, Code]) -> tuple[list[Item], list[Item], list[Item]]:
    """Return what stands before the words, the words with the markup among them, and what stands after them."""
    pieces: list[Item] = []
    for item in items:
        if isinstance(item, str) and item.strip():
            words = item.strip()
            leading, _, trailing = item.partition(words)
            pieces += filter(None, [leading, words, trailing])
        else:
            pieces.append(item)
    with_words = [index for index, piece in enumerate(pieces) if _is_word(piece)]
    if not with_words:
        return items, [], []

    # A pair that has only one of its ends among the words takes the other end along.
    start = with_words[0]
    end = with_words[-1] + 1
    index_of = {piece: index for index, piece in enumerate(pieces)}
    among_words = range(start, end)
    for opening, closing in closings.items():
        if index_of[opening] in among_words or index_of[closing] in among_words:
            start = min(start, index_of[opening])
            end = max(end, index_of[closing] + 1)
    return pieces[:start], _with_joined_texts(pieces[start:end]), pieces[end:]


def _is_word(item: Item) -> bool:
    return bool(item.strip()) if isinstance(item, str) else item.kind == Kind.VALUE
