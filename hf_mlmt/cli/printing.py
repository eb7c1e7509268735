"""Printing text and tables to a terminal. When several processes run one command, only the first prints."""

import json
import os
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

MOST_CHARACTERS_IN_EXAMPLE = 150
# A table that goes to a file or a pipe may be this wide.
_WIDTH_WITHOUT_TERMINAL = 200


def is_first_process() -> bool:
    """Return whether this is the one process that prints."""
    return os.environ.get("RANK", "0") == "0"


def say(text: str = "") -> None:
    """Print a result to standard output."""
    if is_first_process():
        print(text)


def notice(text: str) -> None:
    """Print a line to standard error."""
    if is_first_process():
        print(text, file=sys.stderr)


def as_json(result: object) -> None:
    """Print a result as JSON."""
    say(json.dumps(result, indent=1))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], numbers: Sequence[str] = ()) -> None:
    """Print a table. `numbers` are the headers of the columns to align on the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    # Cells are wrapped in `Text`, or rich would take their square brackets for markup.
    for header in headers:
        grid.add_column(Text(header), justify="right" if header in numbers else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(str(cell)) for cell in row))
    if is_first_process():
        Console(width=None if sys.stdout.isatty() else _WIDTH_WITHOUT_TERMINAL).print(grid)


def shortened(example: str) -> str:
    """Return the start of a sentence that is too long to show."""
    if len(example) <= MOST_CHARACTERS_IN_EXAMPLE:
        return example
    return f"{example[:MOST_CHARACTERS_IN_EXAMPLE]}…"
