"""Drawing a Vega-Lite figure as SVG, in the one style that all of the package's figures have."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

Spec = dict[str, Any]  # a Vega-Lite specification, or a part of one

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#999999"
BLACK = "#222222"

# Every font size is named here, so that `draw` can reserve room for all text. A limit of 0 never cuts a label short.
_LABELS = {"labelFontSize": 11, "labelLimit": 0, "titleFontSize": 12, "titleFontWeight": "normal", "titleLimit": 0}
STYLE: Spec = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "padding": 8,
    "view": {"stroke": None},
    "title": {"fontSize": 13, "fontWeight": "normal", "subtitleFontSize": 12},
    "header": _LABELS | {"labelFontSize": 12},
    "legend": _LABELS,
    "text": {"fontSize": 11},
    "axis": _LABELS,
    "axisX": {"labelFlush": False},  # A flush label is pushed inwards, against its neighbour.
    "axisY": {"labelFlush": True},  # A label above the panel would lift the panel's title.
    "axisQuantitative": {"labelOverlap": "parity", "labelSeparation": 6, "gridColor": "#e6e6e6"},
}

# The layout is made with Liberation Sans. A viewer that lacks it may use DejaVu Sans or Verdana, which are wider.
WIDEST_FONT = 1.2
TITLE_LETTERS = 90  # per line

_FONT_SIZE = re.compile(r'(?<= font-size=")[\d.]+(?=px")')
_NUMBERED_ID = re.compile(r'(?:(?<= id=")|(?<=="url\(#))(?:gradient_|clip)\d+')


def styled(figure: Spec) -> Spec:
    """Return a figure with the package's style."""
    return figure | {"config": STYLE}


def draw(figure: Spec) -> str:
    """Return a figure as SVG. Its text fits in any common font, and its bytes depend on the figure alone."""
    import vl_convert  # It is imported here, so that training and translating work without it.

    # Laying the figure out with larger text, and then shrinking the text, leaves room for a wider font.
    svg = vl_convert.vegalite_to_svg(_with_larger_fonts(styled(figure)))
    svg = _FONT_SIZE.sub(lambda size: f"{float(size[0]) / WIDEST_FONT:.3g}", svg)

    # Vega numbers its ids through the whole process, so a resumed run would write other bytes.
    numbers: dict[str, int] = {}
    return _NUMBERED_ID.sub(lambda name: f"id{numbers.setdefault(name[0], len(numbers))}", svg)


def title_lines(text: str) -> list[str]:
    """Break a title into lines, since it may list many languages, as in `az+be+gl`."""
    breakable = text.replace("+", "+ ")
    return [line.replace("+ ", "+") for line in textwrap.wrap(breakable, TITLE_LETTERS, break_on_hyphens=False)]


def axis_ends(values: Sequence[float], span: float) -> tuple[float, float]:
    """Return the ends of an axis that holds these values, which are not negative, and is at least `span` long.

    An axis that only reached from the lowest value to the highest would make any difference look large.
    """
    spare = max(0.0, span - (max(values) - min(values)))
    low = max(0.0, min(values) - spare / 2)
    return low, max(max(values), low + span)


def _with_larger_fonts(spec: Spec) -> Spec:
    larger: Spec = {}
    for key, value in spec.items():
        if key == "data":
            larger[key] = value
        elif key.lower().endswith("fontsize"):
            larger[key] = value * WIDEST_FONT
        elif isinstance(value, dict):
            larger[key] = _with_larger_fonts(value)
        elif isinstance(value, list):
            larger[key] = [_with_larger_fonts(item) if isinstance(item, dict) else item for item in value]
        else:
            larger[key] = value
    return larger
