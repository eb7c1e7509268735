"""A sentence as the model gets it, rendered from its parts, and whether a translation of that is intact."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import regex

from .parts import BLOCK_TAGS, OBJECT, Kind, Part, line_start
from .quantities import keeps_quantities, keeps_symbols
from .values import WITHOUT_SPACES, ProtectionLevel, Reads, with_values

STAND_IN = "X{}"
ANY_STAND_IN = regex.compile(r"X ?([0-9]+)")

_SPACED_LETTER = regex.compile(rf"(?![{WITHOUT_SPACES}])[\p{{L}}\p{{M}}\d{OBJECT}]")
_UNSPACED_LETTER = regex.compile(f"[{WITHOUT_SPACES}\u3000-\u303f\uff00-\uffef]")
_SUFFIX = regex.compile(r"\p{Ll}{1,3}")  # as in {name}s and {n}th
_CLOSING_PUNCTUATION = tuple(".,;:!?)")


class Value(NamedTuple):
    typed: str
    touches_before: bool = False  # whether the space before its stand-in is only there for the model
    touches_after: bool = False


class Mark(NamedTuple):
    """Markup that was taken out of the text, at one of its characters."""

    part: Part
    position: int
    space_before: str
    space_after: str
    separates: bool  # whether the model got a space in its place


@dataclass(frozen=True)
class Masked:
    text: str
    start: str = ""  # indentation and list markers
    values: dict[str, Value] = field(default_factory=dict)  # by the numbers of their stand-ins
    marks: list[Mark] = field(default_factory=list)
    entities: dict[str, str] = field(default_factory=dict)  # as which the source wrote some of its characters

    @property
    def words(self) -> str:
        """The text without the stand-ins."""
        return self._without_stand_ins(self.text)

    def is_intact_in(self, translation: str) -> bool:
        """Return whether a translation has each stand-in exactly once, and has kept the numbers and the symbols."""
        if self.values and Counter(ANY_STAND_IN.findall(translation)) != Counter(ANY_STAND_IN.findall(self.text)):
            return False
        source = self.words
        translation = self._without_stand_ins(translation)
        if "&" in self.entities and source.count("&") != translation.count("&"):
            return False
        return keeps_quantities(source, translation) and keeps_symbols(source, translation)

    def _without_stand_ins(self, text: str) -> str:
        if not self.values:
            return text
        return ANY_STAND_IN.sub(lambda found: "_" if found[1] in self.values else found[0], text)


def masked(parts: Sequence[Part], level: ProtectionLevel, reads: Reads | None = None) -> Masked:
    """Take out of a sentence what must not be translated. `reads` says what the tokenizer can carry."""
    start = ""
    if parts and parts[0].kind == Kind.WORDS and (start := line_start(parts[0].typed)):
        parts = [parts[0]._replace(typed=parts[0].typed[len(start) :]), *parts[1:]]
    content, joints = _content_and_joints(with_values(parts, level, reads))
    if len(content) == 1 and content[0].kind == Kind.WORDS and not any(joints) and len(parts) == 1:
        return Masked(content[0].typed, start, entities=_entities(parts, content[0].typed))

    neighbours = zip([None, *content], joints, [*content, None], strict=True)
    spaces = [_space_between(*three) for three in neighbours]
    is_added = [bool(space) and not _has_space(joint) for space, joint in zip(spaces, joints, strict=True)]
    words = "".join(space + part.read_as for space, part in zip(spaces, content, strict=False))
    taken = set(ANY_STAND_IN.findall(words))
    free_numbers = (number for number in map(str, count(1)) if number not in taken)

    texts = []
    length = 0
    values = {}
    marks = list(_marks(joints[0], 0, False))
    for index, part in enumerate(content):
        text = part.typed
        if part.kind == Kind.VALUE:
            number = next(free_numbers)
            values[number] = Value(part.typed, is_added[index], is_added[index + 1])
            text = STAND_IN.format(number)
        texts.append(spaces[index] + text)
        length += len(texts[-1])
        marks += _marks(joints[index + 1], length, is_added[index + 1])
    return Masked("".join(texts), start, values, marks, _entities(parts, words))


def _content_and_joints(parts: Sequence[Part]) -> tuple[list[Part], list[list[Part]]]:
    """Return the words and the values, and the spaces and the markup before, between and after them."""
    content = []
    joints: list[list[Part]] = [[]]
    for part in parts:
        if part.kind in (Kind.WORDS, Kind.VALUE):
            content.append(part)
            joints.append([])
        else:
            joints[-1].append(part)
    return content, joints


def _has_space(joint: Sequence[Part]) -> bool:
    return any(part.kind == Kind.SPACE for part in joint)


def _space_between(before: Part | None, joint: Sequence[Part], after: Part | None) -> str:
    """Return what the model gets between two things, so that a word stays whole and two words stay apart."""
    if before is None or after is None:
        return ""
    left, right = before.read_as[-1], after.read_as[0]
    if right in _CLOSING_PUNCTUATION and joint and joint[-1].is_markup:
        return ""
    if _has_space(joint):
        return joint[0].typed if len(joint) == 1 else " "
    if _UNSPACED_LETTER.match(left) or _UNSPACED_LETTER.match(right):
        return ""
    if any(part.kind in (Kind.MARKUP, Kind.BREAK) or part.name in BLOCK_TAGS for part in joint):
        return " "
    if not (_SPACED_LETTER.match(left) and _SPACED_LETTER.match(right)):
        return ""
    if OBJECT in (left, right):
        return "" if _SUFFIX.fullmatch(after.read_as) and not joint else " "
    # One tag may be inside a word, as around its first letter. Two elements side by side are two words.
    is_between_elements = bool(joint) and (joint[0].kind, joint[-1].kind) == (Kind.CLOSING, Kind.OPENING)
    return " " if is_between_elements or (joint and left.islower() and right.isupper()) else ""


def _marks(joint: Sequence[Part], position: int, separates: bool) -> Iterator[Mark]:
    spaces = ["", *(part.typed if part.kind == Kind.SPACE else "" for part in joint), ""]
    for index, part in enumerate(joint):
        if part.is_markup:
            yield Mark(part, position, spaces[index], spaces[index + 2], separates)


def _entities(parts: Sequence[Part], words: str) -> dict[str, str]:
    return {part.character: part.typed for part in parts if part.character and part.character in words}
