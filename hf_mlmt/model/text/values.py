"""Which words, numbers and symbols of a sentence become values too, because the model might damage them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from itertools import groupby, pairwise

import regex

from .cleaning import clean
from .parts import OBJECT, SCRIPT, UNSPACED, Kind, Part, is_part_of_writing
from .punctuation import nearest_plain
from .quantities import WHOLE_QUANTITY, is_checked

Reads = Callable[[str], bool]  # whether the tokenizer carries a text

WITHOUT_SPACES = rf"{UNSPACED}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}"
_TOKEN = regex.compile(
    rf"(?P<VALUE>{OBJECT})|(?P<NUMBER>{WHOLE_QUANTITY})|(?P<SPACE>\s+)"
    rf"|(?P<SYLLABLE>[{WITHOUT_SPACES}]\p{{M}}*)|(?P<WORD>(?:(?![{WITHOUT_SPACES}])[\p{{L}}\p{{M}}\p{{Cf}}])+)"
    r"|(?P<SYMBOL>[\p{S}\p{N}\\]\p{M}*)|(?P<PUNCTUATION>.)",
    regex.DOTALL,
)
_JOINING = frozenset("-/:._")  # as in {day}/{month}, which a model would take apart


class ProtectionLevel(IntEnum):
    """How much is kept from the model. A sentence that it damages is translated again at the next level."""

    STAND_INS = 0  # for placeholders, addresses, code, and what the tokenizer would lose
    NUMBERS_TOO = 1  # and symbols
    REMOVED = 2  # all are taken out, and put back as tags are


class _Class(Enum):
    VALUE = auto()
    NUMBER = auto()
    SPACE = auto()
    SYLLABLE = auto()  # of a script that has no spaces between words
    WORD = auto()
    SYMBOL = auto()
    PUNCTUATION = auto()
    MARKUP = auto()


@dataclass
class _Token:
    kind: _Class
    text: str  # as the model would get it
    parts: Sequence[Part]  # one for each character
    is_value: bool = False


def with_values(parts: Sequence[Part], level: ProtectionLevel, reads: Reads | None) -> list[Part]:
    """Return a sentence's parts with cleaned words, its spaces apart, and a value for all that must not change.

    Args:
        reads: Is only needed for a sentence of which the tokenizer has lost something.
    """
    if len(parts) == 1 and parts[0].read_as == parts[0].typed and not level and reads is None:
        return [Part(Kind.WORDS, clean(parts[0].typed))]
    tokens = list(_tokens(parts))
    _carry_entities(tokens)
    if reads is not None:
        _carry_lost(tokens, reads)
    if level >= ProtectionLevel.NUMBERS_TOO:
        for token in tokens:
            token.is_value |= token.kind != _Class.MARKUP and (is_checked(token.text) or _is_escaped_and(token))
    _carry_numbers_at_markup(tokens)
    _carry_neighbours(tokens)
    _carry_neighbours(tokens[::-1])
    _carry_joints(tokens)
    return list(_as_parts(tokens, Kind.MARKUP if level == ProtectionLevel.REMOVED else Kind.VALUE))


def _tokens(parts: Sequence[Part]) -> Iterator[_Token]:
    for is_markup, run in groupby(parts, key=lambda part: part.is_markup):
        if is_markup:
            yield from (_Token(_Class.MARKUP, "", [part]) for part in run)
            continue
        characters = [character for part in run for character in _by_character(part)]
        for found in _TOKEN.finditer("".join(character.read_as for character in characters)):
            kind = _Class[str(found.lastgroup)]
            yield _Token(kind, found[0], characters[found.start() : found.end()], kind == _Class.VALUE)


def _by_character(part: Part) -> list[Part]:
    if part.kind == Kind.VALUE or part.character:
        return [part]
    # Cleaning would take away the spaces at the ends.
    return [Part(Kind.WORDS, character) for character in clean(f"|{part.typed}|")[1:-1]]


def _is_escaped_and(token: _Token) -> bool:
    return token.parts[0].character == "&"


def _carry_entities(tokens: Sequence[_Token]) -> None:
    """The model gets letters and punctuation in place of their entities. Any other entity comes through as typed."""
    has_bare_and = any(token.text == "&" and not _is_escaped_and(token) for token in tokens)
    for number, token in enumerate(tokens):
        escaped = [part.character for part in token.parts if part.character]
        if not escaped:
            continue
        is_at_number = any(other.kind == _Class.NUMBER for other in tokens[max(0, number - 1) : number + 2])
        is_range_or_sign = is_at_number and nearest_plain(escaped[0]).strip() == "-"
        is_ambiguous = has_bare_and and _is_escaped_and(token)  # in the translation, nothing tells the two apart
        token.is_value |= is_range_or_sign or is_ambiguous or not all(map(is_part_of_writing, escaped))


def _carry_lost(tokens: Sequence[_Token], reads: Reads) -> None:
    before = ""  # a token may be cut into other pieces after another than after a space
    for token in tokens:
        if token.is_value or token.kind in (_Class.SPACE, _Class.MARKUP):
            before = ""
            continue
        if not reads(before + token.text):
            plain = nearest_plain(token.text)
            token.is_value = plain == token.text or not reads(before + plain)
            token.text = token.text if token.is_value else plain
        before = "" if token.is_value or not reads(token.text) else token.text


def _carry_numbers_at_markup(tokens: Sequence[_Token]) -> None:
    """Without the markup between them, two numbers would be read as one, and so would a number and a word."""
    before = None
    between: set[_Class] = set()
    for token in tokens:
        if token.kind in (_Class.MARKUP, _Class.SPACE):
            between.add(token.kind)
            continue
        if before is not None and _Class.MARKUP in between:
            for one, other in [(before, token), (token, before)]:
                touches_word = other.kind in (_Class.WORD, _Class.VALUE) and _Class.SPACE not in between
                one.is_value |= one.kind == _Class.NUMBER and (other.kind == _Class.NUMBER or touches_word)
        before = token
        between.clear()


def _carry_neighbours(tokens: Sequence[_Token]) -> None:
    """Extend each value to what belongs to it among the next tokens, as in `1½`, `< 5` and `H<sub>2</sub>O`."""
    for number, (token, following) in enumerate(pairwise(tokens)):
        if not token.is_value:
            continue
        is_script = token.parts[0].name == SCRIPT
        if following.kind == _Class.NUMBER or (is_script and following.kind == _Class.WORD):
            following.is_value = True
        if token.kind == _Class.SYMBOL and following.kind == _Class.SPACE:
            for beyond in tokens[number + 2 : number + 3]:
                if beyond.kind == _Class.NUMBER:
                    following.is_value = beyond.is_value = True


def _carry_joints(tokens: Sequence[_Token]) -> None:
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if before.is_value and after.is_value:
            is_in_name = token.kind == _Class.SPACE and {before.kind, after.kind} <= {_Class.WORD, _Class.SYLLABLE}
            token.is_value |= is_in_name or token.text in _JOINING


def _as_parts(tokens: Sequence[_Token], kind_of_values: Kind) -> Iterator[Part]:
    for is_value, run in groupby(tokens, key=lambda token: token.is_value):
        if is_value:
            yield Part(kind_of_values, "".join(part.typed for token in run for part in token.parts))
            continue
        for token in run:
            if token.kind == _Class.SPACE:
                yield Part(Kind.SPACE, token.text)
            elif token.kind == _Class.MARKUP:
                yield token.parts[0]
            elif token.text:
                yield Part(Kind.WORDS, token.text)
