"""The cells of a table from `--review`, which stay text in a spreadsheet and are read back as they were."""

import re
from collections.abc import Sequence

REVIEW_COLUMNS = ("place", "confidence", "faults")

_FORMULA = re.compile(r"'*[=+\-@]")
# Unicode has a visible picture of each control character, such as ␉ for a tab.
_PICTURE_OF_CONTROL = {code: 0x2400 + code for code in range(0x20)}
_CONTROL_OF_PICTURE = {picture: code for code, picture in _PICTURE_OF_CONTROL.items()}


def is_review(header: Sequence[str]) -> bool:
    """Return whether a table with these columns was written for a review."""
    return set(REVIEW_COLUMNS) <= {name.strip().lower() for name in header}


def to_cell(text: str, is_in_sheet: bool) -> str:
    """Return a text on one line. Outside a workbook, an apostrophe keeps it from being taken for a formula."""
    cell = text.translate(_PICTURE_OF_CONTROL)
    return f"'{cell}" if _FORMULA.match(cell) and not is_in_sheet else cell


def from_cell(cell: str, is_in_sheet: bool) -> str:
    """Undo `to_cell`."""
    if _FORMULA.match(cell) and not is_in_sheet:
        cell = cell.removeprefix("'")
    return cell.translate(_CONTROL_OF_PICTURE)
