"""Finding what must not be translated."""

import re
from collections.abc import Iterator
from typing import NamedTuple

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Chinese characters
_IN_URL = f'[^\\s<>"`()\u3000-\u303f\uff00-\uffef{UNSPACED}]'
_URL_REST = rf"(?:{_IN_URL}|\({_IN_URL}*\))*(?<![.,;:!?'*\]”’»…])"
_PICTURE = "\U0001f000-\U0001faff\u2190-\u21ff\u2300-\u23ff\u25a0-\u27bf\u2934\u2935\u2b00-\u2bff\u3297\u3299©®™‼⁉"

# These stand for a word, so the model gets one in their place.
_VALUES = (
    r"(?P<ticks>`+)[^`\n]{1,2000}(?P=ticks)",
    r"<(?P<code>code|kbd|samp|var)\b[^<>]*>.{0,2000}?</(?P=code)>",
    r"<(?:https?://|[\w.+-]+@)[^\s<>]+>",
    rf"(?:(?<![a-zA-Z])[a-z]{{2,10}}://|\bwww\.|\bmailto:){_URL_REST}",
    r"(?<![a-zA-Z0-9_.+-])[a-zA-Z0-9_.+-]+@[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)+",
    rf"(?<![\w.-])(?:[a-zA-Z0-9-]+\.)+(?:com|org|net|edu|gov|io)\b(?:/{_URL_REST})?",
    r"\{\{[^{}\n]*\}\}|\{%[^{}\n]*%\}|\$\{[^{}\n]*\}|%?\{[\w.$\[\]-]*(?:[:!,][^{}\n]*)?\}|(?<!\w)\$[A-Za-z_]\w*",
    r"(?<![\d%])%(?:\(\w+\)|\d+\$)?[-+#0]*\d*(?:\.\d+)?l{0,2}[sdifxXgeucr@](?![a-zA-Z])",
    # Tokenised text writes its apostrophes and quotation marks as entities, and those are the model's to translate.
    r"&(?!apos;|quot;)(?:[a-zA-Z]{2,8}|#\d{1,7}|#x[0-9a-fA-F]{1,6});",
)
# These stand between words or around them, so the model never sees them.
_MARKUP = (
    r"<(?P<slash>/?)(?P<tag>[a-zA-Z][\w:-]*|\d{1,2})(?:[\s./][^<>]*)?>",
    r"<!--.{0,2000}?-->|<[\d:.]{9,}>|\{\\[^{}]*\}",  # a comment, and a subtitle's time or style
    r"(?P<link_open>!?\[(?=[^\[\]]{0,500}\]\())|(?P<link_close>\]\((?:[^()\n]|\([^()\s]*\)){0,2000}\))",
    r"(?P<bold_open>(?<![\w*])\*\*(?=[^\s*][^*]{0,500}\*\*))|(?P<bold_close>(?<=[^\s*])\*\*(?![\w*]))",
    f"(?:[#*0-9]\ufe0f?\u20e3|[{_PICTURE}][\u200d\ufe0e\ufe0f\U000e0020-\U000e007f]*)+",
)
_SPAN = re.compile(f"(?P<value>{'|'.join(_VALUES)})|{'|'.join(_MARKUP)}")
# A number with a dot is no list marker where a month and a year follow it.
_LINE_START = re.compile(r"\s*(?:(?:[-*+•◦▪–—>]|#{1,6}|\d{1,3}(?:\)|\.(?! \w+\.? \d{4}))|\(?[a-z]\)|\[[ xX]\])\s+)*")

_GROUPED = r"\d{1,3}(?P<separator>[.,'’ \u00a0\u202f\u066c])\d{3}(?:(?P=separator)\d{3})*(?!\d)"
# In a date such as 14.03.2021, or an address such as 10.0.0.1, each run of digits is a number of its own.
_NUMBER = re.compile(rf"(?<!\d[.,])(?P<whole>{_GROUPED}|\d+)(?:[.,\u066b](?P<fraction>\d+))?(?![.,]?\d)|\d+")
FEWEST_DIGITS = 4  # shorter numbers are often written out in a translation


class Span(NamedTuple):
    start: int
    end: int
    kind: str  # value, markup, opening or closing
    name: str = ""  # which an opening and its closing have in common


class Number(NamedTuple):
    start: int
    end: int
    digits: str  # in ASCII, with a point before any fraction


def find_spans(text: str) -> Iterator[Span]:
    """Yield placeholders, addresses, code, tags and emoji, in order."""
    for found in _SPAN.finditer(text):
        name, _, end = (found.lastgroup or "").partition("_")
        if found["value"]:
            yield Span(*found.span(), "value")
        elif found["tag"] and not found[0].endswith("/>"):
            yield Span(*found.span(), "closing" if found["slash"] else "opening", f"<{found['tag'].lower()}")
        else:
            yield Span(*found.span(), {"open": "opening", "close": "closing"}.get(end, "markup"), name)


def line_start(text: str) -> str:
    """Return the indentation and the list markers that a text begins with."""
    return found[0] if (found := _LINE_START.match(text)) else ""


def long_numbers(text: str) -> list[Number]:
    """List the numbers of several digits, in whichever script and with whichever separators."""

    def ascii_digits(written: str | None) -> str:
        return "".join(str(int(character)) for character in written or "" if character.isdecimal())

    numbers = []
    for found in _NUMBER.finditer(text):
        whole, fraction = ascii_digits(found["whole"] or found[0]), ascii_digits(found["fraction"])
        if len(whole + fraction) >= FEWEST_DIGITS:
            numbers.append(Number(*found.span(), f"{whole}.{fraction}" if fraction else whole))
    return numbers


def without_spans(text: str) -> str:
    """Return a text of the same length, with letters in place of each value, and spaces in place of markup."""
    return _SPAN.sub(lambda found: ("X" if found["value"] else " ") * len(found[0]), text)
