"""What is known to be wrong with a translation, and the warnings that say where."""

import warnings
from collections.abc import Iterable
from enum import Enum
from itertools import groupby
from typing import NamedTuple


class TranslationWarning(UserWarning):
    """Some translations are known to be faulty."""


class Fault(Enum):
    STOPPED = "the translation did not end by itself, and was stopped at the length limit"
    UNWRITABLE = "the translation lacks a character that the model's vocabulary cannot write"
    UNREADABLE = "the model's vocabulary cannot read some of the text, which is therefore not translated"
    EMPTY = "the model wrote nothing"


class Place(NamedTuple):
    """Where a segment is, as in `Place("news.txt, line", 3)`."""

    unit: str
    number: int

    def __str__(self) -> str:
        return f"{self.unit} {self.number}"


def warn_of_faults(found: Iterable[tuple[Place, Fault]]) -> None:
    """Give one warning for each kind of fault, which names all of its places."""
    numbers: dict[tuple[str, Fault], set[int]] = {}
    for place, fault in found:
        numbers.setdefault((place.unit, fault), set()).add(place.number)
    for (unit, fault), own in numbers.items():
        plural = "s" if len(own) > 1 else ""
        message = f"{unit}{plural} {_as_ranges(own)}: {fault.value}."
        # `warnings.warn` would keep silent when a later call has the same fault in the same line.
        warnings.warn_explicit(message, TranslationWarning, "translation", 0)


def _as_ranges(numbers: set[int]) -> str:
    """Write numbers as in `2, 5-9`."""
    ranges = []
    for _, run in groupby(enumerate(sorted(numbers)), key=lambda ranked: ranked[1] - ranked[0]):
        members = [number for _, number in run]
        ranges.append(f"{members[0]}-{members[-1]}" if len(members) > 2 else ", ".join(map(str, members)))
    return ", ".join(ranges)
