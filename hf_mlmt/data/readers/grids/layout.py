"""Finding a grid's header, and the column of each language, from its first rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from hf_mlmt.data.readers.columns import (
    column_language,
    holds_text,
    is_text_heading,
    language_columns,
    names_known_language,
    position_of,
)
from hf_mlmt.data.readers.grids.cells import (
    Cells,
    count_filled,
    first_full_row,
)
from hf_mlmt.data.readers.records.directed import directed_fields
from hf_mlmt.data.readers.table import NotParallel, ReadOptions
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import is_known
from hf_mlmt.settings.pairs import Pair

NO_HEADER = -1
MOST_TITLE_ROWS = 2  # So many rows above a header may fill as many cells as it does.


@dataclass(frozen=True)
class Layout:
    """Where a grid has its header and its languages."""

    header_row: int  # It counts from 0, and is NO_HEADER if there is none.
    names: list[str]  # Each column has a name, which may be empty.
    positions: dict[str, int]  # Each language has a column. There is none if the rows name their own languages.


def find_layout(top: list[Cells], options: ReadOptions, place: str) -> Layout:
    """Return the layout that the source's entry spells out, or else the one that the first rows show."""
    if options.named_columns:
        return _spelled_out_layout(top, options.named_columns, options, place)
    return _discovered_layout(top, options, place)


def find_header(rows: Sequence[Cells], options: ReadOptions) -> int | None:
    """Return the first row that names the columns asked for, or else two languages or the columns that hold them."""
    names = _column_names(options.named_columns or {})
    if names:
        for index, cells in enumerate(rows):
            if all(position_of(name, cells) is not None for name in names):
                return index
        return None
    for index, cells in enumerate(rows):
        if directed_fields(cells):
            return index
        codes = {}
        for position, cell in enumerate(cells):
            if code := column_language(cell, options.roles_are_languages):
                codes[position] = code
        if len(set(codes.values())) >= 2 and any(is_known(code) for code in codes.values()):
            return index if _can_be_header(rows, index, list(codes)) else None
    return None


def filled_width(cells: Cells) -> int:
    """Return the number of cells up to the last that is not blank."""
    return max(number for number, cell in enumerate(cells, 1) if cell.strip())


def _can_be_header(rows: Sequence[Cells], index: int, code_positions: list[int]) -> bool:
    """Return whether a row that has language codes at these positions is a header, and not data."""
    candidate = rows[index]
    # Titles may stand above a header, but not sentences in columns.
    full_rows_above = sum(1 for cells in rows[:index] if count_filled(cells) >= count_filled(candidate))
    if full_rows_above > MOST_TITLE_ROWS:
        return False
    # The codes are data if another row has the same ones in the same columns.
    for cells in rows[index:]:
        if cells == candidate or len(cells) <= max(code_positions):
            continue
        if all(cells[position] == candidate[position] for position in code_positions):
            return False
    return True


def _discovered_layout(top: list[Cells], options: ReadOptions, place: str) -> Layout:
    header_row = find_header(top, options)
    if header_row is not None and directed_fields(top[header_row]):
        return Layout(header_row, top[header_row], {})
    first_row = first_full_row(top)
    given = language_columns(options.column_languages or (), "data.columns", options.roles_are_languages)
    if header_row is not None:
        in_header = language_columns(top[header_row], place, options.roles_are_languages)
        # If the user gives the languages, a header must agree with them. A row such as "So | Ja" is then no header.
        has_all_given = given.keys() <= in_header.keys()
        has_some_given = not given.keys().isdisjoint(in_header)
        if has_all_given or (has_some_given and header_row <= first_row):
            return Layout(header_row, top[header_row], in_header)

    names = list(options.column_languages or ())
    rows = [cells for cells in top[first_row:] if count_filled(cells)]
    widths = [filled_width(cells) for cells in rows]
    is_wider_than_given = min(widths) > len(names)
    if not given or (is_wider_than_given and not options.forces_column_languages):
        raise _without_languages(rows, place)
    if options.rules.takes_labels_for_header and _has_text_headings(top[first_row], given):
        return Layout(first_row, top[first_row], given)
    if is_wider_than_given:
        names += [""] * (max(widths) - len(names))
    return Layout(NO_HEADER, names, given)


def _without_languages(rows: list[Cells], place: str) -> NotParallel:
    """Return the error for a grid with no languages in a header. It lists the columns that hold text."""
    headings = [cell.strip() for cell in rows[0]]
    body = rows[1:] or rows
    columns = list(zip_longest(*body, fillvalue=""))[: len(headings)]
    text_positions = [position for position, cells in enumerate(columns) if holds_text(cells)]

    has_header = _first_row_is_header(headings, columns, text_positions)
    headed_positions = [position for position in text_positions if is_text_heading(headings[position])]
    if len(headed_positions) >= 2:
        text_positions = headed_positions
    text_columns: list[str | int]
    if has_header and all(headings[position] for position in text_positions):
        text_columns = [headings[position] for position in text_positions]
    else:
        text_columns = [position + 1 for position in text_positions]
    return NotParallel(place, "has no header that names two languages", text_columns, _languages_in_rows(columns))


def _first_row_is_header(headings: Cells, columns: Sequence[Sequence[str]], text_positions: list[int]) -> bool:
    for position in text_positions:
        if is_text_heading(headings[position]) or names_known_language(headings[position]):
            return True
    # Above a column of numbers, a header has a word or nothing.
    for heading, cells in zip(headings, columns, strict=False):
        if not heading.isdecimal() and all(cell.strip().isdecimal() for cell in cells):
            return True
    return False


def _languages_in_rows(columns: Sequence[Sequence[str]]) -> Pair | None:
    """Return the languages of the text, if exactly two columns each repeat a language code in every row."""
    codes = []
    for cells in columns:
        if len(set(cells)) == 1 and names_known_language(cells[0]):
            codes.append(str(column_language(cells[0])))
    return Pair(*codes) if len(codes) == 2 and codes[0] != codes[1] else None


def _spelled_out_layout(
    top: list[Cells], named_columns: Mapping[str, int | str], options: ReadOptions, place: str
) -> Layout:
    header_row = _spelled_out_header(top, named_columns, options, place)
    header = [] if header_row == NO_HEADER else top[header_row]
    positions = {}
    for language, column in named_columns.items():
        position = position_of(column, header)
        if position is not None:
            positions[language] = position

    width = max(map(len, top)) if header_row == NO_HEADER else len(header)
    needed_width = max(positions.values()) + 1
    if needed_width > width:
        raise UserError(f"{place} has no column {needed_width}: it has {width}.")
    if count_filled(header):
        return Layout(header_row, header, positions)
    # There are as many names as most rows have cells, so that a row with a stray separator is still noticed.
    widths = [len(cells) for cells in top if len(cells) >= needed_width]
    usual_width = max(widths, key=widths.count)
    names = [f"#{number}" for number in range(1, needed_width + 1)]
    names += [""] * (usual_width - needed_width)
    return Layout(header_row, names, positions)


def _spelled_out_header(
    top: list[Cells], named_columns: Mapping[str, int | str], options: ReadOptions, place: str
) -> int:
    """Return the header's row. Columns that are given by name need one, and those given by number may have one."""
    header_row = find_header(top, options)
    first_row = first_full_row(top)
    names = _column_names(named_columns)
    if names:
        if header_row is None:
            missing = [name for name in names if position_of(name, top[first_row]) is None]
            raise UserError(f"{place} has no column '{missing[0]}'. It starts with: {', '.join(top[first_row])}.")
        return header_row
    has_header = options.header
    if has_header is None:
        positions = {language: int(number) - 1 for language, number in named_columns.items()}
        has_header = header_row == first_row or _has_text_headings(top[first_row], positions)
    return first_row if has_header else NO_HEADER


def _column_names(named_columns: Mapping[str, int | str]) -> list[str]:
    """Return the columns that are given by name, and not by number."""
    return [column for column in named_columns.values() if isinstance(column, str)]


def _has_text_headings(cells: Cells, positions: dict[str, int]) -> bool:
    return all(position < len(cells) and is_text_heading(cells[position]) for position in positions.values())
