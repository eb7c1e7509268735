"""Checks on a translation that need no reference: copied input, repetition, and a length that is far off."""

import re
from collections.abc import Iterator

from ..text.faults import Fault

# A text with fewer characters has no clear language, and may rightly be a copy of its source.
SHORTEST_JUDGED = 15
# A text is a copy if this share of its words is in the source.
COPIED_SHARE = 0.8
# A translation is repeating if it has this many more repeated characters than the text that it is compared with.
LEAST_REPEATED = 10
# A translation may be this many times longer or shorter than that text.
WORST_LENGTH_RATIO = 2.0
# This is added to both lengths, so that very short texts do not give extreme ratios.
_LENGTH_SMOOTHING = 5
_REPEATED = re.compile(r"(.{2,60}?)\1{2,}")
_COPIED_WORD = re.compile(r"\w+")


def suspicions(source: str, translation: str, source_tokens: int, target_tokens: int) -> Iterator[Fault]:
    """Yield what seems to be wrong with a translation, judging by its source alone."""
    if len(translation) >= SHORTEST_JUDGED and is_copy(source, translation):
        yield Fault.COPIED
    if longest_repetition(translation) - longest_repetition(source) >= LEAST_REPEATED:
        yield Fault.REPEATING
    # Scripts differ in their characters per word, and vocabularies in their subwords, so both measures must agree.
    ratios = [smoothed_ratio(len(translation), len(source)), smoothed_ratio(target_tokens, source_tokens)]
    if min(ratios) > WORST_LENGTH_RATIO:
        yield Fault.TOO_LONG
    elif max(ratios) < 1 / WORST_LENGTH_RATIO:
        yield Fault.TOO_SHORT


def smoothed_ratio(length: int, other_length: int) -> float:
    """Return how many times longer one text is than another."""
    return (length + _LENGTH_SMOOTHING) / (other_length + _LENGTH_SMOOTHING)


def is_copy(source: str, text: str) -> bool:
    """Return whether nearly all words of a text are in the source."""
    source_words = set(_COPIED_WORD.findall(source.lower()))
    words = _COPIED_WORD.findall(text.lower())
    copied = sum(word in source_words for word in words)
    return copied / max(1, len(words)) >= COPIED_SHARE


def longest_repetition(text: str) -> int:
    """Return the length of the longest stretch in which the same letters come at least three times in a row."""
    longest = 0
    # With the added space, a repeated word at the end matches too.
    for match in _REPEATED.finditer(f"{text} "):
        if any(character.isalpha() for character in match[0]):
            longest = max(longest, len(match[0]))
    return longest
