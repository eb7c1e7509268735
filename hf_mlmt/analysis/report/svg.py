"""A Vega-Lite figure as SVG that depends on the figure alone."""

import re
from typing import Any

_NUMBERED_ID = re.compile(r'(?:(?<= id=")|(?<=="url\(#))(?:gradient_|clip)\d+')


def draw(figure: dict[str, Any]) -> str:
    """Return a figure as SVG."""
    import vl_convert  # here, so that training and translating work without it

    # Vega numbers its ids through the whole process, so a resumed run would write other bytes.
    numbers: dict[str, int] = {}
    svg = vl_convert.vegalite_to_svg(figure)
    return _NUMBERED_ID.sub(lambda found: f"id{numbers.setdefault(found[0], len(numbers))}", svg)
