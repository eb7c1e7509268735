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

from hf_mlmt.data.files import plain
from hf_mlmt.data.readers.archive import open_zip
from hf_mlmt.data.readers.grids.grid import Grid, find_header, read_grid, top_of
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table, Unread
from hf_mlmt.errors import UserError, unknown

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell import Cell

MAX_ROWS = 2**20  # Excel's own
_ESCAPE = re.compile("_x(00[01][0-9A-Fa-f])_")  # how Excel stores a control character


def read_xlsx(path: Path, options: ReadOptions) -> list[Table]:
    """Read each sheet of a workbook that has parallel text."""
    with _workbook(path) as book:
        grids: dict[str, Grid] = {sheet.title: partial(_rows, path, sheet.title) for sheet in book.worksheets}
    if options.sheet not in (None, *grids):
        raise unknown("sheet", options.sheet, grids, f"in {path}")
    tops = {name: top for name, grid in grids.items() if any(map(any, top := top_of(grid)))}
    if not tops:
        raise NotParallel(str(path), "is empty")
    headed = [name for name, top in tops.items() if options.columns or find_header(top, options) is not None]
    chosen = [options.sheet] if options.sheet else headed or list(tops)
    reason = "is not the sheet named" if options.sheet else "has no header that names two languages"
    unread = tuple(Unread(f"{path}, sheet '{name}'", reason) for name in tops if name not in chosen)
    first, *rest = (table for name in chosen for table in read_grid(path, grids[name], options, "xlsx", name))
    return [replace(first, unread=first.unread + unread), *rest]


@contextmanager
def _workbook(path: Path) -> Iterator["Workbook"]:
    from openpyxl import load_workbook  # with defusedxml installed, it refuses entities

    file = plain(path)
    try:
        open_zip(file, path).close()
        with file.open("rb") as stream:
            with warnings.catch_warnings(action="ignore"):  # about styles
                book = load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                yield book
    except UserError:
        raise
    except Exception as error:  # zip, XML and openpyxl's own checks have no common base
        reason = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        raise UserError(f"Cannot read {path} as an xlsx workbook: {reason}.") from None


def _rows(path: Path, name: str) -> Iterator[tuple[int, list[str]]]:
    with _workbook(path) as book:
        book[name].reset_dimensions()  # some programs declare too few rows
        for number, row in enumerate(book[name].iter_rows(), 1):
            if number > MAX_ROWS:
                raise UserError(f"{path}, sheet '{name}' has more than {MAX_ROWS:,} rows.")
            cells = list(map(_text, row))
            while cells and not cells[-1]:  # cells that only have a format
                cells.pop()
            yield number, cells


def _text(cell: "Cell") -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # an error such as #REF! is no translation
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if whole := re.fullmatch(r"0(?:\.(0+))?%", cell.number_format):
            return f"{value:.{len(whole[1] or '')}%}"
        return f"{value:.15g}".zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), str(value))
