"""A study's scores as a picture: a panel for each pair, and a dot for each seed."""

from hf_mlmt.analysis.report.svg import BLACK, BLUE, GREY, ORANGE, Spec, axis_ends, draw, title_lines
from hf_mlmt.studies.tables import SIGNIFICANCE_LEVEL, Row, grouped

LEAST_SPAN = 2.0  # of an axis, in BLEU
COLOURS = {"baseline": BLACK, "better": BLUE, "worse": ORANGE, "no clear difference": GREY}


def to_svg(rows: list[Row]) -> str:
    """Draw a study's BLEU for each condition."""
    tables = [_panels(title, table_rows) for title, table_rows in grouped(rows, "table").items()]
    return draw({"vconcat": tables, "spacing": 30})


def _panels(title: str, rows: list[Row]) -> Spec:
    """Draw one table. All its axes are equally long, so that a difference looks the same in every panel."""
    rows_by_pair = grouped(rows, "pair")
    scores_by_pair = {pair: [row["bleu"] for row in pair_rows] for pair, pair_rows in rows_by_pair.items()}
    span = max(LEAST_SPAN, *(max(scores) - min(scores) for scores in scores_by_pair.values()))

    points = []
    for row in rows:
        point = {key: row[key] for key in ("pair", "condition", "bleu")}
        points.append(point | {"verdict": _verdict(row)})
    for pair, scores in scores_by_pair.items():
        for end in axis_ends(scores, span):
            points.append({"pair": pair, "condition": rows[0]["condition"], "bleu": end, "axis_end": True})

    conditions = {"field": "condition", "sort": list(grouped(rows, "condition")), "title": None, "axis": {"grid": True}}
    bleu = {
        "field": "bleu",
        "type": "quantitative",
        "title": "BLEU",
        "scale": {"zero": False, "nice": False, "padding": 8},
        "axis": {"tickCount": 4},
    }
    verdicts = {
        "field": "verdict",
        "scale": {"domain": list(COLOURS), "range": list(COLOURS.values())},
        "title": ["Against the baseline", f"(p < {SIGNIFICANCE_LEVEL})"],
    }
    axis_end_layer = {
        "mark": {"type": "point", "opacity": 0, "aria": False},
        "transform": [{"filter": "datum.axis_end"}],
    }
    score_layer = {
        "mark": {"type": "circle", "size": 60, "opacity": 0.85},
        "transform": [{"filter": "!datum.axis_end"}],
        "encoding": {"color": verdicts},
    }
    return {
        "title": {"text": title_lines(title), "anchor": "start"},
        "data": {"values": points},
        "facet": {"field": "pair", "title": None, "sort": list(rows_by_pair)},
        "columns": 4,
        "resolve": {"scale": {"x": "independent"}},
        "spec": {"width": 170, "encoding": {"x": bleu, "y": conditions}, "layer": [axis_end_layer, score_layer]},
    }


def _verdict(row: Row) -> str:
    if row["condition"] == row["baseline"]:
        return "baseline"
    if row.get("bleu_p", 1) >= SIGNIFICANCE_LEVEL:
        return "no clear difference"
    return "better" if row["gain"] > 0 else "worse"
