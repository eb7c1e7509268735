"""The figures, as Vega-Lite specifications: the page draws them, and the same ones become SVG and PDF."""

from typing import Any

from hf_mlmt.analysis.findings import Findings
from hf_mlmt.analysis.masking import ORDERS, mean_curve
from hf_mlmt.analysis.report.labels import FONT_SIZE, place_labels
from hf_mlmt.analysis.report.tables import Rows, importance_rows, language_rows, together_rows
from hf_mlmt.analysis.report.wording import COMPONENT_NAMES, pair_name
from hf_mlmt.settings.languages import language_name
from hf_mlmt.translation.translator import KINDS

Spec = dict[str, Any]
_CONFIG = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "title": {"fontWeight": "normal", "fontSize": 13},
    "axis": {"labelLimit": 260, "titleFontWeight": "normal", "titleFontSize": 12, "labelFontSize": 11},
    "legend": {"titleFontWeight": "normal", "titleFontSize": 12, "labelFontSize": 11},
}
_VALUES_IN_CELLS, _NAMES_ON_AXES = 14, 40  # up to so many rows


def all_figures(findings: Findings, curve: dict[str, Any] | None) -> dict[str, Spec]:
    """Return every figure that the findings allow, by its name."""
    figures = {
        "agreement": agreement_map(findings) if len(findings.pairs) > 1 else None,
        "languages": language_map(findings) if findings.clusters else None,
        "together": together_map(findings) if findings.clusters else None,
        "importance": importance_maps(findings),
        "masking": masking_curve(curve["rows"]) if curve else None,
    }
    return {name: figure | {"config": _CONFIG} for name, figure in figures.items() if figure}


def _tooltip(**titles: str) -> list[Spec]:
    return [{"field": field, "title": title} for field, title in titles.items()]


def _matrix(cells: Rows, x: list[str], y: list[str], color: Spec, tooltip: list[Spec], light: str) -> Spec:
    """Square cells with `x`, `y` and `value`. `light` tests whether a cell takes dark text."""
    step = max(8, min(56, 640 // len(x)))
    axis = {"title": None, "labelFontSize": min(12, step), "labelOverlap": False, "ticks": False, "domain": False}
    axis["labelPadding"] = 4
    encoding = {
        "x": {
            "field": "x",
            "type": "nominal",
            "scale": {"domain": x},
            "axis": axis | {"labelAngle": -90 if step < 50 else -40},
        },
        "y": {"field": "y", "type": "nominal", "scale": {"domain": y}, "axis": axis},
        "tooltip": tooltip,
    }
    layers: list[Spec] = [{"mark": "rect", "encoding": {"color": {"field": "value", "type": "quantitative", **color}}}]
    if len(x) <= _VALUES_IN_CELLS:
        ink = {"condition": {"test": light, "value": "black"}, "value": "white"}
        layers.append({"mark": "text", "encoding": {"text": {"field": "value", "format": ".2f"}, "color": ink}})
    size = {"step": step}
    return {"data": {"values": cells}, "width": size, "height": size, "encoding": encoding, "layer": layers}


def agreement_map(findings: Findings) -> Spec:
    """Draw the agreement of each two pairs: the encoder's above the diagonal, and the decoder's below it."""
    pairs = [findings.pairs[index] for index in findings.order]
    codes, names = [str(pair) for pair in pairs], [pair_name(pair) for pair in pairs]
    labels = (
        [f"{name} ({code})" for name, code in zip(names, codes, strict=True)] if len(pairs) <= _NAMES_ON_AXES else codes
    )
    cells: Rows = []
    for row, a in enumerate(findings.order):
        for column, b in enumerate(findings.order):
            if row != column:
                component = "encoder" if column > row else "decoder"
                found = findings.agreement[component]
                value = float(found.spearman[a, b])
                cells.append(
                    {"x": codes[column], "y": labels[row], "a": names[row], "b": names[column], "part": component}
                    | {"value": round(value, 3), "f1": f"{found.f1[a, b]:.2f}"}
                    | {"sure": f"{value:.2f} ({found.low[a, b]:.2f} to {found.high[a, b]:.2f})"}
                )
    low = min(0.9, min(cell["value"] for cell in cells) // 0.1 * 0.1)
    color = {"scale": {"scheme": "viridis", "domain": [low, 1]}, "title": "Agreement"}
    tooltip = _tooltip(a="Pair", b="With", part="Heads", sure="Spearman (95%)", f1=f"Top-{findings.criteria.top} F1")
    title = "Encoder above the diagonal, decoder below"
    return _matrix(cells, codes, labels, color, tooltip, f"datum.value > {(low + 1) / 2}") | {"title": title}


def together_map(findings: Findings) -> Spec:
    """Draw how often each two languages land in one cluster."""
    order = [
        language_name(findings.pairs[index].tgt) for index in findings.order if index in findings.directions.out_of
    ]
    cells = [{"x": row["language_b"], "y": row["language_a"], "value": row["share"]} for row in together_rows(findings)]
    color = {"scale": {"scheme": "blues", "domain": [0, 1]}, "title": "In one cluster", "legend": {"format": ".0%"}}
    tooltip = [*_tooltip(y="Language", x="With"), {"field": "value", "title": "In one cluster", "format": ".0%"}]
    return _matrix(cells, order, order, color, tooltip, "datum.value < 0.6")


def language_map(findings: Findings) -> Spec:
    """Draw the target languages in two dimensions."""
    rows = language_rows(findings)
    width, height = (720, 440) if len(rows) <= 20 else (1000, 800)
    placed = place_labels([(row["x"], row["y"]) for row in rows], [row["name"] for row in rows], width, height)

    def at(x: str, y: str) -> Spec:
        pixels = {"type": "quantitative", "axis": None, "scale": None}
        return {"x": {"field": x, **pixels}, "y": {"field": y, **pixels}}

    marks: Spec = {}
    tooltip = _tooltip(name="Language", language="Code")
    if findings.recommended_groups:  # colours would suggest groups that the data does not support
        marks = {channel: {"field": "cluster", "type": "nominal", "title": "Group"} for channel in ("color", "shape")}
        tooltip += _tooltip(cluster="Group")
    leaders = at("x", "y") | {"x2": {"field": "leader_x"}, "y2": {"field": "label_y"}}
    return {
        "data": {"values": [row | vars(place) for row, place in zip(rows, placed, strict=True)]},
        "width": width,
        "height": height,
        "view": {"stroke": "#ddd"},
        "encoding": {"tooltip": tooltip},
        "layer": [
            {"mark": {"type": "rule", "color": "#ccc"}, "encoding": leaders},
            {"mark": {"type": "point", "filled": True, "size": 90, "opacity": 1}, "encoding": at("x", "y") | marks},
            {
                "mark": {"type": "text", "fontSize": FONT_SIZE},
                "encoding": at("label_x", "label_y") | {"text": {"field": "name"}},
            },
        ],
    }


def importance_maps(findings: Findings) -> Spec:
    """Layer by head, for the pair in the parameter `pair`."""
    names = {str(pair): pair_name(pair) for pair in findings.pairs}
    rows: Rows = [row | {"importance": round(row["importance"], 3)} for row in importance_rows(findings)]
    size = {"step": max(14, min(32, 270 // max(row["head"] for row in rows)))}
    scale = {"scheme": "viridis", "domain": [0, max(row["importance"] for row in rows)]}
    encoding = {
        "x": {"field": "head", "type": "ordinal", "title": "Head", "axis": {"labelAngle": 0}},
        "y": {"field": "layer", "type": "ordinal", "title": "Layer"},
        "color": {"field": "importance", "type": "quantitative", "title": "Importance", "scale": scale},
        "tooltip": _tooltip(name="Pair", layer="Layer", head="Head", importance="Importance"),
    }
    panel = {"mark": "rect", "width": size, "height": size, "encoding": encoding}
    return {
        "data": {"values": rows},
        "params": [{"name": "pair", "value": next(iter(names))}, {"name": "names", "value": names}],
        "title": {"text": {"expr": "names[pair]"}},
        "transform": [{"filter": "datum.pair === pair"}, {"calculate": "names[pair]", "as": "name"}],
        "hconcat": [
            panel | {"title": COMPONENT_NAMES[kind], "transform": [{"filter": {"field": "attention", "equal": kind}}]}
            for kind in KINDS
        ],
    }


def masking_curve(rows: Rows) -> Spec:
    """Draw the scores against the share of heads that are masked."""
    scale = {"domain": list(ORDERS.values()), "range": ["#0072b2", "#999999", "#d55e00"]}
    orders = {"field": "order", "type": "nominal", "title": "Heads go", "scale": scale}
    panel = {"mark": {"type": "line", "point": True}, "width": 320, "height": 240}
    encoding = {
        "x": {
            "field": "fraction",
            "type": "quantitative",
            "title": "Heads masked",
            "axis": {"format": ".0%", "tickCount": 6},
        },
        "color": orders,
        "tooltip": _tooltip(order="Heads go", fraction="Masked", bleu="BLEU", chrf="chrF"),
    }
    return {
        "data": {"values": mean_curve(rows)},
        "hconcat": [
            panel | {"encoding": encoding | {"y": {"field": field, "type": "quantitative", "title": f"Mean {name}"}}}
            for field, name in [("bleu", "BLEU"), ("chrf", "chrF")]
        ],
    }
