"""Excel workbooks. A translated cell holds its own string, so a cell in another column never changes with it.

openpyxl would lose a workbook's charts and shapes, so the XML of the sheets is edited instead.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from hf_mlmt.data.readers.grids.cells import MAX_ROWS, with_control_characters
from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.draft import Draft, Output, Write
from hf_mlmt.documents.editing.elements import Element, escape_text
from hf_mlmt.documents.editing.tags import Item
from hf_mlmt.documents.editing.xml_tree import prefix_of
from hf_mlmt.documents.office.columns import MissingColumn, choose_columns
from hf_mlmt.documents.office.package import Package
from hf_mlmt.documents.office.runs import Run, as_items
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import Place

_COLUMN_LETTERS = re.compile("[A-Z]{1,3}")


class _Cell(NamedTuple):
    """A cell. Only a string that is no formula's result has runs."""

    element: Element
    runs: list[Run]


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read each sheet that has the columns."""
    package = Package(name, content, reading)
    main, workbook = package.main_part("workbook")
    strings: list[list[Run]] = []
    sheets = {}
    for identifier, kind, part in package.related_parts(main):
        if kind == "sharedStrings":
            strings = [list(_runs(package.draft(part), string)) for string in package.root(part).descendants("si")]
        elif kind == "worksheet":
            sheets[identifier] = part

    refusals = []
    for sheet in workbook.descendants("sheet"):
        identifier = next((value.value for key, value in sheet.attributes.items() if key.endswith(":id")), "")
        if identifier in sheets:
            part = sheets[identifier]
            try:
                _translate_sheet(
                    package.draft(part), package.root(part), strings, f"{name}, sheet '{sheet.get('name')}'"
                )
            except MissingColumn as error:
                refusals.append(error)
    document = package.document()
    if refusals and not document.segments:
        raise refusals[0]
    return document


def _translate_sheet(draft: Draft, sheet: Element, strings: list[list[Run]], place: str) -> None:
    row_elements = list(sheet.descendants("row"))
    if len(row_elements) > MAX_ROWS:
        raise UserError(f"{place} has more than {MAX_ROWS:,} rows.")
    rows = [_cells(draft, row, strings, place) for row in row_elements]
    shown = [[_shown(cells.get(column)) for column in range(max(cells, default=-1) + 1)] for cells in rows]
    first_row, columns = choose_columns(shown, draft.reading.columns, place)
    for index in range(first_row, len(rows)):
        number = row_elements[index].get("r")
        row_place = Place(f"{place}, row", int(number) if number.isdecimal() else index + 1)
        for column, (element, runs) in rows[index].items():
            if column in columns and runs:
                items, write = as_items(runs, partial(_write_run, prefix_of(element)))
                draft.translate(
                    element.start, element.end, items, partial(_write_cell, element, write), place=row_place
                )


def _cells(draft: Draft, row: Element, strings: list[list[Run]], place: str) -> dict[int, _Cell]:
    """Return the cells of a row that have a value, by the indices of their columns."""
    cells = {}
    column = -1
    for element in row.descendants("c"):
        letters = _COLUMN_LETTERS.match(element.get("r"))
        column = _column_index(letters[0]) if letters else column + 1
        value = element.child("v") or element.child("is")
        if value is None:
            continue
        runs = []
        if value.name == "is":
            runs = list(_runs(draft, value))
        elif element.get("t") == "s":
            index = value.all_text().strip()
            if not index.isdecimal() or int(index) >= len(strings):
                raise UserError(f"{place}, cell {element.get('r')} refers to a string that the workbook lacks.")
            runs = strings[int(index)]
        cells[column] = _Cell(element, [] if element.child("f") else runs)
    return cells


def _column_index(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _shown(cell: _Cell | None) -> str:
    """Return a cell's text for choosing the columns, in which any number, date or formula counts as a number."""
    if cell is None:
        return ""
    return "".join(run.text for run in cell.runs) if cell.runs else "0"


def _runs(draft: Draft, string: Element) -> Iterator[Run]:
    for child in string.children:
        text = child if child.name == "t" else child.child("t")
        formatting = child.child("rPr")
        if text and child.name in ("t", "r"):
            properties = draft.text[formatting.start : formatting.end] if formatting else ""
            yield Run(with_control_characters(text.all_text()), properties, properties)


def _write_run(prefix: str, properties: str, text: str) -> str:
    escaped = re.sub(r"[\x00-\x08\x0b-\x1f]", lambda match: f"_x{ord(match[0]):04X}_", escape_text(text))
    return f'<{prefix}r>{properties}<{prefix}t xml:space="preserve">{escaped}</{prefix}t></{prefix}r>'


def _write_cell(cell: Element, write_runs: Write, items: list[Item], output: Output) -> str:
    prefix = prefix_of(cell)
    runs = write_runs(items, output)
    if len(items) == 1:  # A text without a format of its own needs no run.
        runs = runs.replace(f"<{prefix}r><{prefix}t ", f"<{prefix}t ")
        runs = runs if runs.startswith(f"<{prefix}r>") else runs.removesuffix(f"</{prefix}r>")
    return f"{cell.start_tag_with({'t': 'inlineStr'})}<{prefix}is>{runs}</{prefix}is></{prefix}c>"
