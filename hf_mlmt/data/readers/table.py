"""What every reader takes and produces."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.sources import Source
from hf_mlmt.storage.digests import file_digest
from hf_mlmt.storage.reading_rules import CURRENT_RULES, ReadingRules

Row = Sequence[str | None]  # None is a language that the row does not have
Rows = Iterator[tuple[int, Row]]  # each with its number in the file


@dataclass(frozen=True)
class Unread:
    """A file, sheet or column that is left out."""

    place: str
    reason: str  # completes a sentence that starts with the place
    is_routine: bool = False  # such as a README, which is listed but needs no warning
    proposal: Source | None = None  # an entry that may read it, for the user to confirm

    def __str__(self) -> str:
        return f"{self.place} {self.reason}"


class NotParallel(UserError):
    """A file that is not damaged, but in which no two languages can be told."""

    def __init__(
        self, place: str, reason: str, columns: Sequence[str | int] = (), languages: Pair | None = None
    ) -> None:
        super().__init__(f"{place} {reason}.")
        self.place = place
        self.reason = reason
        self.columns = list(columns)  # those that hold text
        self.languages = languages  # of the first two of them, if the rows say so


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of sentences that translate each other, read only when asked for."""

    name: str  # the place, for messages
    origins: Mapping[str, str]  # the file or column that each language is taken from
    rows: Callable[[Sequence[str]], Rows]  # the cells of these languages
    fingerprint: Callable[[Sequence[str]], object]  # changes when their content does
    doubtful: frozenset[str] = frozenset()  # may be no language at all, so `all` leaves them out
    unit: str = "line"  # what the numbers count
    unread: tuple[Unread, ...] = ()
    sheet: str | None = None
    direction: Pair | None = None  # set where the file has other rows for the opposite direction
    split: str = "train"
    entry: Source | None = None  # the table as it would be spelled out
    labels: tuple[str, ...] = ()  # the names that may give its split, from the outermost folder to the sheet
    encoding: str | None = None
    is_smol: bool = False  # whether its rows name their languages in `sl` and `tl`

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.origins)

    def serves(self, pair: Pair) -> bool:
        """Return whether the table has sentences for a pair."""
        return set(pair) <= self.origins.keys() and self.direction in (None, pair)

    def renamed(self, names: Mapping[str, str]) -> "Table":
        """Return the same table under other language codes."""
        own = {names.get(language, language): language for language in self.languages}
        return replace(
            self,
            origins={name: self.origins[own[name]] for name in own},
            rows=lambda languages: self.rows([own[name] for name in languages]),
            fingerprint=lambda languages: self.fingerprint([own[name] for name in languages]),
            doubtful=frozenset(name for name in own if own[name] in self.doubtful),
            direction=self.direction and Pair(*(names.get(side, side) for side in self.direction)),
        )

    def with_fallbacks(self, language: str, others: Sequence[str]) -> "Table":
        """Return a table in which a row that lacks a language has the first of the other columns in its place."""

        def read(languages: Sequence[str]) -> list[str]:
            return [*languages, *others] if language in languages else list(languages)

        def rows(languages: Sequence[str]) -> Rows:
            for number, row in self.rows(read(languages)):
                cells, spare = list(row[: len(languages)]), row[len(languages) :]
                if spare and not cells[position := languages.index(language)]:
                    cells[position] = next(filter(None, spare), cells[position])
                yield number, cells

        origins = {name: origin for name, origin in self.origins.items() if name not in others}
        origins[language] = " or ".join(self.origins[name] for name in [language, *others])
        return replace(
            self, origins=origins, rows=rows, fingerprint=lambda names: [self.fingerprint(read(names)), others]
        )


@dataclass(frozen=True)
class ReadOptions:
    pairs: Sequence[Pair] = ()  # as they were asked for, with wildcards
    encoding: str | None = None
    columns: tuple[str, ...] | None = None  # the languages of a table with no header, in order
    forces_columns: bool = False  # whether `columns` also goes for a wider table, a text file or named fields
    named: Mapping[str, int | str] | None = None  # the columns that an entry spells out
    header: bool | None = None
    sheet: str | None = None
    spelled_out: frozenset[Path] = frozenset()  # files that another entry names, and discovery passes over
    rules: ReadingRules = CURRENT_RULES  # of a stored run, which keeps the sentences that it had

    @property
    def takes_roles(self) -> bool:
        """Whether `src` and `tgt` stand for languages, as they do with `--pairs src:tgt`."""
        return any({"tgt", "trg"} & set(pair) for pair in self.pairs)


def whole_file(path: Path, *reading: object) -> Callable[[Sequence[str]], object]:
    """Return a fingerprint of the file. `reading` is whatever else decides which rows the same bytes give."""
    return lambda _: [file_digest(path), *reading]
