"""What an engine is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from .faults import Fault, Place
from .parts import Part


class Segment(NamedTuple):
    text: str
    language: str | None  # to translate into
    place: Place
    source: str | None = None  # the language of the text
    parts: Sequence[Part] | None = None  # of the text, if it is parsed already


class Translation(NamedTuple):
    text: str
    score: float | None = None  # the model's, if it wrote the text
    faults: tuple[Fault, ...] = ()


Translate = Callable[[Iterable[Segment]], Iterator[list[Translation]]]  # each segment's translations, in order


def base_language(code: str | None) -> str:
    """Return a language's code without its script and its region. A language that is not named is English."""
    return (code or "en").partition("-")[0]
