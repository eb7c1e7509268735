"""TSV, in which a quotation mark never joins cells or lines, and CSV, in which it does."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.grid import HEADER_SEARCH, find_header, read_grid
from hf_mlmt.data.readers.table import ReadOptions, Table
from hf_mlmt.errors import UserError

_SEPARATORS = "\t;,|"
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def read_tsv(path: Path, split: str, options: ReadOptions) -> list[Table]:
    def grid() -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(file_lines(path, options.encoding), 1):
            cells = line.split("\t")
            yield number, list(map(_unescaped, cells)) if '""' in line else cells

    # A header in quotation marks, or with other separators, shows that the file is really CSV.
    top = _top(path, options)
    if find_header([line.split("\t") for line in top]) is None and any(_has_header(top, one) for one in _SEPARATORS):
        return read_csv(path, split, options)
    return [read_grid(path, grid, split, options, "tsv")]


def _unescaped(cell: str) -> str:
    """A spreadsheet wraps a cell that has quotation marks in more of them, and doubles those inside."""
    return cell[1:-1].replace('""', '"') if '""' in cell[1:-1] and _QUOTED.fullmatch(cell) else cell


def _top(path: Path, options: ReadOptions) -> list[str]:
    return list(islice(file_lines(path, options.encoding), HEADER_SEARCH))


def _has_header(top: list[str], separator: str) -> bool:
    return find_header([line.replace('"', "").split(separator) for line in top]) is not None


def read_csv(path: Path, split: str, options: ReadOptions) -> list[Table]:
    top = _top(path, options)
    unquoted = [_QUOTED.sub("", line) for line in top]
    separator = max(_SEPARATORS, key=lambda one: (_has_header(top, one), sum(one in line for line in unquoted)))

    def grid() -> Iterator[tuple[int, list[str]]]:
        lines = (line.replace("\r", " ") + "\n" for line in file_lines(path, options.encoding))
        reader, start = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True), 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{path}, line {start} is not valid CSV: {error}. Check its quotation marks.") from None

    return [read_grid(path, grid, split, options, "csv")]
