"""Rows of cells under a header: what TSV, CSV and xlsx have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.data.readers.columns import (
    NO_LANGUAGE,
    column_language,
    doubtful_columns,
    holds_text,
    is_label,
    language_columns,
    position_of,
)
from hf_mlmt.data.readers.records.directed import directed_fields, read_directed
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Rows, Table, Unread, whole_file
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import is_known
from hf_mlmt.settings.pairs import Pair

HEADER_SEARCH = 20
Grid = Callable[[], Iterator[tuple[int, list[str]]]]  # each row's line number and cells


class _Layout(NamedTuple):
    header_row: int  # -1 if there is none
    names: list[str]  # one for each column
    columns: dict[str, int]  # the position of each language


def find_header(rows: Sequence[list[str]], options: ReadOptions) -> int | None:
    """Return the first row that names the columns asked for, or else two languages or the columns that hold them."""
    if names := [name for name in (options.named or {}).values() if isinstance(name, str)]:
        return next((at for at, row in enumerate(rows) if None not in [position_of(one, row) for one in names]), None)
    for at, cells in enumerate(rows):
        codes = {n: code for n, cell in enumerate(cells) if (code := column_language(cell, options.takes_roles))}
        if directed_fields(cells):
            return at
        if len(set(codes.values())) >= 2 and any(map(is_known, codes.values())):
            # Titles may stand above a header, but not sentences in columns; and its codes are not data below it.
            above = sum(_filled(row) >= _filled(cells) for row in rows[:at])
            is_data = any(row != cells and all(row[n : n + 1] == [cells[n]] for n in codes) for row in rows[at:])
            return None if above >= 3 or is_data else at
    return None


def top_of(grid: Grid) -> list[list[str]]:
    """Return the rows in which a header is looked for."""
    return [cells for _, cells in islice(grid(), HEADER_SEARCH)]


def read_grid(path: Path, grid: Grid, options: ReadOptions, kind: str, sheet: str | None = None) -> list[Table]:
    """Return one table, or one for each direction if the rows name their own languages."""
    place, unit = (f"{path}, sheet '{sheet}'", "row") if sheet else (str(path), "line")
    top = top_of(grid)
    if not any(map(_filled, top)):
        raise NotParallel(place, "is empty")
    at, names, columns = _spelled_out(top, options, place) if options.named else _discovered(top, options, place)
    width = max(position for position, name in enumerate(names) if name.strip()) + 1
    fingerprint = whole_file(path, kind, sheet, names, *([columns, at] if options.named else []))

    def body() -> Iterator[tuple[int, list[str]]]:
        for number, cells in islice(grid(), at + 1, None):
            if not any(cell.strip() for cell in cells) or cells == names:
                continue
            # In a sheet no separator can go astray, and a note beside the table is only that.
            if not sheet and (any(cell.strip() for cell in cells[len(names) :]) or len(cells) < width):
                raise UserError(
                    f"{place}, line {number} has {len(cells)} cells, but the header has {len(names)}. "
                    "A separator or a line break inside a sentence would do that."
                )
            yield number, cells

    def rows(languages: Sequence[str]) -> Rows:
        for number, cells in body():
            yield number, [cells[columns[name]] if columns[name] < len(cells) else "" for name in languages]

    if not columns:
        tables = read_directed(
            place, lambda: ((n, dict(zip(names, cells, strict=False))) for n, cells in body()), fingerprint, unit
        )
        return [replace(table, sheet=sheet) for table in tables]
    titles = [f"column '{name}'" if at >= 0 and name.strip() else f"column {n}" for n, name in enumerate(names, 1)]
    reason = "is not among the columns named" if options.named or at < 0 else NO_LANGUAGE
    unread = [
        Unread(f"{place}, {title}", reason, is_routine=bool(options.named))
        for position, title in enumerate(titles)
        if position not in columns.values() and any(_filled(cells[position : position + 1]) for cells in top)
    ]
    above = [(number, cells) for number, cells in islice(grid(), max(at, 0)) if _filled(cells)]
    unread += [Unread(f"{place}, {unit} {n}", "is above the header", _filled(cells) < 2) for n, cells in above]
    sample = (row for _, row in islice(rows(list(columns)), 200))
    doubtful = frozenset() if options.named else doubtful_columns(list(columns), sample)
    origins = {language: titles[position] for language, position in columns.items()}
    return [Table(place, origins, rows, fingerprint, doubtful, unit, tuple(unread), sheet)]


def _discovered(top: list[list[str]], options: ReadOptions, place: str) -> _Layout:
    at, first = find_header(top, options), _first_full_row(top)
    if at is not None and directed_fields(top[at]):
        return _Layout(at, top[at], {})
    given = language_columns(options.columns or (), "data.columns", options.takes_roles)
    if at is not None:
        columns = language_columns(top[at], place, options.takes_roles)
        # With the columns named, a row of short words such as "So | Ja" is no header.
        if not given or (given.keys() & columns.keys() and (at <= first or given.keys() <= columns.keys())):
            return _Layout(at, top[at], columns)
    names = list(options.columns or ())
    widths = {_width(cells) for cells in top[first:] if _filled(cells)}
    if not given or (min(widths) > len(names) and not options.forces_columns):
        raise _without_languages([cells for cells in top[first:] if _filled(cells)], place)
    names += [""] * (max(widths) - len(names) if min(widths) > len(names) else 0)
    if _has_labels(top[first], given) and options.rules.takes_labels_for_header:
        return _Layout(first, top[first], given)
    return _Layout(-1, names, given)


def _without_languages(rows: list[list[str]], place: str) -> NotParallel:
    """Return the error for a table with no languages in a header, which names the columns that hold text."""
    headings = [cell.strip() for cell in rows[0]]
    below = list(zip_longest(*rows[1:] or rows, fillvalue=""))[: len(headings)]
    texts = [position for position, cells in enumerate(below) if holds_text(cells)]
    # Above a column of numbers, a header has a word or nothing.
    has_header = any(is_label(headings[position]) or _names_language(headings[position]) for position in texts) or any(
        all(cell.strip().isdecimal() for cell in cells) and not heading.isdecimal()
        for heading, cells in zip(headings, below, strict=False)
    )
    labelled = [position for position in texts if is_label(headings[position])]
    texts = labelled if has_header and len(labelled) >= 2 else texts
    is_named = has_header and all(headings[position] for position in texts)
    codes = [column_language(cells[0]) for cells in below if len(set(cells)) == 1 and _names_language(cells[0])]
    languages = Pair(*map(str, codes)) if len(set(codes)) == len(codes) == 2 else None
    columns = [headings[position] if is_named else position + 1 for position in texts]
    return NotParallel(place, "has no header that names two languages", columns, languages)


def _names_language(cell: str) -> bool:
    return is_known(column_language(cell) or "")


def _spelled_out(top: list[list[str]], options: ReadOptions, place: str) -> _Layout:
    named, at, first = options.named or {}, find_header(top, options), _first_full_row(top)
    if any(isinstance(column, str) for column in named.values()):
        if at is None:
            lacking = [
                name for name in named.values() if isinstance(name, str) and position_of(name, top[first]) is None
            ]
            raise UserError(f"{place} has no column '{lacking[0]}'. It starts with: {', '.join(top[first])}.")
        found = {name: one - 1 if isinstance(one, int) else position_of(one, top[at]) for name, one in named.items()}
        columns = {name: position for name, position in found.items() if position is not None}
    else:
        columns = {name: int(number) - 1 for name, number in named.items()}
        has_header = at == first or _has_labels(top[first], columns) if options.header is None else options.header
        at = first if has_header else -1
    width = len(top[at]) if at >= 0 else max(map(len, top))
    if (last := max(columns.values())) >= width:
        raise UserError(f"{place} has no column {last + 1}: it has {width}.")
    if at >= 0 and _filled(top[at]):
        return _Layout(at, top[at], columns)
    # The usual number of cells, so that a row with a stray separator is still noticed.
    counts = [len(cells) for cells in top if len(cells) > last]
    names = [f"#{n + 1}" if n <= last else "" for n in range(max(counts, key=counts.count))]
    return _Layout(at, names, columns)


def _has_labels(cells: list[str], columns: dict[str, int]) -> bool:
    return all(position < len(cells) and is_label(cells[position]) for position in columns.values())


def _first_full_row(top: list[list[str]]) -> int:
    return next((at for at, cells in enumerate(top) if _filled(cells) >= 2), 0)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _width(cells: list[str]) -> int:
    return max(position for position, cell in enumerate(cells, 1) if cell.strip())
