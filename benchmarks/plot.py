"""The benchmarks' pictures."""

import re
from pathlib import Path
from typing import Any

import vl_convert

from hf_mlmt.settings.languages import language_name
from hf_mlmt.storage.atomic import write_text

LABELS = {
    "hf_mlmt": ("hf_mlmt: a run for each budget", "#0072b2"),
    "eole": ("eole: along one run", "#e69f00"),
    "stock Marian": ("stock Marian at its best: along one run", "#666666"),
}


def draw_quality(curves: dict[str, list[dict[str, Any]]], file: Path) -> None:
    """A point for each score. A line goes through the mean of the seeds that share a budget."""
    rows = [
        {"system": LABELS[name][0], "place": point.get("budget", point["minutes"]), **point}
        for name, points in curves.items()
        for point in points
    ]
    _draw_curves(rows, dict(LABELS.values()), "gl:en test BLEU", file)


def draw_budgets(results: dict[str, Any], title: str, file: Path) -> None:
    """A line for each commit, through its runs that were trained in one go."""
    rows = [
        {"system": found[1] or "hf_mlmt", "place": label, "minutes": row["minutes of the command"], "bleu": row["bleu"]}
        for label, row in results.items()
        if (found := re.fullmatch(r"[\d.]+ minutes(?: (at \w+))?", label))
    ]
    colours = {row["system"]: "#0072b2" if row["system"] == "hf_mlmt" else "#666666" for row in rows}
    _draw_curves(rows, colours, title, file)


def _draw_curves(rows: list[dict[str, Any]], colour_of: dict[str, str], title: str, file: Path) -> None:
    means = [{"op": "mean", "field": field, "as": field} for field in ("minutes", "bleu")]
    labels, colours = zip(*colour_of.items(), strict=True)
    legend = {"title": None, "orient": "bottom-right", "labelLimit": 300}
    chart = {
        "data": {"values": rows},
        "width": 560,
        "height": 320,
        "layer": [
            {"mark": "line", "transform": [{"aggregate": means, "groupby": ["system", "place"]}]},
            {"mark": {"type": "circle", "size": 60, "opacity": 1}},
        ],
        "encoding": {
            "x": {"field": "minutes", "type": "quantitative", "title": "Minutes", "scale": {"zero": True}},
            "y": {"field": "bleu", "type": "quantitative", "title": title},
            "color": {"field": "system", "scale": {"domain": labels, "range": colours}, "legend": legend},
        },
    }
    write_text(file, vl_convert.vegalite_to_png(chart, scale=1.5))


def draw_fine_tuning(result: dict[str, Any], file: Path) -> None:
    """A bar for each contestant and language."""
    names = {"the script": "Tuned script", "ours, a third of the time": "hf_mlmt", "ours, equal time": "hf_mlmt"}
    labels = {key: f"{name}, {result[key]['minutes']:.0f} minutes" for key, name in names.items()}
    rows = [
        {"system": labels[key], "language": language_name(code), "chrf": score}
        for key in names
        for code, score in result[key]["chrf"].items()
    ]
    order, colours = list(labels.values()), ["#999999", "#56b4e9", "#0072b2"]
    text = {
        "mark": {"type": "text", "align": "left", "dx": 3},
        "encoding": {"text": {"field": "chrf", "format": ".1f"}},
    }
    colour = {"field": "system", "scale": {"domain": order, "range": colours}, "legend": {"title": None}}
    chart = {
        "title": "t5-small fine-tuned on Multi30k, on two CPU cores",
        "data": {"values": rows},
        "width": 420,
        "height": 200,
        "layer": [{"mark": "bar", "encoding": {"color": colour}}, text],
        "encoding": {
            "x": {"field": "chrf", "type": "quantitative", "title": "Test chrF", "scale": {"domain": [0, 80]}},
            "y": {"field": "language", "title": None, "sort": None},
            "yOffset": {"field": "system", "sort": order},
        },
    }
    write_text(file, vl_convert.vegalite_to_png(chart, scale=1.5))
