"""Masking a sentence: its values become stand-ins such as `X1`, and its markup is taken out.

The masked sentence is what the model gets. It also tells whether a translation has kept what it must.
"""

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
_SUFFIX = regex.compile(r"\p{Ll}{1,3}")  # Examples are {name}s and {n}th.
_CLOSING_PUNCTUATION = tuple(".,;:!?)")


class Value(NamedTuple):
    """What a stand-in stands for.

    If the value touched the text before or after it, the space on that side of the stand-in is only for the model.
    """

    typed: str
    touches_before: bool = False
    touches_after: bool = False


class Markup(NamedTuple):
    """A part that was taken out of the text, with the spaces that were around it."""

    part: Part
    position: int  # This is the index of a character in the masked text.
    space_before: str
    space_after: str
    separates: bool  # If so, the model got a space in its place.


@dataclass(frozen=True)
class Masked:
    """A sentence as the model gets it, and everything that was taken out.

    Attributes:
        text: What the model gets.
        start: The indentation and the list markers.
        values: The values, by the numbers of their stand-ins.
        markup: The markup, in the order of the text.
        entities: For each character that the source wrote as an entity, that entity.
    """

    text: str
    start: str = ""
    values: dict[str, Value] = field(default_factory=dict)
    markup: list[Markup] = field(default_factory=list)
    entities: dict[str, str] = field(default_factory=dict)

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
        return ANY_STAND_IN.sub(lambda match: "_" if match[1] in self.values else match[0], text)


def mask_sentence(parts: Sequence[Part], level: ProtectionLevel, reads: Reads | None = None) -> Masked:
    """Take out of a sentence what must not be translated. `reads` tells what the tokenizer can carry."""
    start, parts = _split_off_line_start(parts)
    content, joints = _content_and_joints(with_values(parts, level, reads))
    is_plain = len(parts) == 1 and len(content) == 1 and content[0].kind == Kind.WORDS and not any(joints)
    if is_plain:
        return Masked(content[0].typed, start, entities=_entities(parts, content[0].typed))

    # `joints[n]` and `spaces[n]` stand before `content[n]`, and the last of each after all the content.
    spaces = list(map(_space_between, [None, *content], joints, [*content, None]))
    is_space_added = [bool(space) and not _has_space(joint) for space, joint in zip(spaces, joints, strict=True)]
    words = "".join(space + part.read_as for space, part in zip(spaces, content, strict=False))
    free_numbers = _free_stand_in_numbers(words)

    texts = []
    length = 0
    values = {}
    markup = list(_markup_in(joints[0], position=0, separates=False))
    for index, part in enumerate(content):
        text = part.typed
        if part.kind == Kind.VALUE:
            number = next(free_numbers)
            values[number] = Value(part.typed, is_space_added[index], is_space_added[index + 1])
            text = STAND_IN.format(number)
        texts.append(spaces[index] + text)
        length += len(texts[-1])
        markup += _markup_in(joints[index + 1], position=length, separates=is_space_added[index + 1])
    return Masked("".join(texts), start, values, markup, _entities(parts, words))


def _split_off_line_start(parts: Sequence[Part]) -> tuple[str, Sequence[Part]]:
    """Return a sentence's indentation and list markers, and its parts without them."""
    if not parts or parts[0].kind != Kind.WORDS:
        return "", parts
    start = line_start(parts[0].typed)
    if not start:
        return "", parts
    first = parts[0]._replace(typed=parts[0].typed.removeprefix(start))
    return start, [first, *parts[1:]]


def _content_and_joints(parts: Sequence[Part]) -> tuple[list[Part], list[list[Part]]]:
    """Return the words and values, and the joints: the spaces and markup before, between and after them."""
    content = []
    joints: list[list[Part]] = [[]]
    for part in parts:
        if part.kind in (Kind.WORDS, Kind.VALUE):
            content.append(part)
            joints.append([])
        else:
            joints[-1].append(part)
    return content, joints


def _free_stand_in_numbers(words: str) -> Iterator[str]:
    """Yield the numbers from 1 up, except where the text itself has something that looks like that stand-in."""
    taken = set(ANY_STAND_IN.findall(words))
    return (number for number in map(str, count(1)) if number not in taken)


def _has_space(joint: Sequence[Part]) -> bool:
    return any(part.kind == Kind.SPACE for part in joint)


def _space_between(before: Part | None, joint: Sequence[Part], after: Part | None) -> str:
    """Return what the model gets in place of a joint, so that a word stays whole and two words stay apart."""
    if before is None or after is None:
        return ""
    left = before.read_as[-1]
    right = after.read_as[0]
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
        is_suffix = not joint and _SUFFIX.fullmatch(after.read_as)
        return "" if is_suffix else " "
    if not joint:
        return ""
    # One tag may be inside a word, as around its first letter. Two elements side by side are two words.
    is_between_elements = joint[0].kind == Kind.CLOSING and joint[-1].kind == Kind.OPENING
    starts_new_word = left.islower() and right.isupper()
    return " " if is_between_elements or starts_new_word else ""


def _markup_in(joint: Sequence[Part], position: int, separates: bool) -> Iterator[Markup]:
    spaces = ["", *(part.typed if part.kind == Kind.SPACE else "" for part in joint), ""]
    for space_before, part, space_after in zip(spaces, joint, spaces[2:], strict=False):
        if part.is_markup:
            yield Markup(part, position, space_before, space_after, separates)


def _entities(parts: Sequence[Part], words: str) -> dict[str, str]:
    return {part.character: part.typed for part in parts if part.character and part.character in words}
