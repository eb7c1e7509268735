"""A study's scores as a picture: a panel for each pair, and a dot for each seed."""

from typing import Any

from hf_mlmt.analysis.report.svg import draw
from hf_mlmt.studies.tables import LEVEL, Rows, grouped

_VERDICTS = {"baseline": "#222222", "better": "#0072b2", "worse": "#d55e00", "no clear difference": "#999999"}


def to_svg(rows: Rows) -> str:
    """Draw a study's BLEU for each condition."""
    panels = [_panels(title, own) for title, own in grouped(rows, "table").items()]
    return draw({"vconcat": panels, "background": "white"})


def _panels(title: str, rows: Rows) -> dict[str, Any]:
    points = [{key: row[key] for key in ("condition", "pair", "bleu")} | {"verdict": _verdict(row)} for row in rows]
    colours = {"domain": list(_VERDICTS), "range": list(_VERDICTS.values())}
    conditions = {"field": "condition", "sort": list(grouped(rows, "condition")), "title": None}
    return {
        "title": {"text": title, "anchor": "start"},
        "data": {"values": points},
        "facet": {"field": "pair", "title": None, "sort": list(grouped(rows, "pair"))},
        "columns": 4,
        "resolve": {"scale": {"x": "independent"}},
        "spec": {
            "width": 150,
            "mark": {"type": "circle", "size": 60, "opacity": 0.85},
            "encoding": {
                "y": conditions | {"axis": {"grid": True, "labelLimit": 300}},
                "x": {"field": "bleu", "type": "quantitative", "title": "BLEU", "scale": {"zero": False, "padding": 8}},
                "color": {"field": "verdict", "scale": colours, "title": f"Against the baseline (p < {LEVEL})"},
            },
        },
    }


def _verdict(row: dict[str, Any]) -> str:
    if row["condition"] == row["baseline"]:
        return "baseline"
    return "no clear difference" if row.get("bleu_p", 1) >= LEVEL else "better" if row["gain"] > 0 else "worse"
