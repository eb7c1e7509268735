"""The manual's tables of figures are generated from the result files."""

import json
import re

import numpy as np
import pytest

from benchmarks import tables
from benchmarks.tables.formatting import ROOT

RESULTS = ROOT / "docs/results"


def test_the_pages_are_up_to_date():
    for page in tables.pages():
        text = page.read_text(encoding="utf-8")
        assert text == tables.with_current_tables(text), "Run `python -m benchmarks.tables`."


def test_each_table_stands_once():
    text = "".join(page.read_text(encoding="utf-8") for page in tables.pages())
    assert sorted(re.findall(r"<!-- table: (\w+) -->", text)) == sorted(tables.TABLES)


def test_each_result_has_its_method_beside_it():
    for file in RESULTS.glob("**/*.json"):
        assert f"({file.name})" in (file.parent / "README.md").read_text(encoding="utf-8")


def test_the_readme_has_at_most_five_headline_figures():
    _header, *rows = tables.TABLES["headlines"]()
    assert 1 <= len(rows) <= 5


def test_a_changed_figure_is_put_right():
    page = tables.with_current_tables("Before\n<!-- table: vietnamese -->\n<!-- end of table -->\nAfter")
    bleu = json.loads((RESULTS / "quality/vietnamese.json").read_text())["70 minutes"]["bleu"]
    changed = page.replace(f"| {bleu:.1f} |", "| 99.9 |")
    assert changed != page
    assert tables.with_current_tables(changed) == page
    assert page.startswith("Before\n") and page.endswith("\nAfter")


def test_an_unknown_table_is_an_error():
    with pytest.raises(ValueError, match="no table 'nothing'"):
        tables.with_current_tables("<!-- table: nothing -->\n<!-- end of table -->")


def test_a_mean_is_over_the_sound_test_sets_and_its_deviation_over_the_seeds():
    rows = json.loads((RESULTS / "specialize_seeds.json").read_text())["rows"]
    rows = [row for row in rows if row["condition"] == "languages" and row["pair"] not in ("en:be", "en:gl")]
    by_seed = np.array([row["bleu"] for row in sorted(rows, key=lambda row: row["seed"])]).reshape(3, 9).mean(axis=1)
    header, *lines = tables.TABLES["specialize_seeds"]()
    [line] = [line for line in lines if line[0] == "`languages`"]
    assert line[header.index("BLEU")] == f"{by_seed.mean():.2f} ± {by_seed.std(ddof=1):.2f}"


def test_a_score_from_a_faulty_test_set_is_marked():
    assert tables.TABLES["low_resource"]()[0][1:] == ["az:en", "be:en†", "gl:en†"]
