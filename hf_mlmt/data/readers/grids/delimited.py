"""TSV, in which a quotation mark never joins cells or lines, and CSV, in which it does."""

from functools import cache
from itertools import islice
from pathlib import Path

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.grids.cells import QUOTED_CELL, SEPARATORS, TOP_ROWS, GridRows, csv_rows
from hf_mlmt.data.readers.grids.grid import read_grid
from hf_mlmt.data.readers.grids.layout import find_header
from hf_mlmt.data.readers.table import ReadOptions, Table


def read_tsv(path: Path, options: ReadOptions) -> list[Table]:
    """Read a file of tab-separated cells, or a CSV file that is named like one."""
    top = _top_lines(path, options)
    has_tsv_header = find_header([line.split("\t") for line in top], options) is not None
    # A header in quotation marks, or with other separators, shows that the file is really CSV.
    if not has_tsv_header and any(_has_csv_header(top, separator, options) for separator in SEPARATORS):
        return read_csv(path, options)

    @cache  # The answer takes a pass over the whole file, and most files never need it.
    def is_from_spreadsheet() -> bool:
        return _is_from_spreadsheet(path, options.encoding)

    def unquoted(cell: str) -> str:
        if QUOTED_CELL.fullmatch(cell) and ('""' in cell[1:-1] or is_from_spreadsheet()):
            return cell[1:-1].replace('""', '"')
        return cell

    def grid() -> GridRows:
        for number, line in enumerate(file_lines(path, options.encoding), 1):
            cells = line.split("\t")
            if '"' in line:
                cells = list(map(unquoted, cells))
            yield number, cells

    return read_grid(path, grid, options, "tsv")


def read_csv(path: Path, options: ReadOptions) -> list[Table]:
    """Read a CSV file with whichever separator its header has."""
    separator = _find_separator(_top_lines(path, options), options)

    def grid() -> GridRows:
        lines = (line.replace("\r", " ") + "\n" for line in file_lines(path, options.encoding))
        return csv_rows(lines, separator, str(path))

    return read_grid(path, grid, options, "csv")


def _find_separator(top: list[str], options: ReadOptions) -> str:
    """Return a separator that gives a header, and of equals the one that the most lines have outside quotes."""
    lines_without_quotes = [QUOTED_CELL.sub("", line) for line in top]

    def evidence(separator: str) -> tuple[bool, int]:
        line_count = sum(separator in line for line in lines_without_quotes)
        return _has_csv_header(top, separator, options), line_count

    return max(SEPARATORS, key=evidence)


def _is_from_spreadsheet(path: Path, encoding: str | None) -> bool:
    """Return whether a TSV file's quotation marks are a spreadsheet's, and not part of the text.

    A spreadsheet quotes every cell that has a quotation mark, and doubles the marks inside. Some also quote every cell
    that has a comma.
    """
    has_doubled_marks = False
    quotes_exactly_the_commas = True
    quoted_cells = 0
    for line in file_lines(path, encoding):
        for cell in line.split("\t"):
            is_quoted = '"' in cell
            if is_quoted:
                if not QUOTED_CELL.fullmatch(cell):
                    return False
                quoted_cells += 1
                if '""' in cell[1:-1]:
                    has_doubled_marks = True
            if is_quoted != ("," in cell):
                quotes_exactly_the_commas = False
    return has_doubled_marks or (quotes_exactly_the_commas and quoted_cells > 1)


def _top_lines(path: Path, options: ReadOptions) -> list[str]:
    return list(islice(file_lines(path, options.encoding), TOP_ROWS))


def _has_csv_header(top: list[str], separator: str, options: ReadOptions) -> bool:
    rows = [line.replace('"', "").split(separator) for line in top]
    return find_header(rows, options) is not None
