"""Cleaning a sentence, and turning Moses-tokenised text back into natural text."""

import html
import re
from functools import cache
from typing import TYPE_CHECKING

from hf_mlmt.model.text.cleaning import clean

if TYPE_CHECKING:
    from sacremoses import MosesDetokenizer

_MISSING = re.compile("__NULL__|_ _ NULL _ _")

_DOUBLED_QUOTES = re.compile('"(?: ")+')
_ESCAPES = re.compile(r"&(?:quot|apos|amp|lt|gt|#91|#93|#124);")
# What Moses splits off and its detokeniser does not put back.
_REJOIN = [
    (re.compile(r"(?<=\w) ?\u2019 (?=(?:s|t|m|d|re|ve|ll)\b)"), "\u2019"),
    (re.compile(r"(?<=\d) ?: (?=\d\d\b)"), ":"),
    (re.compile(r"(?<=\w) / (?=\w)"), "/"),
    (re.compile(r" ?([\u200c\u200d]) ?"), r"\1"),
    (re.compile(r" (?=[\u060c\u061b\u061f\u06d4\u2026\u201d])"), ""),
    (re.compile(r" ?([\u3001\u3002\u300a-\u300f\uff01\uff05\uff08\uff09\uff0c\uff1a\uff1b\uff1f]) ?"), r"\1"),
]
# Most lines have none of those characters, and one search is quicker than all the patterns.
_MAY_REJOIN = re.compile("[:/\u060c\u061b\u061f\u06d4\u200c-\u2026\u3001-\u300f\uff01-\uff1f]")
_CURLY_QUOTES = re.compile("\u201e ([^\u201c\u201d\u201e]*) ([\u201c\u201d])")
_INNER_APOSTROPHE = re.compile(r"(?<=\w) '(?=\w)")


def is_missing(text: str) -> bool:
    """TED's mark for a missing translation, which sometimes stands beside a scrap of text."""
    return "NULL" in text and _MISSING.search(text) is not None


def detokenize(text: str, language: str) -> str:
    """Undo Moses's tokenisation of one line."""
    language = language.partition("-")[0]
    text = _DOUBLED_QUOTES.sub('"', _ESCAPES.sub(lambda escape: html.unescape(escape[0]), text))
    if language not in ("en", "fr", "it"):
        text = _INNER_APOSTROPHE.sub("'", text)
    # Moses pairs quotation marks by counting them, which fails for those that have a direction.
    text = _CURLY_QUOTES.sub("\u201e\\1\\2", text)
    text = re.sub("([\u201c\u201e]) (?=\\S*\\w)", r"\1", text) if "\u201e" not in text else text
    if language != "fr":
        text = text.replace("\u00ab ", "\u00ab").replace(" \u00bb", "\u00bb")
    text = _moses(language).detokenize(text.split(" "), unescape=False)
    for pattern, joined in _REJOIN if _MAY_REJOIN.search(text) else ():
        text = pattern.sub(joined, text)
    if language != "ne":  # Nepali has a space before the danda
        text = text.replace(" \u0964", "\u0964")
    return clean(text)


@cache
def _moses(language: str) -> "MosesDetokenizer":
    from sacremoses import MosesDetokenizer

    # Korean is the setting that leaves the spaces between CJK phrases alone; they stand for punctuation in TED.
    # The Czech rules misjoin numbers and fail on "-li".
    return MosesDetokenizer("ko" if language in ("ja", "zh", "cs") else language)
