"""The benchmarks' plots, as Vega-Lite charts."""

import re
from pathlib import Path
from typing import Any

import vl_convert

from hf_mlmt.settings.languages import language_name
from hf_mlmt.storage.atomic import write_text

BLUE = "#0072b2"
LIGHT_BLUE = "#56b4e9"
ORANGE = "#e69f00"
GREY = "#666666"
LIGHT_GREY = "#999999"

Record = dict[str, Any]


def draw_quality(curves: dict[str, list[Record]], file: Path) -> None:
    """Draw a point for each score. The line goes through the mean of the seeds that share a budget."""
    labels = {
        "hf_mlmt": "hf_mlmt: a run for each budget",
        "eole": "eole: along one run",
        "stock Marian": "Tuned stock Marian: along one run",
    }
    colours = {labels["hf_mlmt"]: BLUE, labels["eole"]: ORANGE, labels["stock Marian"]: GREY}
    points = []
    for system, curve in curves.items():
        for point in curve:
            points.append({"system": labels[system], "budget": point["minutes"]} | point)
    _draw_curves(points, colours, "gl:en test BLEU", file)


def draw_budgets(results: Record, title: str, file: Path) -> None:
    """Draw a line for each commit through its runs. Runs that were extended are left out."""
    points = []
    colours = {}
    for label, row in results.items():
        match = re.fullmatch(r"[\d.]+ minutes(?: (at \w+))?", label)
        if not match:
            continue
        system = match[1] or "hf_mlmt"
        colours[system] = BLUE if system == "hf_mlmt" else GREY
        points.append(
            {"system": system, "budget": label, "minutes": row["minutes of the command"], "bleu": row["bleu"]}
        )
    _draw_curves(points, colours, title, file)


def draw_fine_tuning(result: Record, file: Path) -> None:
    """Draw a bar for each system and language."""
    names = {"the script": "Tuned script", "ours, a third of the time": "hf_mlmt", "ours, equal time": "hf_mlmt"}
    labels = []
    bars = []
    for key, name in names.items():
        label = f"{name}, {result[key]['minutes']:.0f} minutes"
        labels.append(label)
        for language, chrf in result[key]["chrf"].items():
            bars.append({"system": label, "language": language_name(language), "chrf": chrf})
    colour = {
        "field": "system",
        "scale": {"domain": labels, "range": [LIGHT_GREY, LIGHT_BLUE, BLUE]},
        "legend": {"title": None},
    }
    chart = {
        "title": "t5-small fine-tuned on Multi30k, on two CPU cores",
        "data": {"values": bars},
        "width": 420,
        "height": 200,
        "layer": [
            {"mark": "bar", "encoding": {"color": colour}},
            {
                "mark": {"type": "text", "align": "left", "dx": 3},
                "encoding": {"text": {"field": "chrf", "format": ".1f"}},
            },
        ],
        "encoding": {
            "x": {
                "field": "chrf",
                "type": "quantitative",
                "title": "Test chrF",
                "scale": {"domain": [0, 80]},
                "axis": {"grid": False},  # Grid lines would run through the bars' labels.
            },
            "y": {"field": "language", "title": None, "sort": None},
            "yOffset": {"field": "system", "sort": labels},
        },
    }
    _write_png(chart, file)


def _draw_curves(points: list[Record], colours: dict[str, str], title: str, file: Path) -> None:
    means = [{"op": "mean", "field": field, "as": field} for field in ("minutes", "bleu")]
    chart = {
        "data": {"values": points},
        "width": 560,
        "height": 320,
        "layer": [
            {"mark": "line", "transform": [{"aggregate": means, "groupby": ["system", "budget"]}]},
            {"mark": {"type": "circle", "size": 60, "opacity": 1}},
        ],
        "encoding": {
            "x": {"field": "minutes", "type": "quantitative", "title": "Minutes", "scale": {"zero": True}},
            "y": {"field": "bleu", "type": "quantitative", "title": title},
            "color": {
                "field": "system",
                "scale": {"domain": list(colours), "range": list(colours.values())},
                "legend": {"title": None, "orient": "bottom-right", "labelLimit": 300},
            },
        },
    }
    _write_png(chart, file)


def _write_png(chart: Record, file: Path) -> None:
    write_text(file, vl_convert.vegalite_to_png(chart, scale=1.5))
