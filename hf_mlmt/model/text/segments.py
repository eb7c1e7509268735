"""What an engine is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from .faults import Fault, Place
from .parts import Part


class Segment(NamedTuple):
    """A text to translate.

    Attributes:
        text: The text as it was typed.
        language: The target language.
        place: Where the text is, for messages.
        source: The source language.
        parts: The parts of the text, if it has been parsed already.
    """

    text: str
    language: str | None
    place: Place
    source: str | None = None
    parts: Sequence[Part] | None = None


class Translation(NamedTuple):
    """One translation of a segment.

    Attributes:
        text: The translation.
        score: The search's score. A text that the model did not write has none.
        faults: What is known to be wrong with it.
        confidence: Its expected chrF, from 0 to 1, if that was asked for and the model wrote it.
        is_doubtful: Whether it has a fault, or a confidence among the model's lowest fifth.
    """

    text: str
    score: float | None = None
    faults: tuple[Fault, ...] = ()
    confidence: float | None = None
    is_doubtful: bool = False


# Such a function yields a list of translations for each segment, in the order of the segments.
Translate = Callable[[Iterable[Segment]], Iterator[list[Translation]]]


def base_language(code: str | None) -> str:
    """Return a language's code without its script and its region. A language that is not named is English."""
    return (code or "en").partition("-")[0]
