"""Tables from a grid, which is rows of cells under a header. TSV, CSV and xlsx all become grids."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hf_mlmt.data.readers.columns import NO_LANGUAGE, NOT_NAMED, SAMPLE_ROWS, doubtful_columns
from hf_mlmt.data.readers.grids.cells import (
    TOP_ROWS,
    Cells,
    GridRows,
    count_filled,
    wrong_width,
)
from hf_mlmt.data.readers.grids.layout import (
    NO_HEADER,
    Layout,
    filled_width,
    find_layout,
)
from hf_mlmt.data.readers.grids.review_cells import from_cell, is_review
from hf_mlmt.data.readers.records.directed import read_directed
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Rows, Table, Unread, file_fingerprint

Grid = Callable[[], GridRows]  # It yields the rows, from the first each time that it is called.


def top_of(grid: Grid) -> list[Cells]:
    """Return the rows in which a header is looked for."""
    return [cells for _, cells in islice(grid(), TOP_ROWS)]


def read_grid(path: Path, grid: Grid, options: ReadOptions, file_format: str, sheet: str | None = None) -> list[Table]:
    """Return one table, or one for each direction if the rows name their own languages."""
    place = f"{path}, sheet '{sheet}'" if sheet else str(path)
    unit = "row" if sheet else "line"
    top = top_of(grid)
    if not any(count_filled(cells) for cells in top):
        raise NotParallel(place, "is empty")
    layout = find_layout(top, options, place)
    details: list[object] = [file_format, sheet, layout.names]
    if options.named_columns:
        details += [layout.positions, layout.header_row]
    fingerprint = file_fingerprint(path, *details)

    def body() -> GridRows:
        # In a sheet no separator can go astray, and a note beside the table does no harm.
        return _body(grid, layout, place, checks_width=not sheet)

    def records() -> Iterator[tuple[int, object]]:
        for number, cells in body():
            yield number, dict(zip(layout.names, cells, strict=False))

    def rows(languages: Sequence[str]) -> Rows:
        positions = [layout.positions[language] for language in languages]
        is_escaped = is_review(layout.names)
        for number, cells in body():
            row = [cells[position] if position < len(cells) else "" for position in positions]
            yield number, [from_cell(cell, is_in_sheet=bool(sheet)) for cell in row] if is_escaped else row

    if not layout.positions:
        return [replace(table, sheet=sheet) for table in read_directed(place, records, fingerprint, unit)]

    unread = _unread_columns(top, layout, options, place) + _rows_above_header(grid, layout, f"{place}, {unit}")
    doubtful: frozenset[str] = frozenset()
    if not options.named_columns:
        languages = list(layout.positions)
        sample = [row for _, row in islice(rows(languages), SAMPLE_ROWS)]
        doubtful = doubtful_columns(languages, sample)
    origins = {language: _column_title(layout, position) for language, position in layout.positions.items()}
    return [Table(place, origins, rows, fingerprint, doubtful, unit, tuple(unread), sheet)]


def _body(grid: Grid, layout: Layout, place: str, checks_width: bool) -> GridRows:
    """Yield the rows below the header, without blank rows and repeats of the header."""
    names = layout.names
    fewest_cells = filled_width(names)
    for number, cells in islice(grid(), layout.header_row + 1, None):
        if not any(map(str.strip, cells)) or cells == names:
            continue
        has_extra_text = any(map(str.strip, cells[len(names) :]))
        if checks_width and (has_extra_text or len(cells) < fewest_cells):
            raise wrong_width(f"{place}, line {number}", len(cells), len(names))
        yield number, cells


def _column_title(layout: Layout, position: int) -> str:
    name = layout.names[position]
    if layout.header_row != NO_HEADER and name.strip():
        return f"column '{name}'"
    return f"column {position + 1}"


def _unread_columns(top: list[Cells], layout: Layout, options: ReadOptions, place: str) -> list[Unread]:
    """Return the columns that have some text, but no language."""
    is_spelled_out = bool(options.named_columns)
    reason = NOT_NAMED if is_spelled_out or layout.header_row == NO_HEADER else NO_LANGUAGE
    is_routine = is_spelled_out or is_review(layout.names)
    unread = []
    for position in range(len(layout.names)):
        has_text = any(position < len(cells) and cells[position].strip() for cells in top)
        if has_text and position not in layout.positions.values():
            unread.append(Unread(f"{place}, {_column_title(layout, position)}", reason, is_routine))
    return unread


def _rows_above_header(grid: Grid, layout: Layout, place_prefix: str) -> list[Unread]:
    """Return the rows that stand above the header. One with a single cell is a title, and needs no warning."""
    if layout.header_row == NO_HEADER:
        return []
    unread = []
    for number, cells in islice(grid(), layout.header_row):
        filled = count_filled(cells)
        if filled:
            unread.append(Unread(f"{place_prefix} {number}", "is above the header", is_routine=filled == 1))
    return unread
