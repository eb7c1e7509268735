"""What is known to be wrong with a translation, and the warnings that say where."""

import warnings
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple


class TranslationWarning(UserWarning):
    """Some translations are known to be faulty."""


class Fault(Enum):
    """A kind of fault. Its value is the text of the warning."""

    STOPPED = "the translation did not end by itself, and was stopped at the length limit"
    UNWRITABLE = "the translation lacks a character that the model's vocabulary cannot write"
    UNREADABLE = "the model's vocabulary cannot read some of the text, which is therefore not translated"
    EMPTY = "the model wrote nothing"
    # The rest are only suspected. They are looked for along with a confidence, and get no warning.
    COPIED = "the translation is nearly a copy of its source"
    REPEATING = "the translation repeats itself"
    TOO_SHORT = "the translation is far shorter than its source"
    TOO_LONG = "the translation is far longer than its source"

    @property
    def is_certain(self) -> bool:
        return self in (Fault.STOPPED, Fault.UNWRITABLE, Fault.UNREADABLE, Fault.EMPTY)

    @property
    def label(self) -> str:
        """Its name in a table."""
        return self.name.lower().replace("_", " ")


class Place(NamedTuple):
    """Where a segment is, as in `Place("news.txt, line", 3)`."""

    unit: str
    number: int

    def __str__(self) -> str:
        return f"{self.unit} {self.number}"


def warn_of_faults(faults: Iterable[tuple[Place, Fault]]) -> None:
    """Give one warning for each kind of certain fault, which names all of its places."""
    numbers_by_fault: dict[tuple[str, Fault], set[int]] = {}
    for place, fault in faults:
        if fault.is_certain:
            numbers_by_fault.setdefault((place.unit, fault), set()).add(place.number)
    for (unit, fault), numbers in numbers_by_fault.items():
        plural = "s" if len(numbers) > 1 else ""
        message = f"{unit}{plural} {_as_ranges(numbers)}: {fault.value}."
        # `warnings.warn` would keep silent when a later call has the same fault in the same line.
        warnings.warn_explicit(message, TranslationWarning, "translation", 0)


def _as_ranges(numbers: set[int]) -> str:
    """Write numbers as in `2, 5-9`."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    written = []
    for run in runs:
        if len(run) > 2:
            written.append(f"{run[0]}-{run[-1]}")
        else:
            written.extend(map(str, run))
    return ", ".join(written)
