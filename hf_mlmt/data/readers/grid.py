"""Rows of cells under a header that names the languages: what TSV, CSV and xlsx have in common."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from hf_mlmt.data.readers.table import ReadOptions, Rows, Table, doubtful_columns, language_columns, whole_file
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import is_known, language_code

HEADER_SEARCH = 20
Grid = Callable[[], Iterator[tuple[int, list[str]]]]  # each row's line number and cells


def find_header(rows: Sequence[list[str]]) -> int | None:
    """The first row that names two languages. Titles may stand above it, but not sentences in columns."""
    for position, cells in enumerate(rows):
        codes = [code for cell in cells if len(cell) < 50 and (code := language_code(cell))]
        filled = sum(bool(cell.strip()) for cell in cells)
        if len(codes) >= 2 and any(map(is_known, codes)):
            above = [sum(bool(cell.strip()) for cell in row) for row in rows[:position]]
            return position if sum(count >= filled for count in above) < 3 else None
    return None


def top_of(grid: Grid) -> list[list[str]]:
    return [cells for _, cells in islice(grid(), HEADER_SEARCH)]


def read_grid(path: Path, grid: Grid, split: str, options: ReadOptions, kind: str, sheet: str | None = None) -> Table:
    place, unit = (f"{path}, sheet '{sheet}'", "row") if sheet else (str(path), "line")
    top = top_of(grid)
    if not any(cell.strip() for cells in top for cell in cells):
        raise UserError(f"{place} is empty.")
    at = find_header(top)
    named = set(map(language_code, options.columns or ()))
    # With the columns named, a row of short words such as "So | Ja" is no header.
    if at is not None and (not named or named & set(language_columns(top[at], place))):
        header = top[at]
    elif options.columns:
        at, header = -1, list(options.columns)
    else:
        raise UserError(
            f"{place} has no header that names two languages. Add one, or name the columns in order, "
            "as in data.columns=en,de."
        )
    columns = language_columns(header, place)
    width = max(position for position, cell in enumerate(header) if cell.strip()) + 1

    def rows(languages: Sequence[str]) -> Rows:
        for number, cells in islice(grid(), at + 1, None):
            if not any(cell.strip() for cell in cells) or cells == header:
                continue
            # In a sheet no separator can go astray, and a note beside the table is only that.
            if not sheet and (any(cell.strip() for cell in cells[len(header) :]) or len(cells) < width):
                raise UserError(
                    f"{place}, line {number} has {len(cells)} cells, but the header has {len(header)}. "
                    "A separator or a line break inside a sentence would do that."
                )
            yield number, [cells[columns[name]] if columns[name] < len(cells) else "" for name in languages]

    doubtful = doubtful_columns(list(columns), (row for _, row in islice(rows(list(columns)), 200)))
    return Table(place, split, tuple(columns), rows, whole_file(path, kind, sheet, header), doubtful, unit)
