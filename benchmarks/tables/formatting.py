"""Reading a result file, and writing its figures as Markdown."""

import json
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
Table = list[list[str]]  # The first row is the header.


def read_result(name: str) -> dict[str, Any]:
    """Return the measurements in `docs/results/NAME.json`."""
    result = json.loads((ROOT / f"docs/results/{name}.json").read_text(encoding="utf-8"))
    return {key: value for key, value in result.items() if key not in ("format_version", "hardware")}


def with_range(spread: dict[str, float], decimals: int) -> str:
    """Format the median of several rounds, with their range in brackets."""
    return f"{spread['median']:.{decimals}f} ({spread['least']:.{decimals}f}–{spread['most']:.{decimals}f})"


def markdown(table: Table) -> str:
    header, *rows = table
    rule = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])
