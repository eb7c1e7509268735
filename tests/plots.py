"""Looking at a figure as a browser draws it, with whatever fonts this machine has."""

import re
import shutil
from contextlib import contextmanager
from itertools import combinations

import pytest
from playwright.sync_api import sync_playwright

_BOXES = """svg => {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")];
    const shown = texts.filter(text => text.textContent && text.getAttribute("opacity") != "0");
    return [frame.width, frame.height, shown.map(text => {
        const box = text.getBoundingClientRect(), matrix = text.getScreenCTM();
        const slanted = Math.abs(matrix.a * matrix.b) > 0.01;
        const left = box.left - frame.left, top = box.top - frame.top;
        return [text.textContent, left, top, left + box.width, top + box.height, slanted];
    })];
}"""
LEADING = 2.5  # pixels of a line's box that its letters leave empty


@contextmanager
def browser_page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield browser.new_context(offline=True, viewport={"width": 1280, "height": 1400}).new_page()
        browser.close()


def text_faults(page, svg):
    """Every text that is cut short, leaves the picture or covers another."""
    page.set_content(svg)
    width, height, texts = page.locator("svg").evaluate(_BOXES)
    assert texts
    faults = [f"{text} is cut short" for text, *_ in texts if text.endswith("…")]
    for text, left, top, right, bottom, _ in texts:
        if left < 0 or top < 0 or right > width or bottom > height:
            faults.append(f"{text} leaves the picture")
    for a, b in combinations([text for text in texts if not text[5]], 2):
        across, down = min(a[3], b[3]) - max(a[1], b[1]), min(a[4], b[4]) - max(a[2], b[2])
        if min(across, down) > LEADING or (down > 2 * LEADING and -2 < across <= LEADING and a[3] - a[1] > a[4] - a[2]):
            faults.append(f"{a[0]} collides with {b[0]}")
    return faults


def dots(svg, axis):
    """Each visible dot's description, with its place in pixels along an axis of its panel."""
    found = re.findall(r'aria-label="([^"]*)"[^>]*"circle" transform="translate\(([-\d.e]+),([-\d.e]+)\)', svg)
    return [(label, float(x if axis == "x" else y)) for label, x, y in found]
