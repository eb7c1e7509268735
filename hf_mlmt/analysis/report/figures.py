"""The report's figures, as Vega-Lite specifications. The page draws them, and the same ones become SVG and PDF."""

from hf_mlmt.analysis.findings import Findings
from hf_mlmt.analysis.interference import Interference
from hf_mlmt.analysis.masking import ORDERS, Curve, mean_curve
from hf_mlmt.analysis.report.heat_maps import agreement_map, help_map, interference_map, together_map, tooltip
from hf_mlmt.analysis.report.labels import FONT_SIZE, place_labels
from hf_mlmt.analysis.report.svg import BLUE, GREY, ORANGE, Spec, styled
from hf_mlmt.analysis.report.tables import Rows, importance_rows, language_rows
from hf_mlmt.analysis.report.wording import COMPONENT_NAMES, pair_name
from hf_mlmt.translation.translator import KINDS

FIGURE_NAMES = ("interference", "help", "agreement", "languages", "together", "importance", "masking")
MOST_LANGUAGES_ON_SMALL_MAP = 20
# Vega-Lite's own range has fewer shapes than there can be clusters.
_SHAPES = ["circle", "square", "triangle-up", "cross", "diamond", "triangle-down", "triangle-right", "triangle-left"]
_SHAPES += ["arrow", "wedge"]


def all_figures(findings: Findings, interference: Interference | None, curve: Curve | None) -> dict[str, Spec]:
    """Return every figure that the findings allow, by its name in FIGURE_NAMES."""
    figures = {}
    if interference:
        figures["interference"] = interference_map(interference)
        figures["help"] = help_map(interference)
    if len(findings.pairs) > 1:
        figures["agreement"] = agreement_map(findings)
    if findings.clusters:
        figures["languages"] = language_map(findings)
        figures["together"] = together_map(findings)
    figures["importance"] = importance_maps(findings)
    if curve:
        figures["masking"] = masking_curve(curve["rows"])
    return {name: styled(figure) for name, figure in figures.items()}


def language_map(findings: Findings) -> Spec:
    """Draw the target languages in two dimensions. The shape of a point gives its cluster."""
    rows = language_rows(findings)
    width, height = (720, 440) if len(rows) <= MOST_LANGUAGES_ON_SMALL_MAP else (1000, 800)
    points = [(row["x"], row["y"]) for row in rows]
    places = place_labels(points, [row["name"] for row in rows], width, height)

    cluster = {"field": "cluster", "type": "nominal"}
    shapes = {"scale": {"range": _SHAPES}}
    if findings.recommended_groups:
        marks = {"shape": cluster | shapes | {"title": "Cluster"}, "color": cluster | {"title": "Cluster"}}
    else:  # Colours would suggest clusters that the data does not support.
        marks = {"shape": cluster | shapes | {"title": "Cluster (not clear)"}}

    leader_lines = {
        "mark": {"type": "rule", "color": "#ccc"},
        "encoding": _at_pixels("x", "y") | {"x2": {"field": "label_x"}, "y2": {"field": "label_y"}},
    }
    dots = {
        "mark": {"type": "point", "filled": True, "size": 90, "opacity": 1, "color": "#666"},
        "encoding": _at_pixels("x", "y") | marks,
    }
    labels = {
        "mark": {
            "type": "text",
            "fontSize": FONT_SIZE,
            "align": {"expr": "datum.label_x > datum.x ? 'left' : 'right'"},
        },
        "encoding": _at_pixels("label_x", "label_y") | {"text": {"field": "name"}},
    }
    return {
        "title": _map_title(findings),
        "data": {"values": [row | vars(place) for row, place in zip(rows, places, strict=True)]},
        "width": width,
        "height": height,
        "view": {"stroke": "#ddd"},
        "encoding": {"tooltip": tooltip(name="Language", language="Code", cluster="Cluster")},
        "layer": [leader_lines, dots, labels],
    }


def importance_maps(findings: Findings) -> Spec:
    """Draw each head's importance, by layer, for the pair that the parameter `pair` names."""
    names = {str(pair): pair_name(pair) for pair in findings.pairs}
    rows = [row | {"importance": round(row["importance"], 3)} for row in importance_rows(findings)]
    most_heads = max(row["head"] for row in rows)
    cell_size = {"step": max(14, min(32, 270 // most_heads))}
    scale = {"scheme": "viridis", "domain": [0, max(row["importance"] for row in rows)]}
    head_axis = {"labelAngle": 0, "labelOverlap": "parity", "labelSeparation": 2}
    encoding = {
        "x": {"field": "head", "type": "ordinal", "title": "Head", "axis": head_axis},
        "y": {"field": "layer", "type": "ordinal", "title": "Layer"},
        "color": {"field": "importance", "type": "quantitative", "title": "Importance", "scale": scale},
        "tooltip": tooltip(name="Pair", layer="Layer", head="Head", importance="Importance"),
    }
    panels = []
    for kind in KINDS:
        panel = {
            "title": COMPONENT_NAMES[kind],
            "transform": [{"filter": {"field": "attention", "equal": kind}}],
            "mark": "rect",
            "width": cell_size,
            "height": cell_size,
            "encoding": encoding,
        }
        panels.append(panel)
    return {
        "data": {"values": rows},
        "params": [{"name": "pair", "value": str(findings.pairs[0])}, {"name": "names", "value": names}],
        "title": {"text": {"expr": "names[pair]"}},
        "transform": [{"filter": "datum.pair === pair"}, {"calculate": "names[pair]", "as": "name"}],
        "hconcat": panels,
    }


def masking_curve(rows: Rows) -> Spec:
    """Draw BLEU and chrF against the share of heads that are masked."""
    masked = {
        "field": "fraction",
        "type": "quantitative",
        "title": "Heads masked",
        "axis": {"format": ".0%", "tickCount": 6},
    }
    orders = {
        "field": "order",
        "type": "nominal",
        "title": "Order of masking",
        "scale": {"domain": list(ORDERS.values()), "range": [BLUE, GREY, ORANGE]},
    }
    panels = []
    for metric, name in [("bleu", "BLEU"), ("chrf", "chrF")]:
        encoding = {
            "x": masked,
            "y": {"field": metric, "type": "quantitative", "title": f"Mean {name}"},
            "color": orders,
            "tooltip": tooltip(order="Order of masking", fraction="Masked", bleu="BLEU", chrf="chrF"),
        }
        panels.append({"mark": {"type": "line", "point": True}, "width": 320, "height": 240, "encoding": encoding})
    return {"data": {"values": mean_curve(rows)}, "hconcat": panels}


def _map_title(findings: Findings) -> str:
    """Say how the map was made, since its file is also used without the page."""
    language_map = findings.language_map
    assert language_map is not None
    title = "Decoder head importance, by " + ("t-SNE" if language_map.is_tsne else "principal components")
    if language_map.spread < 1:
        title += f", with distances within a cluster cut to {language_map.spread:.0%}"
    return title


def _at_pixels(x_field: str, y_field: str) -> Spec:
    unscaled = {"type": "quantitative", "axis": None, "scale": None}
    return {"x": {"field": x_field, **unscaled}, "y": {"field": y_field, **unscaled}}
