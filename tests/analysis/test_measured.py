"""The figures that the package quotes must be those of the result files."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from hf_mlmt.analysis import measured

ROOT = Path(__file__).parents[2]
FIGURES = {name: value for name, value in vars(measured).items() if isinstance(value, measured.Figure)}


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_follows_from_its_result_file(name):
    figure = FIGURES[name]
    [file] = ROOT.glob(f"docs/results/**/{figure.results}")
    rows = [row for row in json.loads(file.read_text())["rows"] if row["pair"] not in measured.PAIRS_LEFT_OUT]
    key = "bleu" if figure.measure == "gain in BLEU" else "parameters"
    condition, baseline = (
        np.mean([row[key] for row in rows if row["condition"] == side]) for side in (figure.condition, figure.baseline)
    )
    assert str(figure) == f"{condition - baseline if key == 'bleu' else condition / baseline:.1f}"


def test_every_figure_is_quoted_and_no_text_has_a_score_of_its_own():
    files = [*ROOT.glob("hf_mlmt/**/*.py"), *ROOT.glob("hf_mlmt/**/*.html"), *ROOT.glob("model_cards/*template.md")]
    text = "".join(re.sub(r"# .*", "", file.read_text(encoding="utf-8")) for file in files)
    assert set(re.findall(r"measured\.([A-Z_]+)", text)) == set(FIGURES)
    assert re.findall(r".*\d\.\d+ (?:BLEU|chrF).*", text) == []
