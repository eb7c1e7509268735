"""Which rows and columns of a table are translated."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from hf_mlmt.data.readers.columns import holds_text, position_of
from hf_mlmt.data.readers.grids.cells import TOP_ROWS, Cells, count_filled, first_full_row
from hf_mlmt.errors import UserError

ALL_COLUMNS = "all"
# A heading is neither a number nor a sentence.
_NO_HEADING = re.compile(r"[-+]?[\d.,]+|.*[.!。]|(?:\S+\s+){4,}.*", re.DOTALL)


class MissingColumn(UserError):
    """A table lacks a column that was asked for."""


class Choice(NamedTuple):
    """The index of the first row below the header, and the indices of the columns."""

    first_row: int
    columns: list[int]


def choose_columns(rows: Sequence[Cells], asked: Sequence[str], place: str) -> Choice:
    """Return the columns that were asked for by name or number, or else the only one that holds text."""
    top = rows[:TOP_ROWS]
    for index, cells in enumerate(top):
        positions = [position_of(column, cells) for column in asked]
        if asked and None not in positions and not all(column.isdecimal() for column in asked):
            return Choice(index + 1, [position for position in positions if position is not None])

    start = first_full_row(top)
    while start < len(rows) and not count_filled(rows[start]):
        start += 1
    if start == len(rows):
        return Choice(start, [])
    headings = [cell.strip() for cell in rows[start]]
    has_header = start + 1 < len(rows) and not any(map(_NO_HEADING.fullmatch, headings))
    first_row = start + has_header
    if asked and list(asked) != [ALL_COLUMNS]:
        return Choice(first_row, [_position(column, headings, place) for column in asked])

    columns = enumerate(zip_longest(*rows[first_row:], fillvalue=""))
    # A row that is longer than the first is a mistake, and makes no further column.
    with_text = [position for position, cells in columns if position < len(headings) and _holds_text(cells)]
    if len(with_text) > 1 and not asked:
        names = dict(enumerate(headings)) if has_header else {}
        choices = ", ".join(names.get(position) or str(position + 1) for position in with_text)
        raise UserError(f"{place} has several columns with text: {choices}. Name some in --columns, or give `all`.")
    return Choice(first_row, with_text)


def _holds_text(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.strip()]
    has_phrase = any(re.search(r"[^\W\d_] +[^\W\d_]", cell) for cell in filled)
    return has_phrase or holds_text(filled)


def _position(column: str, headings: Cells, place: str) -> int:
    position = position_of(int(column) if column.isdecimal() else column, headings)
    if position is None or not 0 <= position < len(headings):
        raise MissingColumn(f"{place} has no column '{column}'. It starts with: {', '.join(headings)}.")
    return position
