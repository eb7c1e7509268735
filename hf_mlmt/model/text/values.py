"""Which words, numbers and symbols of a sentence become values too, because the model might damage them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from itertools import groupby, pairwise

import regex

from .cleaning import clean
from .parts import OBJECT, SCRIPT, UNSPACED, Kind, Part, as_typed, is_part_of_writing
from .punctuation import nearest_plain
from .quantities import WHOLE_QUANTITY, is_checked

# Such a function tells whether the tokenizer can carry a text.
Reads = Callable[[str], bool]

WITHOUT_SPACES = rf"{UNSPACED}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}"
_TOKEN = regex.compile(
    rf"(?P<VALUE>{OBJECT})|(?P<NUMBER>{WHOLE_QUANTITY})|(?P<SPACE>\s+)"
    rf"|(?P<SYLLABLE>[{WITHOUT_SPACES}]\p{{M}}*)|(?P<WORD>(?:(?![{WITHOUT_SPACES}])[\p{{L}}\p{{M}}\p{{Cf}}])+)"
    r"|(?P<SYMBOL>[\p{S}\p{N}\\]\p{M}*)|(?P<PUNCTUATION>.)",
    regex.DOTALL,
)
# These join two values into one, as in {day}/{month}, which a model would take apart.
_JOINING = frozenset("-/:._")


class ProtectionLevel(IntEnum):
    """How much is kept from the model. A sentence that the model damages is translated again at the next level."""

    STAND_INS = 0  # Placeholders, addresses, code and whatever the tokenizer would lose get stand-ins.
    NUMBERS_TOO = 1  # Numbers and symbols get stand-ins too.
    REMOVED = 2  # All of these are taken out, and put back as markup is.


class _TokenKind(Enum):
    """All but `MARKUP` are named as the groups of `_TOKEN` are."""

    VALUE = auto()
    NUMBER = auto()
    SPACE = auto()
    SYLLABLE = auto()  # A script without spaces between its words is divided into these.
    WORD = auto()
    SYMBOL = auto()
    PUNCTUATION = auto()
    MARKUP = auto()


@dataclass
class _Token:
    """A word, a number or the like, with its text as the model would get it, and one part for each character."""

    kind: _TokenKind
    text: str
    parts: Sequence[Part]
    is_value: bool = False


def with_values(parts: Sequence[Part], level: ProtectionLevel, reads: Reads | None) -> list[Part]:
    """Return a sentence's parts with cleaned words, separate spaces, and a value for all that must not change.

    `reads` is only needed for a sentence of which the tokenizer has lost something.
    """
    is_plain_text = len(parts) == 1 and parts[0].read_as == parts[0].typed
    if is_plain_text and level == ProtectionLevel.STAND_INS and reads is None:
        return [Part(Kind.WORDS, clean(parts[0].typed))]

    tokens = list(_split_into_tokens(parts))
    _protect_entities(tokens)
    if reads is not None:
        _protect_unreadable(tokens, reads)
    if level >= ProtectionLevel.NUMBERS_TOO:
        _protect_numbers_and_symbols(tokens)
    _protect_numbers_at_markup(tokens)
    _extend_values(tokens)
    _extend_values(tokens[::-1])
    _join_values(tokens)
    kind_of_values = Kind.MARKUP if level == ProtectionLevel.REMOVED else Kind.VALUE
    return list(_tokens_as_parts(tokens, kind_of_values))


def _split_into_tokens(parts: Sequence[Part]) -> Iterator[_Token]:
    for is_markup, run in groupby(parts, key=lambda part: part.is_markup):
        if is_markup:
            for part in run:
                yield _Token(_TokenKind.MARKUP, "", [part])
            continue
        characters = []
        for part in run:
            characters += _by_character(part)
        text = "".join(character.read_as for character in characters)
        for match in _TOKEN.finditer(text):
            kind = _TokenKind[str(match.lastgroup)]
            yield _Token(kind, match[0], characters[match.start() : match.end()], is_value=kind == _TokenKind.VALUE)


def _by_character(part: Part) -> list[Part]:
    """Return one part for each character that a reader sees."""
    if part.kind == Kind.VALUE or part.character:
        return [part]
    # The bars keep `clean` from taking away the spaces at the ends.
    cleaned = clean(f"|{part.typed}|")[1:-1]
    return [Part(Kind.WORDS, character) for character in cleaned]


def _is_escaped_ampersand(token: _Token) -> bool:
    return token.parts[0].character == "&"


def _protect_entities(tokens: Sequence[_Token]) -> None:
    """Make values of the entities, except of those for letters and punctuation, which the model gets as characters."""
    has_bare_ampersand = any(token.text == "&" and not _is_escaped_ampersand(token) for token in tokens)
    for index, token in enumerate(tokens):
        escaped = [part.character for part in token.parts if part.character]
        if not escaped:
            continue
        nearby = tokens[max(0, index - 1) : index + 2]
        is_at_number = any(other.kind == _TokenKind.NUMBER for other in nearby)
        is_range_or_sign = is_at_number and nearest_plain(escaped[0]).strip() == "-"
        # In the translation, nothing would tell `&` from `&amp;`.
        is_ambiguous = has_bare_ampersand and _is_escaped_ampersand(token)
        if is_range_or_sign or is_ambiguous or not all(map(is_part_of_writing, escaped)):
            token.is_value = True


def _protect_unreadable(tokens: Sequence[_Token], reads: Reads) -> None:
    """Make values of the tokens that the tokenizer would lose, unless it can read their nearest plain form."""
    # A token may be cut into other subwords after another token than after a space.
    context = ""
    for token in tokens:
        if token.is_value or token.kind in (_TokenKind.SPACE, _TokenKind.MARKUP):
            context = ""
            continue
        if not reads(context + token.text):
            plain = nearest_plain(token.text)
            if plain != token.text and reads(context + plain):
                token.text = plain
            else:
                token.is_value = True
        context = "" if token.is_value or not reads(token.text) else token.text


def _protect_numbers_and_symbols(tokens: Sequence[_Token]) -> None:
    for token in tokens:
        if token.kind != _TokenKind.MARKUP and (is_checked(token.text) or _is_escaped_ampersand(token)):
            token.is_value = True


def _protect_numbers_at_markup(tokens: Sequence[_Token]) -> None:
    """Make a value of a number that only markup keeps apart from another number, or from a word."""
    previous = None
    between: set[_TokenKind] = set()
    for token in tokens:
        if token.kind in (_TokenKind.MARKUP, _TokenKind.SPACE):
            between.add(token.kind)
            continue
        if previous is not None and _TokenKind.MARKUP in between:
            has_space = _TokenKind.SPACE in between
            previous.is_value |= _is_number_that_would_merge(previous, token, has_space)
            token.is_value |= _is_number_that_would_merge(token, previous, has_space)
        previous = token
        between.clear()


def _is_number_that_would_merge(token: _Token, neighbour: _Token, has_space: bool) -> bool:
    if token.kind != _TokenKind.NUMBER:
        return False
    touches_word = neighbour.kind in (_TokenKind.WORD, _TokenKind.VALUE) and not has_space
    return neighbour.kind == _TokenKind.NUMBER or touches_word


def _extend_values(tokens: Sequence[_Token]) -> None:
    """Extend each value over the next tokens that belong to it, as in `1½`, `< 5` and `H<sub>2</sub>O`."""
    for index, (token, following) in enumerate(pairwise(tokens)):
        if not token.is_value:
            continue
        is_script = token.parts[0].name == SCRIPT
        if following.kind == _TokenKind.NUMBER or (is_script and following.kind == _TokenKind.WORD):
            following.is_value = True
        if token.kind == _TokenKind.SYMBOL and following.kind == _TokenKind.SPACE and index + 2 < len(tokens):
            after_space = tokens[index + 2]
            if after_space.kind == _TokenKind.NUMBER:
                following.is_value = True
                after_space.is_value = True


def _join_values(tokens: Sequence[_Token]) -> None:
    """Make one value of two that a joining character connects, or that are two words of a name."""
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if before.is_value and after.is_value:
            are_words = {before.kind, after.kind} <= {_TokenKind.WORD, _TokenKind.SYLLABLE}
            if (are_words and token.kind == _TokenKind.SPACE) or token.text in _JOINING:
                token.is_value = True


def _tokens_as_parts(tokens: Sequence[_Token], kind_of_values: Kind) -> Iterator[Part]:
    """Yield one part for each run of values, and one for each other token."""
    for is_value, run in groupby(tokens, key=lambda token: token.is_value):
        if is_value:
            yield Part(kind_of_values, "".join(as_typed(token.parts) for token in run))
            continue
        for token in run:
            if token.kind == _TokenKind.SPACE:
                yield Part(Kind.SPACE, token.text)
            elif token.kind == _TokenKind.MARKUP:
                yield token.parts[0]
            elif token.text:
                yield Part(Kind.WORDS, token.text)
