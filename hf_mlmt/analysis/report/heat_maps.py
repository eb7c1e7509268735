"""The figures that are a matrix of coloured cells, as Vega-Lite specifications."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations

from hf_mlmt.analysis.findings import Findings
from hf_mlmt.analysis.interference import SMALLEST_GAIN, UNDERTRAINED_LIKENESS, Interference
from hf_mlmt.analysis.report.svg import Spec, title_lines
from hf_mlmt.analysis.report.tables import Rows, help_rows, interference_rows, together_rows
from hf_mlmt.analysis.report.wording import pair_name
from hf_mlmt.settings.languages import language_name

MOST_COLUMNS_WITH_VALUES = 14  # More cells are too narrow for their numbers.
MOST_PAIRS_WITH_NAMES = 40  # More pairs are labelled by their codes alone.


@dataclass(frozen=True)
class _Colours:
    encoding: Spec
    is_light: str  # a Vega expression that is true for the cells that need dark text


def tooltip(**titles: str) -> list[Spec]:
    """Return a tooltip that shows these fields under these titles."""
    return [{"field": field, "title": title} for field, title in titles.items()]


def interference_map(interference: Interference) -> Spec:
    """Draw what each language gains from weights of its own, in each block of each layer."""
    gains: dict[tuple[str, str], float] = defaultdict(float)
    for row in interference_rows(interference):
        block = " ".join(row["part"].split(".")[:3]).replace("_", "-")  # as in "decoder 2 self-attention"
        gains[block, row["name"]] += row["gain"]
    cells = [{"x": name, "y": block, "value": round(100 * gain, 3)} for (block, name), gain in gains.items()]
    blocks = list(dict.fromkeys(block for block, _ in gains))
    names = list(dict.fromkeys(name for _, name in gains))
    colours = _colours_around_zero(cells, "Gain in dev loss, times 100", least_extent=100 * SMALLEST_GAIN)
    details = tooltip(x="Language", y="Part", value="Gain, times 100")
    return _heat_map(cells, names, blocks, colours, details, row_height=22)


def help_map(interference: Interference) -> Spec:
    """Draw how much each language is helped by what each other language has learned."""
    names = [language_name(language) for language in interference.slopes]
    cells = []
    for row in help_rows(interference):
        if row["receiver"] != row["giver"]:
            cells.append({"x": row["giver"], "y": row["receiver"], "value": round(row["help"], 3)})
    colours = _colours_around_zero(cells, "Help", least_extent=UNDERTRAINED_LIKENESS)
    figure = _heat_map(cells, names, names, colours, tooltip(x="From", y="To", value="Help"))
    return figure | {"title": "From the column to the row"}


def agreement_map(findings: Findings, lowest: float | None = None) -> Spec:
    """Draw the agreement of each two pairs: the encoder's above the diagonal, and the decoder's below it.

    The colours reach down to `lowest`, which by default is the lowest agreement that is shown.
    """
    pairs = [findings.pairs[index] for index in findings.order]
    codes = [str(pair) for pair in pairs]
    names = [pair_name(pair) for pair in pairs]
    row_labels = codes
    if len(pairs) <= MOST_PAIRS_WITH_NAMES:
        row_labels = [f"{name} ({code})" for name, code in zip(names, codes, strict=True)]

    cells: Rows = []
    for row, column in permutations(range(len(pairs)), 2):
        component = "encoder" if column > row else "decoder"
        agreement = findings.agreement[component]
        at = (findings.order[row], findings.order[column])
        value = float(agreement.spearman[at])
        cell = {
            "x": codes[column],
            "y": row_labels[row],
            "value": round(value, 3),
            "pair": names[row],
            "other": names[column],
            "component": component,
            "interval": f"{value:.2f} ({agreement.low[at]:.2f} to {agreement.high[at]:.2f})",
            "f1": f"{agreement.f1[at]:.2f}",
        }
        cells.append(cell)

    if lowest is None:
        lowest = min(cell["value"] for cell in cells)
    scale_start = min(0.9, lowest // 0.1 * 0.1)
    colours = _Colours(
        encoding={"scale": {"scheme": "viridis", "domain": [scale_start, 1]}, "title": "Agreement"},
        is_light=f"datum.value > {(scale_start + 1) / 2}",
    )
    f1_title = f"Top-{findings.criteria.top} F1"
    details = tooltip(pair="Pair", other="With", component="Heads", interval="Spearman (95%)", f1=f1_title)
    figure = _heat_map(cells, codes, row_labels, colours, details)
    return figure | {"title": "Encoder above the diagonal, decoder below"}


def titled_agreement_maps(findings_by_title: Mapping[str, Findings]) -> dict[str, Spec]:
    """Draw several models' agreement on one colour scale, each under its title."""
    lowest = 1.0
    for findings in findings_by_title.values():
        for component in ("encoder", "decoder"):
            lowest = min(lowest, float(findings.agreement[component].spearman.min()))
    figures = {}
    for title, findings in findings_by_title.items():
        figure = agreement_map(findings, lowest)
        figures[title] = figure | {"title": {"text": title_lines(title), "subtitle": figure["title"]}}
    return figures


def together_map(findings: Findings) -> Spec:
    """Draw how often each two languages land in one cluster."""
    out_of = [index for index in findings.order if index in findings.directions.out_of]
    names = [language_name(findings.pairs[index].tgt) for index in out_of]
    cells = [{"x": row["language_b"], "y": row["language_a"], "value": row["share"]} for row in together_rows(findings)]
    title = "In one cluster"
    colours = _Colours(
        encoding={"scale": {"scheme": "blues", "domain": [0, 1]}, "title": title, "legend": {"format": ".0%"}},
        is_light="datum.value < 0.6",
    )
    details = [*tooltip(y="Language", x="With"), {"field": "value", "title": title, "format": ".0%"}]
    return _heat_map(cells, names, names, colours, details, value_format=".0%")


def _colours_around_zero(cells: Rows, title: str, least_extent: float) -> _Colours:
    """Return a scale from red to blue. It reaches `least_extent` at least, so that noise stays pale."""
    extent = max(least_extent, *(abs(cell["value"]) for cell in cells))
    return _Colours(
        encoding={"scale": {"scheme": "redblue", "domain": [-extent, extent]}, "title": title},
        is_light=f"abs(datum.value) < {0.6 * extent}",
    )


def _heat_map(
    cells: Rows,
    columns: list[str],
    rows: list[str],
    colours: _Colours,
    details: list[Spec],
    row_height: int | None = None,
    value_format: str = ".2f",
) -> Spec:
    """Draw cells that each have a column `x`, a row `y` and a `value`. `details` is their tooltip."""
    column_width = max(8, min(56, 640 // len(columns)))
    row_height = row_height or column_width
    axis = {"title": None, "labelOverlap": False, "labelPadding": 4, "ticks": False, "domain": False}
    column_axis = axis | {"labelFontSize": _font_size(column_width), "labelAngle": -90 if column_width < 50 else -40}
    row_axis = axis | {"labelFontSize": _font_size(row_height), "labelFlush": False}

    fill = {"field": "value", "type": "quantitative", **colours.encoding}
    layers: list[Spec] = [{"mark": "rect", "encoding": {"color": fill}}]
    if len(columns) <= MOST_COLUMNS_WITH_VALUES:
        ink = {"condition": {"test": colours.is_light, "value": "black"}, "value": "white"}
        layers.append({"mark": "text", "encoding": {"text": {"field": "value", "format": value_format}, "color": ink}})
    return {
        "data": {"values": cells},
        "width": {"step": column_width},
        "height": {"step": row_height},
        "encoding": {
            "x": {"field": "x", "type": "nominal", "scale": {"domain": columns}, "axis": column_axis},
            "y": {"field": "y", "type": "nominal", "scale": {"domain": rows}, "axis": row_axis},
            "tooltip": details,
        },
        "layer": layers,
    }


def _font_size(cell_size: int) -> int:
    """Return a size at which the labels of neighbouring cells do not touch."""
    return min(12, cell_size - 1)
