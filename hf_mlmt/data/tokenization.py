"""Telling tokenised lines from natural ones. Spacing that is natural in some language is no evidence."""

import re
from collections.abc import Sequence
from typing import Literal

from hf_mlmt.data.detokenization import detokenize_moses_or_penn

Style = Literal["natural", "mixed", "tokenized"]
# Both are shares of the lines that have punctuation.
MAX_TOKENIZED_SHARE = 0.2  # A natural text may have so many lines that look tokenised.
MAX_NATURAL_SHARE = 0.03  # A text that is tokenised throughout may have so many lines that look natural.

# No language has a space before a comma, a closing bracket, or Chinese and Japanese punctuation.
_NEVER_AFTER_SPACE = r",)\u060c\u3001\u3002\uff01\uff09\uff0c\uff1a\uff1f"
# French has a space before ! and ?, and Nepali and others have one before the danda.
_SOMETIMES_AFTER_SPACE = r"!?\u061f\u0964"
_PUNCTUATION = re.compile(rf"[.{_NEVER_AFTER_SPACE}{_SOMETIMES_AFTER_SPACE}]|&apos;|&quot;")
# Only a tokeniser writes one of these.
_DETACHED = re.compile(
    rf" (?:[{_NEVER_AFTER_SPACE}](?= |$)"  # a closing mark that stands alone
    r"|(?<!\. )\.(?= (?!\.)|$)"  # a full stop that stands alone, and is no part of an ellipsis
    r"|&apos;|n't\b)"  # the second half of a contraction
    r"|(?:^| )(?:&(?:quot|#9[13]);|[(¿¡\uff08]|(?i:-lrb-))(?= |$)"  # an escape or an opening mark that stands alone
    r"|\w&apos; "  # the first half of an elision
)
# A tokeniser leaves no punctuation on a word, apart from that of Chinese and Japanese.
_ATTACHED = re.compile(rf"[^\s\d.]{{2}}(?:[,)\u060c{_SOMETIMES_AFTER_SPACE}]|\.(?!\.)[\"'”»]?$)")


def style_of(lines: Sequence[str]) -> Style:
    """Return whether a sample of a text is natural, is tokenised, or has many lines of each kind."""
    punctuated = [line for line in lines if _PUNCTUATION.search(line)]
    tokenized_count = sum(1 for line in punctuated if _DETACHED.search(line) and not _ATTACHED.search(line))
    if tokenized_count <= MAX_TOKENIZED_SHARE * len(punctuated):
        return "natural"
    natural_count = sum(1 for line in punctuated if not _DETACHED.search(line) and _ATTACHED.search(line))
    return "mixed" if natural_count > MAX_NATURAL_SHARE * len(punctuated) else "tokenized"


def looks_tokenized(lines: Sequence[str]) -> bool:
    """Return whether a text is tokenised throughout."""
    return style_of(lines) == "tokenized"


def to_natural(line: str, language: str, style: Style) -> str:
    """Return a line as natural text. `style` is that of the whole text, and decides if the line is ambiguous."""
    has_detached_marks = line.endswith(" .") or _DETACHED.search(line) is not None
    if style == "mixed":
        is_tokenized = has_detached_marks and not _ATTACHED.search(line)
    else:
        is_tokenized = has_detached_marks or not _ATTACHED.search(line)
    return detokenize_moses_or_penn(line, language) if is_tokenized else line
