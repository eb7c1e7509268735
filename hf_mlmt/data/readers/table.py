"""What every reader takes and returns: `ReadOptions` go in, and `Table`s come out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.sources import Source
from hf_mlmt.storage.digests import file_digest
from hf_mlmt.storage.reading_rules import CURRENT_RULES, ReadingRules

Row = Sequence[str | None]  # A cell is None if the row does not have that language.
Rows = Iterator[tuple[int, Row]]  # Each row comes with its number in the file.
RowReader = Callable[[Sequence[str]], Rows]  # It yields the cells of the given languages.
Fingerprint = Callable[[Sequence[str]], object]  # Its result changes when the text of the given languages does.


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about a source, in the data settings or in the source's entry."""

    pairs: Sequence[Pair] = ()  # The pairs may have wildcards, as they were asked for.
    encoding: str | None = None
    column_languages: tuple[str, ...] | None = None  # `data.columns` lists the languages of a table with no header.
    forces_column_languages: bool = False  # They also apply to a wider table, a text file or named fields.
    named_columns: Mapping[str, int | str] | None = None  # An entry may name or number each language's column.
    header: bool | None = None
    sheet: str | None = None
    claimed_files: frozenset[Path] = frozenset()  # Another entry names these files, so discovery passes over them.
    rules: ReadingRules = CURRENT_RULES

    @property
    def asked_languages(self) -> set[str]:
        """The languages on either side of the pairs, with the wildcard if a pair has it."""
        return {language for pair in self.pairs for language in pair}

    @property
    def roles_are_languages(self) -> bool:
        """Whether `src` and `tgt` stand for languages, as they do with `--pairs src:tgt`."""
        return any("tgt" in pair or "trg" in pair for pair in self.pairs)


@dataclass(frozen=True)
class Unread:
    """A file, sheet or column that is left out."""

    place: str
    reason: str  # The reason completes a sentence that starts with the place.
    is_routine: bool = False  # A README, for example, is listed but needs no warning.
    proposal: Source | None = None  # This entry may read it, and is shown for the user to confirm.

    def __str__(self) -> str:
        return f"{self.place} {self.reason}"


class NotParallel(UserError):
    """A file is not damaged, but no two languages can be identified in it.

    Args:
        place: The file or the sheet.
        reason: The rest of a sentence that starts with the place.
        columns: The names or the numbers of the columns that hold text.
        languages: The languages of the first two of those columns, if the rows name them.
    """

    def __init__(
        self, place: str, reason: str, columns: Sequence[str | int] = (), languages: Pair | None = None
    ) -> None:
        super().__init__(f"{place} {reason}.")
        self.place = place
        self.reason = reason
        self.columns = list(columns)
        self.languages = languages


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of sentences that translate each other. The rows are read only when they are asked for.

    Attributes:
        name: Where the table is, for messages.
        origins: The file or the column that each language is taken from.
        rows: Yields the cells of the given languages.
        fingerprint: Returns a value that changes when the text of the given languages does.
        doubtful: Those of its languages that may be no language at all, which `all` leaves out.
        unit: What the numbers of the rows count.
        unread: The columns and rows that are left out.
        sheet: The sheet of a workbook that the table is on.
        direction: The only pair that it serves, where the file has other rows for the opposite direction.
        split: `train`, `dev` or `test`.
        entry: The entry of `data.source` that would spell the table out.
        labels: The names that may give its split, from the outermost folder to the sheet.
        encoding: The encoding that the user named for it.
        is_smol: Whether its rows name their languages in `sl` and `tl`, as those of the SMOL corpus do.
        joins: The tables whose rows it joins by a language that they share.
    """

    name: str
    origins: Mapping[str, str]
    rows: RowReader
    fingerprint: Fingerprint
    doubtful: frozenset[str] = frozenset()
    unit: str = "line"
    unread: tuple[Unread, ...] = ()
    sheet: str | None = None
    direction: Pair | None = None
    split: str = "train"
    entry: Source | None = None
    labels: tuple[str, ...] = ()
    encoding: str | None = None
    is_smol: bool = False
    joins: tuple["Table", ...] = ()

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.origins)

    def serves(self, pair: Pair) -> bool:
        """Return whether the table has sentences for a pair."""
        return set(pair) <= self.origins.keys() and self.direction in (None, pair)

    def renamed(self, new_codes: Mapping[str, str]) -> "Table":
        """Return the same table under other language codes."""
        old_codes = {new_codes.get(language, language): language for language in self.languages}

        def as_in_file(languages: Sequence[str]) -> list[str]:
            return [old_codes[language] for language in languages]

        direction = self.direction
        if direction is not None:
            direction = Pair(*(new_codes.get(language, language) for language in direction))
        return replace(
            self,
            origins={new: self.origins[old] for new, old in old_codes.items()},
            rows=lambda languages: self.rows(as_in_file(languages)),
            fingerprint=lambda languages: self.fingerprint(as_in_file(languages)),
            doubtful=frozenset(new for new, old in old_codes.items() if old in self.doubtful),
            direction=direction,
        )

    def with_fallbacks(self, language: str, fallbacks: Sequence[str]) -> "Table":
        """Return a table in which a row that lacks a language has the first of the fallback columns in its place."""

        def columns_to_read(languages: Sequence[str]) -> list[str]:
            return [*languages, *fallbacks] if language in languages else list(languages)

        def rows(languages: Sequence[str]) -> Rows:
            for number, row in self.rows(columns_to_read(languages)):
                cells = list(row[: len(languages)])
                fallback_cells = row[len(languages) :]
                if fallback_cells:
                    position = languages.index(language)
                    if not cells[position]:
                        cells[position] = next(filter(None, fallback_cells), cells[position])
                yield number, cells

        def fingerprint(languages: Sequence[str]) -> object:
            return [self.fingerprint(columns_to_read(languages)), fallbacks]

        origins = {code: origin for code, origin in self.origins.items() if code not in fallbacks}
        origins[language] = " or ".join(self.origins[code] for code in [language, *fallbacks])
        return replace(self, origins=origins, rows=rows, fingerprint=fingerprint)


def file_fingerprint(path: Path, *details: object) -> Fingerprint:
    """Return the fingerprint of a whole file. `details` are whatever else decides which rows the same bytes give."""
    return lambda languages: [file_digest(path), *details]


def short_reason(error: BaseException) -> str:
    """Return the first line of a library's error without its full stop, to be quoted in a message."""
    return str(error).partition("\n")[0].rstrip(".")
