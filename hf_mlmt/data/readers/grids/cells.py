"""Rows of cells, as the readers for training and the translation of tables both find them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence

from hf_mlmt.errors import UserError

TOP_ROWS = 20  # The header is looked for in this many rows.
MAX_ROWS = 2**20  # This is Excel's own limit.
SEPARATORS = "\t;,|"
QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')
_ESCAPED_CONTROL_CHARACTER = re.compile("_x(00[01][0-9A-Fa-f])_")

Cells = list[str]
GridRows = Iterator[tuple[int, Cells]]  # Each row comes with its number in the file.


def csv_rows(lines: Iterable[str], separator: str, name: str) -> GridRows:
    """Yield the rows of a CSV file, whose lines have their endings. Messages call the file `name`."""
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    first_line = 1  # A row may span several lines.
    try:
        for cells in reader:
            yield first_line, cells
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{name}, line {first_line} is not valid CSV: {error}. Check its quotation marks.") from None


def wrong_width(place: str, cell_count: int, header_count: int) -> UserError:
    """Return the error for a row that has other columns than the header."""
    return UserError(
        f"{place} has {cell_count} cells, but the header has {header_count}. "
        "A separator or a line break inside a sentence would do that."
    )


def with_control_characters(text: str) -> str:
    """Return a workbook's text with the characters that it writes as in `_x000D_`."""
    return _ESCAPED_CONTROL_CHARACTER.sub(lambda escape: chr(int(escape[1], 16)), text)


def count_filled(cells: Cells) -> int:
    """Return how many cells are not blank."""
    return sum(1 for cell in cells if cell.strip())


def first_full_row(top: Sequence[Cells]) -> int:
    """Return the first row that has text in two cells, as a title has not."""
    for index, cells in enumerate(top):
        if count_filled(cells) >= 2:
            return index
    return 0
