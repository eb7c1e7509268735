"""TSV, which has no quoting, and CSV, which has."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from hf_mlmt.data.lines import file_lines
from hf_mlmt.data.readers.grid import HEADER_SEARCH, find_header, read_grid
from hf_mlmt.data.readers.table import ReadOptions, Table
from hf_mlmt.errors import UserError

_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def read_tsv(path: Path, split: str, options: ReadOptions) -> list[Table]:
    def grid() -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(file_lines(path, options.encoding), 1):
            yield number, line.split("\t")

    top = [cells for _, cells in islice(grid(), HEADER_SEARCH)]
    # A header in quotation marks shows that the writer quotes cells; otherwise they belong to the sentences.
    if find_header(top) is None and find_header([[cell.strip('"') for cell in cells] for cells in top]) is not None:
        return read_csv(path, split, options)
    return [read_grid(path, str(path), grid, split, options)]


def read_csv(path: Path, split: str, options: ReadOptions) -> list[Table]:
    top = [line.replace("\r", " ") for line in islice(file_lines(path, options.encoding), HEADER_SEARCH)]

    def fit(separator: str) -> tuple[bool, int]:
        rows = [line.replace('"', "").split(separator) for line in top]
        return find_header(rows) is not None, sum(separator in _QUOTED.sub("", line) for line in top)

    separator = max("\t;,|", key=fit)

    def grid() -> Iterator[tuple[int, list[str]]]:
        lines = (line.replace("\r", " ") + "\n" for line in file_lines(path, options.encoding))
        reader, start = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True), 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{path}, line {start} is not valid CSV: {error}. Check its quotation marks.") from None

    return [read_grid(path, str(path), grid, split, options)]
