"""Excel workbooks. Each sheet with a header is a table, and its name may give its split."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime, time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hf_mlmt.data.files import uncompressed
from hf_mlmt.data.readers.archive import open_zip
from hf_mlmt.data.readers.grids.cells import (
    MAX_ROWS,
    Cells,
    GridRows,
    with_control_characters,
)
from hf_mlmt.data.readers.grids.grid import Grid, read_grid, top_of
from hf_mlmt.data.readers.grids.layout import find_header
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table, Unread, short_reason
from hf_mlmt.errors import UserError, unknown

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell import Cell


def read_xlsx(path: Path, options: ReadOptions) -> list[Table]:
    """Read each sheet of a workbook that has parallel text."""
    with _workbook(path) as book:
        grids: dict[str, Grid] = {sheet.title: partial(_sheet_rows, path, sheet.title) for sheet in book.worksheets}
    if options.sheet is not None and options.sheet not in grids:
        raise unknown("sheet", options.sheet, grids, f"in {path}")
    tops = {}  # These are the first rows of each sheet that is not empty.
    for sheet, grid in grids.items():
        top = top_of(grid)
        if any(any(cells) for cells in top):
            tops[sheet] = top
    if not tops:
        raise NotParallel(str(path), "is empty")

    chosen = _sheets_to_read(tops, options)
    tables = []
    for sheet in chosen:
        tables += read_grid(path, grids[sheet], options, "xlsx", sheet)
    reason = "is not the sheet named" if options.sheet else "has no header that names two languages"
    unread_sheets = tuple(Unread(f"{path}, sheet '{sheet}'", reason) for sheet in tops if sheet not in chosen)
    tables[0] = replace(tables[0], unread=tables[0].unread + unread_sheets)
    return tables


def _sheets_to_read(tops: dict[str, list[Cells]], options: ReadOptions) -> list[str]:
    """Return the sheet that is named, or those with a header. If none has one, reading them all says what is wrong."""
    if options.sheet:
        return [options.sheet]
    if options.column_languages:
        return list(tops)
    with_header = [sheet for sheet, top in tops.items() if find_header(top, options) is not None]
    return with_header or list(tops)


@contextmanager
def _workbook(path: Path) -> Iterator["Workbook"]:
    from openpyxl import load_workbook  # It refuses XML entities, since defusedxml is installed.

    file = uncompressed(path)
    try:
        open_zip(file, path).close()  # This refuses a workbook that would unpack to too much.
        with file.open("rb") as stream:
            with warnings.catch_warnings(action="ignore"):  # The warnings are about styles.
                book = load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                yield book
    except UserError:
        raise
    except Exception as error:  # The errors of zip, XML and openpyxl's own checks have no common base class.
        reason = short_reason(error.__cause__ or error)
        raise UserError(f"Cannot read {path} as an xlsx workbook: {reason}.") from None


def _sheet_rows(path: Path, name: str) -> GridRows:
    with _workbook(path) as book:
        sheet = book[name]
        sheet.reset_dimensions()  # Some programs declare too few rows.
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > MAX_ROWS:
                raise UserError(f"{path}, sheet '{name}' has more than {MAX_ROWS:,} rows.")
            cells = list(map(_shown_text, row))
            while cells and not cells[-1]:  # A row may end with cells that only have a format.
                cells.pop()
            yield number, cells


def _shown_text(cell: "Cell") -> str:
    """Return a cell's value as text, much as Excel shows it."""
    value = cell.value
    if value is None or cell.data_type == "e":  # An error such as #REF! is no translation.
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number_text(value, cell.number_format)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return with_control_characters(str(value))


def _number_text(value: float, number_format: str) -> str:
    if percentage := re.fullmatch(r"0(?:\.(0+))?%", number_format):
        decimals = len(percentage[1] or "")
        return f"{value:.{decimals}%}"
    text = f"{value:.15g}"
    if re.fullmatch("0+", number_format):  # The format 000 shows 7 as 007.
        return text.zfill(len(number_format))
    return text
