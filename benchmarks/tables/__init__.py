"""The manual's tables of figures, which are generated from the result files in docs/results.

A page marks the place of a table with the lines `<!-- table: NAME -->` and `<!-- end of table -->`.
"""

import re
from collections.abc import Callable
from pathlib import Path

from benchmarks.tables import headlines, quality, small_cards, speed, studies, text_encoder, using
from benchmarks.tables.formatting import ROOT, Table, markdown

TABLES: dict[str, Callable[[], Table]] = {
    name: table
    for module in (headlines, quality, small_cards, speed, studies, text_encoder, using)
    for name, table in module.TABLES.items()
}
MARKED_TABLE = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end of table -->", re.DOTALL)


def pages() -> list[Path]:
    """Return the pages of the manual."""
    return [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


def with_current_tables(text: str) -> str:
    """Return the text of a page with each marked table generated again."""

    def generate(match: re.Match[str]) -> str:
        name = match[1]
        if name not in TABLES:
            raise ValueError(f"There is no table '{name}'. The tables are: {', '.join(TABLES)}.")
        return f"<!-- table: {name} -->\n\n{markdown(TABLES[name]())}\n\n<!-- end of table -->"

    return MARKED_TABLE.sub(generate, text)
