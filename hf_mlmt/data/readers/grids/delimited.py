"""TSV, in which a quotation mark never joins cells or lines, and CSV, in which it does."""

import csv
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.grids.grid import HEADER_SEARCH, find_header, read_grid
from hf_mlmt.data.readers.table import ReadOptions, Table
from hf_mlmt.errors import UserError

_SEPARATORS = "\t;,|"
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def read_tsv(path: Path, options: ReadOptions) -> list[Table]:
    """Read a file of tab-separated cells, or of CSV under that name."""
    is_from_spreadsheet = cache(lambda: _is_from_spreadsheet(path, options.encoding))

    def unescaped(cell: str) -> str:
        is_escaped = _QUOTED.fullmatch(cell) and ('""' in cell[1:-1] or is_from_spreadsheet())
        return cell[1:-1].replace('""', '"') if is_escaped else cell

    def grid() -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(file_lines(path, options.encoding), 1):
            cells = line.split("\t")
            yield number, list(map(unescaped, cells)) if '"' in line else cells

    # A header in quotation marks, or with other separators, shows that the file is really CSV.
    top = _top(path, options)
    has_header = find_header([line.split("\t") for line in top], options) is not None
    if not has_header and any(_has_header(top, one, options) for one in _SEPARATORS):
        return read_csv(path, options)
    return read_grid(path, grid, options, "tsv")


def _is_from_spreadsheet(path: Path, encoding: str | None) -> bool:
    """A spreadsheet wraps every cell that has a quotation mark, and doubles those inside. Some wrap for a comma too."""
    has_doubled, wraps_for_commas, wrapped = False, True, 0
    for line in file_lines(path, encoding):
        for cell in line.split("\t"):
            if '"' in cell and not _QUOTED.fullmatch(cell):
                return False
            has_doubled, wrapped = has_doubled or '""' in cell[1:-1], wrapped + ('"' in cell)
            wraps_for_commas = wraps_for_commas and ('"' in cell) == ("," in cell)
    return has_doubled or (wraps_for_commas and wrapped > 1)


def _top(path: Path, options: ReadOptions) -> list[str]:
    return list(islice(file_lines(path, options.encoding), HEADER_SEARCH))


def _has_header(top: list[str], separator: str, options: ReadOptions) -> bool:
    return find_header([line.replace('"', "").split(separator) for line in top], options) is not None


def read_csv(path: Path, options: ReadOptions) -> list[Table]:
    """Read a CSV file with whichever separator its header has."""
    top = _top(path, options)
    unquoted = [_QUOTED.sub("", line) for line in top]
    separator = max(_SEPARATORS, key=lambda one: (_has_header(top, one, options), sum(one in row for row in unquoted)))

    def grid() -> Iterator[tuple[int, list[str]]]:
        lines = (line.replace("\r", " ") + "\n" for line in file_lines(path, options.encoding))
        reader, start = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True), 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{path}, line {start} is not valid CSV: {error}. Check its quotation marks.") from None

    return read_grid(path, grid, options, "csv")
