"""Turning text that was tokenised by Moses, or as in the Penn Treebank, back into natural text."""

import html
import re
from functools import cache
from typing import TYPE_CHECKING

from hf_mlmt.model.text.cleaning import clean
from hf_mlmt.settings.languages import base_language

if TYPE_CHECKING:
    from sacremoses import MosesDetokenizer

_ESCAPE = re.compile(r"&(?:quot|apos|amp|lt|gt|#91|#93|#124);")
_DOUBLED_QUOTES = re.compile('"(?: ")+')
_INNER_APOSTROPHE = re.compile(r"(?<=\w) '(?=\w)")
_LOW_QUOTATION = re.compile("\u201e ([^\u201c\u201d\u201e]*) ([\u201c\u201d])")  # An example is „ Ja “.
_OPENING_QUOTE = re.compile("\u201c (?=\\S*\\w)")

# Moses splits these off, and its detokeniser does not put them back. Each pattern comes with its replacement.
_REJOININGS = [
    # An English contraction with a curly apostrophe
    (re.compile(r"(?<=\w) ?\u2019 (?=(?:s|t|m|d|re|ve|ll)\b)"), "\u2019"),
    # A time of day
    (re.compile(r"(?<=\d) ?: (?=\d\d\b)"), ":"),
    # A slash between words
    (re.compile(r"(?<=\w) / (?=\w)"), "/"),
    # The zero-width joiner and non-joiner
    (re.compile(r" ?([\u200c\u200d]) ?"), r"\1"),
    # Arabic punctuation, an ellipsis and a closing quotation mark
    (re.compile(r" (?=[\u060c\u061b\u061f\u06d4\u2026\u201d])"), ""),
    # Chinese and Japanese punctuation
    (re.compile(r" ?([\u3001\u3002\u300a-\u300f\uff01\uff05\uff08\uff09\uff0c\uff1a\uff1b\uff1f]) ?"), r"\1"),
]
# Most lines have none of those characters, and one search is faster than all the patterns.
_MAY_NEED_REJOINING = re.compile("[:/\u060c\u061b\u061f\u06d4\u200c-\u2026\u3001-\u300f\uff01-\uff1f]")

_PENN_SYMBOLS = {
    "-lrb-": "(",
    "-rrb-": ")",
    "-lsb-": "[",
    "-rsb-": "]",
    "-lcb-": "{",
    "-rcb-": "}",
    "``": '"',
    "''": '"',
}
_PENN_SYMBOL = re.compile(rf"(?i)(?<!\S)({'|'.join(_PENN_SYMBOLS)})(?!\S)")
_SPACE_BEFORE_NEGATION = re.compile(r"(?i)(?<=\w) (?=n't\b)")


def detokenize(text: str, language: str) -> str:
    """Undo Moses's tokenisation of one line."""
    language = base_language(language)
    text = _ESCAPE.sub(lambda escape: html.unescape(escape[0]), text)
    text = _DOUBLED_QUOTES.sub('"', text)
    if language not in ("en", "fr", "it"):  # Moses has rules of its own for the apostrophes of these.
        text = _INNER_APOSTROPHE.sub("'", text)
    text = _with_quotes_attached(text, language)
    text = _moses(language).detokenize(text.split(" "), unescape=False)
    if _MAY_NEED_REJOINING.search(text):
        for pattern, replacement in _REJOININGS:
            text = pattern.sub(replacement, text)
    if language != "ne":  # Nepali has a space before the danda.
        text = text.replace(" \u0964", "\u0964")
    return clean(text)


def detokenize_moses_or_penn(text: str, language: str) -> str:
    """Undo the tokenisation of one line, whether it is Moses's or that of the Penn Treebank."""
    # The conditions only save time, since few lines have what the patterns look for.
    if "b-" in text or "B-" in text or "``" in text or "''" in text:
        text = _PENN_SYMBOL.sub(lambda symbol: _PENN_SYMBOLS[symbol[0].lower()], text)
    if "'" in text:
        text = _SPACE_BEFORE_NEGATION.sub("", text)
    return detokenize(text, language)


def _with_quotes_attached(text: str, language: str) -> str:
    """Attach the quotation marks that have a direction. Moses pairs marks by counting them, which fails for these."""
    text = _LOW_QUOTATION.sub("\u201e\\1\\2", text)
    if "\u201e" not in text:  # Where a low mark opens a quotation, the mark that opens an English one closes it.
        text = _OPENING_QUOTE.sub("\u201c", text)
    if language != "fr":  # French has spaces inside its guillemets.
        text = text.replace("\u00ab ", "\u00ab").replace(" \u00bb", "\u00bb")
    return text


@cache
def _moses(language: str) -> "MosesDetokenizer":
    from sacremoses import MosesDetokenizer  # It is slow to import, and natural text never needs it.

    # The rules for Korean leave the spaces between Chinese or Japanese phrases alone, which stand for punctuation in
    # TED. The rules for Czech misjoin numbers and fail on "-li".
    return MosesDetokenizer("ko" if language in ("ja", "zh", "cs") else language)
