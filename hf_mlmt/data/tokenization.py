"""Telling tokenised lines from natural ones. Spacing that is natural in some language is no evidence."""

import re
from collections.abc import Sequence
from typing import Literal

from hf_mlmt.data.detokenization import detokenize

Style = Literal["natural", "mixed", "tokenized"]
LEAST_TOKENIZED, MOST_NATURAL = 0.2, 0.03  # shares of the lines that have punctuation

# No spelling has a space before these, apart from an ellipsis.
_NEVER_APART = r",)\u060c\u3001\u3002\uff01\uff09\uff0c\uff1a\uff1f"
# French has a space before these, and Nepali and others before the danda too.
_MAYBE_APART = r"!?\u061f\u0964"
_LOOSE = re.compile(
    rf" (?:[{_NEVER_APART}](?= |$)|(?<!\. )\.(?= (?!\.)|$)|&apos;|n't\b)"
    r"|(?:^| )(?:&(?:quot|#9[13]);|[(¿¡\uff08]|(?i:-lrb-))(?= |$)|\w&apos; "
)
# Moses leaves the punctuation of Chinese and Japanese where it is, so that says nothing here.
_TIGHT = re.compile(rf"[^\s\d.]{{2}}(?:[,)\u060c{_MAYBE_APART}]|\.(?!\.)[\"'”»]?$)")
_PUNCTUATION = re.compile(rf"[.{_NEVER_APART}{_MAYBE_APART}]|&apos;|&quot;")
_PENN_BRACKETS = {
    "-lrb-": "(",
    "-rrb-": ")",
    "-lsb-": "[",
    "-rsb-": "]",
    "-lcb-": "{",
    "-rcb-": "}",
    "``": '"',
    "''": '"',
}
_PENN_BRACKET = re.compile(rf"(?i)(?<!\S)({'|'.join(_PENN_BRACKETS)})(?!\S)")
_PENN_NEGATION = re.compile(r"(?i)(?<=\w) (?=n't\b)")


def style_of(lines: Sequence[str]) -> Style:
    """Return whether a sample of a text is natural, tokenised, or has many lines of each kind."""
    punctuated = [line for line in lines if _PUNCTUATION.search(line)]
    loose = [line for line in punctuated if _LOOSE.search(line)]
    if sum(not _TIGHT.search(line) for line in loose) <= LEAST_TOKENIZED * len(punctuated):
        return "natural"
    return "mixed" if sum(map(_is_natural, punctuated)) > MOST_NATURAL * len(punctuated) else "tokenized"


def looks_tokenized(lines: Sequence[str]) -> bool:
    """Return whether a text is tokenised throughout."""
    return style_of(lines) == "tokenized"


def to_natural(line: str, language: str, style: Style) -> str:
    """Return the line detokenised, unless it is natural. In mixed text, it has to show that it is tokenised."""
    is_loose = line.endswith(" .") or _LOOSE.search(line) is not None
    if (not is_loose or _TIGHT.search(line)) if style == "mixed" else (not is_loose and _TIGHT.search(line)):
        return line
    return from_tokens(line, language)


def from_tokens(line: str, language: str) -> str:
    """Undo Moses's tokenisation, and that of the Penn Treebank."""
    if "b-" in line or "B-" in line or "``" in line or "''" in line:
        line = _PENN_BRACKET.sub(lambda found: _PENN_BRACKETS[found[0].lower()], line)
    return detokenize(_PENN_NEGATION.sub("", line) if "'" in line else line, language)


def _is_natural(line: str) -> bool:
    return not _LOOSE.search(line) and _TIGHT.search(line) is not None
