"""Results as text for a terminal."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(text: str = "") -> None:
    if is_first_process():
        print(text)


def notice(text: str) -> None:
    if is_first_process():
        print(text, file=sys.stderr)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], numbers: Sequence[str] = ()) -> None:
    """`numbers` are the headers of the columns to align on the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        grid.add_column(Text(header), justify="right" if header in numbers else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(str(cell)) for cell in row))
    if is_first_process():
        Console(width=None if sys.stdout.isatty() else 200).print(grid)


def counts(rows: Sequence[Any]) -> None:
    cells = [(row.pair, row.split, row.sentences, row.dropped) for row in rows]
    table(["pair", "split", "sentences", "dropped"], cells, ["sentences"])


def training_summary(summary: dict[str, Any], out: Path) -> None:
    speed = summary["target_tokens"] / summary["train_seconds"]
    best = (
        f" The best dev loss was {summary['dev_loss']:.3f}, at step {summary['best_step']}." if summary["dev"] else ""
    )
    say(f"Trained for {summary['steps']:,} steps at {speed:,.0f} target tokens a second.{best} The model is in {out}")
