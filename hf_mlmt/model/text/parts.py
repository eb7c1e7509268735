"""Parsing a line into typed parts: words, values that stand for a word, and markup."""

import html
import unicodedata
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

import regex

from .punctuation import nearest_plain

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # These are kana and Chinese characters.
OBJECT = "\ufffc"  # Unicode has this character for an object that is not text.


class Kind(Enum):
    """The type of a part, which decides what the model gets for it."""

    WORDS = auto()  # The model translates these.
    SPACE = auto()
    VALUE = auto()  # A value stands for a word, so the model gets a stand-in.
    MARKUP = auto()  # Markup stands between words, so the model never sees it.
    BREAK = auto()  # A break is markup that also ends a sentence.
    OPENING = auto()  # An opening and its closing are markup around some words.
    CLOSING = auto()


class Part(NamedTuple):
    """A stretch of a line that is all of one kind.

    Attributes:
        kind: Its type.
        typed: Its text, exactly as it was typed.
        name: What an opening and its closing have in common, such as `<b` or `link`.
        character: The character that it stands for, if it is an entity among the words.
    """

    kind: Kind
    typed: str
    name: str = ""
    character: str = ""

    @property
    def is_markup(self) -> bool:
        return self.kind not in (Kind.WORDS, Kind.SPACE, Kind.VALUE)

    @property
    def read_as(self) -> str:
        """The text that a reader sees, in which a value is one character."""
        if self.kind == Kind.VALUE:
            return OBJECT
        if self.is_markup:
            return ""
        return self.character or self.typed


# A subscript or an exponent has this name. It belongs to the word before it.
SCRIPT = "script"
LINK = "link"  # This is the name of a link that is no HTML tag.
_BLOCKS = "p li ul ol div table tr td th dl dt dd h1 h2 h3 h4 h5 h6 title option button blockquote caption"
_OTHER_TAGS = (
    "a b i u s q c v em wbr sup sub del ins pre nav span font mark ruby html head body form main small strong "
    "label center tbody thead header footer section article"
)
BLOCK_TAGS = frozenset(f"<{name}" for name in _BLOCKS.split())
# These are the tags of HTML and of subtitles. Any other tag that is never closed is a word, as in `Press <Enter>`.
_KNOWN_TAGS = BLOCK_TAGS | {f"<{name}" for name in _OTHER_TAGS.split()}

_IN_URL = f'[^\\s<>"`()\\\\\u3000-\u303f\uff00-\uffef{UNSPACED}]'
_URL_REST = rf"(?:{_IN_URL}|\({_IN_URL}*+\))*(?<![.,;:!?'*\]”’»…])"
_FILE_NAME = r"[\w$~%-]++(?:\.[\w$~%-]++)*+"
_PICTURE = "\U0001f000-\U0001faff\u2194-\u21d1\u2300-\u23ff\u25a0-\u27bf\u2934\u2935\u2b00-\u2bff\u3297\u3299©®™‼⁉"
_ATTRIBUTES = r"""(?:=\s*+"[^"]{0,2000}+"|=\s*+'[^']{0,2000}+'|[^<>])*+"""

# Where several patterns match at the same character, the first in this list is taken.
_PATTERNS = {
    "code": r"^\s*+(?:```++|~~~++)[\w+#.-]*+\s*+$|(?<!`)(?P<ticks>`++)[^`\n]{1,2000}+(?P=ticks)|``++"
    r"|<(?P<element>code|kbd|samp|var|script|style)\b[^<>]*+>.{0,2000}?</(?P=element)>",
    "address": r"<(?:https?://|[\w.+-]++@)[^\s<>]++>"
    rf"|(?:(?<![a-zA-Z])[a-z]{{2,10}}+://|\bwww\.|\bmailto:){_URL_REST}"
    r"|(?<![a-zA-Z0-9_.+-])[a-zA-Z0-9_.+-]++@[a-zA-Z0-9-]++(?:\.[a-zA-Z0-9-]++)++"
    rf"|(?<![\w.-])(?:[a-zA-Z0-9-]++\.)+(?:com|org|net|edu|gov|io)\b(?:/{_URL_REST})?",
    "path": rf"(?<![\w\\])(?:[A-Za-z]:|\\|%\w++%)\\(?:(?:{_FILE_NAME}(?: [A-Z(][\w()]*+)*+\\)*+{_FILE_NAME})?"
    rf"|(?<![^\s(\"“])(?:(?:~|\.\.?)/|/{_FILE_NAME}/)(?:{_FILE_NAME}/?)*+",
    "placeholder": r"\{\{[^{}\n]*+\}\}|\{%[^{}\n]*%\}|\$\{[^{}\n]*+\}|%?\{[\w.$#\[\]-]*+(?:[:!,][^{}\n]*+)?\}"
    r"|(?<!\w)\$[A-Za-z_]\w*+"
    rf"|(?<![\d%])%(?:\(\w++\)|\d++\$)?[-+#0]*+\d*+(?:\.\d++)?l{{0,2}}[sdifxXgeucr@](?![a-zA-Z])|{OBJECT}",
    "script": r"<sub>[^<>\s]{1,20}+</sub>|<sup>(?<=(?:[\d)]|\b\p{L}{1,2}|</sub>)<sup>)[^<>\s]{1,20}+</sup>",
    "footnote": r"<sup>[^<>\p{L}]{1,20}+</sup>",
    "tag": rf"<(?P<slash>/?)(?P<tag_name>[a-zA-Z][\w:-]*+|\d{{1,2}})(?:[\s./](?:{_ATTRIBUTES}|[^<>]*+))?>",
    "entity": r"&(?:[a-zA-Z][a-zA-Z0-9]{1,30}+|#\d{1,7}+|#[xX][0-9a-fA-F]{1,6}+);",
    "style_open": r"\{\\[ibus]1\}",  # Subtitles have such styles.
    "style_close": r"\{\\[ibus]0\}",
    "comment": r"<!--.{0,2000}?-->|<[\d:.]{9,}+>|\{\\[^{}]*+\}",  # A subtitle's time or style is one too.
    "link_open": r"!?\[(?=[^\[\]]{0,500}+\]\()",
    "link_close": r"\]\((?:[^()\n]|\([^()\s]*+\)){0,2000}+\)",
    "bold_open": r"(?<![\w*])\*\*(?=[^\s*][^*]{0,500}+\*\*)",
    "bold_close": r"(?<=[^\s*])\*\*(?![\w*])",
    "picture": f"(?:[#*0-9]\ufe0f?\u20e3|[{_PICTURE}][\u200d\ufe0e\ufe0f\U000e0020-\U000e007f]*+)++",
    "break": r"(?:\t|\\[nrt](?![a-z]++[{\\]))++",
}
_KINDS = {
    **dict.fromkeys(["code", "address", "path", "placeholder", "script"], Kind.VALUE),
    **dict.fromkeys(["footnote", "comment", "picture"], Kind.MARKUP),
    **dict.fromkeys(["link_open", "bold_open", "style_open"], Kind.OPENING),
    **dict.fromkeys(["link_close", "bold_close", "style_close"], Kind.CLOSING),
    "break": Kind.BREAK,
}
_SPECIAL = regex.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items()))
# Every match of `_SPECIAL` has one of these signs. Most lines have none, and this search is many times faster.
_SIGN_OF_SPECIAL = regex.compile(f"[`~<:@/\\\\{{$%&\\]*\t{OBJECT}\u20e3{_PICTURE}]|\\.\\S")
# A number with a dot is no list marker where a month and a year follow it.
_LINE_START = regex.compile(
    r"\s*+(?:(?:[-*+•◦▪–—>]|#{1,6}|\d{1,3}(?:\)|\.(?! \w+\.? \d{4}))|\(?[a-z]\)|\[[ xX]\])\s++)*+"
)
_TOKENISED = regex.compile(r" [.,?!](?: |$)|(?:^| )&(?:quot|apos);(?: |$)| &apos;(?:s|t|re|ve|ll|d|m)\b")


def parse(line: str) -> list[Part]:
    """Return the parts of a line. Their typed forms, joined, are the line."""
    if not _SIGN_OF_SPECIAL.search(line):
        return [Part(Kind.WORDS, line)]
    # Tokenised text writes its apostrophes and quotation marks as entities, and so its model has learned them.
    learned_entities = ("&apos;", "&quot;") if _TOKENISED.search(line) else ()
    parts = []
    done = 0
    for match in _SPECIAL.finditer(line, len(line_start(line))):
        if match[0] in learned_entities:
            continue
        if match.start() > done:
            parts.append(Part(Kind.WORDS, line[done : match.start()]))
        parts.append(_special_part(match))
        done = match.end()
    if done < len(line):
        parts.append(Part(Kind.WORDS, line[done:]))
    closed_names = {part.name for part in parts if part.kind == Kind.CLOSING}
    return [Part(Kind.VALUE, part.typed) if _is_word_in_brackets(part, closed_names) else part for part in parts]


def line_start(text: str) -> str:
    """Return the indentation and the list markers that a text begins with."""
    match = _LINE_START.match(text)
    return match[0] if match else ""


def as_typed(parts: Iterable[Part]) -> str:
    """Return the text that parts were parsed from."""
    return "".join(part.typed for part in parts)


def is_part_of_writing(character: str) -> bool:
    """Return whether a character is a letter, a digit or usual punctuation, which a translation may do without."""
    if character in "<>":
        return False
    return unicodedata.category(character)[0] in "LMC" or character.isdecimal() or nearest_plain(character).isascii()


def _special_part(match: "regex.Match[str]") -> Part:
    pattern_name = str(match.lastgroup)
    if pattern_name == "entity":
        return _entity_part(match[0])
    if pattern_name == "tag":
        return _tag_part(match)
    # `link_open` and `link_close` both get the name `link`.
    return Part(_KINDS[pattern_name], match[0], pattern_name.partition("_")[0])


def _tag_part(match: "regex.Match[str]") -> Part:
    typed = match[0]
    tag_name = match["tag_name"].lower()
    if typed.endswith("/>") or tag_name in ("br", "hr", "img"):
        return Part(Kind.MARKUP, typed)
    kind = Kind.CLOSING if match["slash"] else Kind.OPENING
    return Part(kind, typed, f"<{tag_name}")


def _entity_part(typed: str) -> Part:
    character = html.unescape(typed)
    if len(character) != 1 or character == OBJECT:  # It may be a name that a DTD defines.
        return Part(Kind.VALUE, typed)
    category = unicodedata.category(character)
    is_direction_mark = category == "Cf" and character not in "\u00ad\u200c\u200d"
    if character.isspace() or is_direction_mark or category == "Cc":
        return Part(Kind.MARKUP, typed)
    return Part(Kind.WORDS, typed, character=character)


def _is_word_in_brackets(part: Part, closed_names: set[str]) -> bool:
    """Return whether a part only looks like an opening tag, as `<Enter>` does."""
    if part.kind != Kind.OPENING or not part.name.startswith("<") or part.name in closed_names:
        return False
    has_attributes = "=" in part.typed
    is_numbered = part.name[1].isdigit()
    return not (part.name in _KNOWN_TAGS or has_attributes or is_numbered)
