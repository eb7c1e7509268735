"""What every reader produces, and the naming rules that they share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import is_known, language_code
from hf_mlmt.storage import file_digest

SPLITS = ("train", "dev", "test")
_SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
    "test": "test",
    "tst": "test",
    "devtest": "test",
    "newsdev": "dev",
    "newstest": "test",
}

Row = Sequence[str | None]  # None is a language that the row does not have
Rows = Iterator[tuple[int, Row]]  # each with its number in the file


@dataclass(frozen=True)
class Table:
    """Rows of sentences that translate each other, read only when asked for."""

    name: str  # the place, for messages
    split: str
    languages: tuple[str, ...]
    rows: Callable[[Sequence[str]], Rows]  # the cells of these languages
    fingerprint: Callable[[Sequence[str]], object]  # changes when their content does
    doubtful: frozenset[str] = frozenset()  # may be no language at all, so `all` leaves them out
    unit: str = "line"  # what the numbers count

    def renamed(self, names: dict[str, str]) -> "Table":
        own = {names.get(language, language): language for language in self.languages}
        return replace(
            self,
            languages=tuple(own),
            rows=lambda languages: self.rows([own[name] for name in languages]),
            fingerprint=lambda languages: self.fingerprint([own[name] for name in languages]),
            doubtful=frozenset(name for name in own if own[name] in self.doubtful),
        )


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None
    columns: tuple[str, ...] | None = None  # for tables with no header


def split_named(word: str) -> str | None:
    return _SPLIT_NAMES.get(word.lower().rstrip("0123456789"))


def split_of(relative: Path, otherwise: str = "train") -> str:
    """From the file's name, else from the nearest folder that names one."""
    for part in reversed(relative.parts):
        for word in reversed(re.split(r"[\W_]+", part)):
            if split := split_named(word):
                return split
    return otherwise


def language_columns(headers: Iterable[object], place: str) -> dict[str, int]:
    """Language -> position, for the headers that can name one."""
    columns: dict[str, int] = {}
    for position, header in enumerate(headers):
        code = language_code(header) if isinstance(header, str) and len(header) < 50 else None
        if code in columns:
            raise UserError(f"{place} has two columns for the language '{code}'. Rename or remove one.")
        if code is not None:
            columns[code] = position
    return columns


def doubtful_columns(languages: Sequence[str], sample: Iterable[Row]) -> frozenset[str]:
    """Columns such as `url`, which names no known language, and `id` or `no` when they hold no sentences."""
    cells = dict(zip(languages, zip(*sample, strict=True), strict=False))

    def holds_keys(language: str) -> bool:
        filled = [cell for cell in cells.get(language, ()) if cell]
        return bool(filled) and all(re.fullmatch(r"(?=.*\d)[!-~]+", cell.strip()) for cell in filled)

    return frozenset(language for language in languages if not is_known(language) or holds_keys(language))


def whole_file(path: Path, *reading: object) -> Callable[[Sequence[str]], object]:
    """`reading` is whatever else decides which rows the same bytes give."""
    return lambda _: [file_digest(path), *reading]
