"""The figures, as Vega-Lite specifications: the page draws them, and the same ones become SVG and PDF."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from hf_mlmt.analysis.findings import Findings
from hf_mlmt.analysis.interference import Interference
from hf_mlmt.analysis.masking import ORDERS, mean_curve
from hf_mlmt.analysis.report.labels import FONT_SIZE, place_labels
from hf_mlmt.analysis.report.tables import (
    Rows,
    help_rows,
    importance_rows,
    interference_rows,
    language_rows,
    together_rows,
)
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


def all_figures(findings: Findings, found: Interference | None, curve: dict[str, Any] | None) -> dict[str, Spec]:
    """Return every figure that the findings allow, by its name."""
    figures = {
        "interference": interference_map(found) if found else None,
        "help": help_map(found) if found else None,
        "agreement": agreement_map(findings) if len(findings.pairs) > 1 else None,
        "languages": language_map(findings) if findings.clusters else None,
        "together": together_map(findings) if findings.clusters else None,
        "importance": importance_maps(findings),
        "masking": masking_curve(curve["rows"]) if curve else None,
    }
    return {name: figure | {"config": _CONFIG} for name, figure in figures.items() if figure}


def _tooltip(**titles: str) -> list[Spec]:
    return [{"field": field, "title": title} for field, title in titles.items()]


def _matrix(
    cells: Rows, x: list[str], y: list[str], color: Spec, tooltip: list[Spec], light: str, height: int | None = None
) -> Spec:
    """Cells with `x`, `y` and `value`. `light` tests whether a cell takes dark text."""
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
    size = {"width": {"step": step}, "height": {"step": height or step}}
    return {"data": {"values": cells}, **size, "encoding": encoding, "layer": layers}


def _diverging(cells: Rows, title: str) -> tuple[Spec, str]:
    """Return a colour scale around zero, and the test for its light cells."""
    most = max(abs(cell["value"]) for cell in cells) or 1
    return {"scale": {"scheme": "redblue", "domain": [-most, most]}, "title": title}, f"abs(datum.value) < {0.6 * most}"


def interference_map(found: Interference) -> Spec:
    """Draw what each language gains from weights of its own, in each block of each layer."""
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for row in interference_rows(found):
        totals[" ".join(row["part"].split(".")[:3]).replace("_", "-"), row["name"]] += row["gain"]
    cells = [{"x": name, "y": block, "value": round(100 * gain, 3)} for (block, name), gain in totals.items()]
    blocks, names = (list(dict.fromkeys(labels)) for labels in zip(*totals, strict=True))
    color, light = _diverging(cells, "Gain in dev loss, times 100")
    return _matrix(cells, names, blocks, color, _tooltip(x="Language", y="Part", value="Gain, times 100"), light, 22)


def help_map(found: Interference) -> Spec:
    """Draw how much what one language has learned helps each of the others."""
    names = [language_name(language) for language in found.slopes]
    rows = (row for row in help_rows(found) if row["receiver"] != row["giver"])
    cells = [{"x": row["giver"], "y": row["receiver"], "value": round(row["help"], 3)} for row in rows]
    color, light = _diverging(cells, "Help")
    tooltip = _tooltip(x="From", y="To", value="Help")
    return _matrix(cells, names, names, color, tooltip, light) | {"title": "From the column to the row"}


def titled_agreement_maps(findings: Mapping[str, Findings]) -> dict[str, Spec]:
    """Draw several models' agreement on one colour scale, each under its title."""
    matrices = (one.agreement[name].spearman for one in findings.values() for name in ("encoder", "decoder"))
    lowest = min((float(matrix.min()) for matrix in matrices), default=1.0)
    maps = {title: agreement_map(one, lowest) for title, one in findings.items()}
    return {
        title: one | {"title": {"text": title, "subtitle": one["title"]}, "config": _CONFIG}
        for title, one in maps.items()
    }


def agreement_map(findings: Findings, lowest: float | None = None) -> Spec:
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
    low = min(0.9, (min(cell["value"] for cell in cells) if lowest is None else lowest) // 0.1 * 0.1)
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
