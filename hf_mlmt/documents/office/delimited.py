"""CSV and TSV. The header, the separators, the quotation marks and the other columns stay as they are."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hf_mlmt.data.readers.grids.cells import QUOTED_CELL, SEPARATORS, TOP_ROWS, csv_rows, wrong_width
from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft, Output
from hf_mlmt.documents.editing.tags import Item
from hf_mlmt.documents.office.columns import choose_columns

_FORMULA_SIGNS = ("=", "+", "-", "@")
_CAN_CALL_OR_REFER = re.compile(r"[(|!=]")


class _Cell(NamedTuple):
    value: str
    start: int
    end: int
    is_quoted: bool


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a table with any usual separator."""
    decoded = decode(name, content, reading.encoding)
    if content != decoded.encode(decoded.text) and not content.startswith(codecs.BOM_UTF8):
        # The file was not in UTF-8, and Excel reads that only after a byte-order mark.
        decoded = replace(decoded, has_byte_order_mark=True)
    draft = Draft(name, decoded.text, reading)
    is_named_tsv = name.lower().endswith(".tsv")
    separator = _separator(draft.text, "\t" if is_named_tsv else ",")
    is_tsv = is_named_tsv and separator == "\t" and not _quotes_join_cells(draft.text)
    if not is_tsv:
        lines = (line.replace("\r", " ").rstrip(" ") + "\n" for line in re.split(r"\r?\n", draft.text))
        for _ in csv_rows(lines, separator, name):  # This refuses quotation marks that are not closed.
            pass

    rows = list(_rows(draft.text, separator, is_tsv))
    first_row, columns = choose_columns([[cell.value for cell in row] for row in rows], reading.columns, name)
    header = rows[max(0, first_row - 1)] if rows else []
    for row in rows[first_row:]:
        if any(cell.value.strip() for cell in row[len(header) :]):
            raise wrong_width(str(draft.place(row[0].start)), len(row), len(header))
        for position, cell in enumerate(row):
            if position in columns and not cell.value.startswith("="):
                draft.translate(cell.start, cell.end, [cell.value], partial(_write, cell, separator, is_tsv))
    return draft.document(decoded)


def _separator(text: str, usual: str) -> str:
    """Return the separator that gives the most of the first lines the same number of cells."""
    lines = [line for line in QUOTED_CELL.sub("x", text[:100_000]).splitlines() if line.strip()][:TOP_ROWS]

    def evidence(separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        line_count = max(counts.values(), default=0)
        return line_count if separator == usual or 2 * line_count >= len(lines) else 0

    best = max(SEPARATORS, key=evidence)
    return best if evidence(best) else usual


def _quotes_join_cells(text: str) -> bool:
    """Return whether a spreadsheet has quoted tabs or line breaks in a TSV file, whose rows are otherwise uneven."""

    def count_widths(is_tsv: bool) -> int:
        return len({len(row) for row in _rows(text, "\t", is_tsv)})

    return '"' in text and count_widths(is_tsv=False) < count_widths(is_tsv=True)


def _rows(text: str, separator: str, is_tsv: bool) -> Iterator[list[_Cell]]:
    """Yield the cells with their places. In TSV, a quotation mark never joins cells or lines."""
    quoted = r'"(?:[^"\t\n]|"")*+"' if is_tsv else QUOTED_CELL.pattern
    sign = re.escape(separator)
    row = []
    for match in re.finditer(rf"(?: *({quoted}) *|([^{sign}\n]*?))({sign}|\r?\n|\Z)", text):
        if match[1]:
            row.append(_Cell(match[1][1:-1].replace('""', '"'), *match.span(1), is_quoted=True))
        else:
            row.append(_Cell(match[2], *match.span(2), is_quoted=False))
        if match[3] != separator:
            if any(cell.value for cell in row):
                yield row
            row = []


def _write(cell: _Cell, separator: str, is_tsv: bool, items: list[Item], output: Output) -> str:
    text = "".join(map(str, items))
    sign = text.lstrip()[:1]
    is_harmless_dash = sign == cell.value.lstrip()[:1] and not _CAN_CALL_OR_REFER.search(text)
    if sign in _FORMULA_SIGNS and not is_harmless_dash:
        text = "'" + text  # A spreadsheet would take the cell for a formula.
    if is_tsv:
        text = re.sub(r"[\t\n]", " ", text)
    needs_quotes = text.lstrip().startswith('"') if is_tsv else any(mark in text for mark in (separator, '"', "\n"))
    return '"' + text.replace('"', '""') + '"' if cell.is_quoted or needs_quotes else text
