"""Placing the labels of a scatter plot so that none covers another, which Vega-Lite cannot do."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

# All sizes are in pixels.
FONT_SIZE = 12
LETTER_WIDTH = 0.62 * FONT_SIZE  # in a wide font, such as DejaVu Sans
LINE_HEIGHT = FONT_SIZE + 3
DOT_SIZE = 14
MARGIN = 90  # between the outermost points and the frame
FARTHEST_LABEL = 300


@dataclass(frozen=True)
class Place:
    """Where a point and its label are drawn."""

    x: float
    y: float
    label_x: float  # of the label's end that faces the point
    label_y: float


def place_labels(points: Sequence[tuple[float, float]], names: Sequence[str], width: int, height: int) -> list[Place]:
    """Fit the points into the frame, with one scale for both axes, and give each label the nearest free place."""
    frame = np.array([width, height])
    dots = _fitted(np.array(points), frame)
    sides, gaps_x, gaps_y = _gaps().T

    # The boxes that are taken: at first the dots, and then the labels too.
    taken_centres = dots
    taken_sizes = np.full(dots.shape, DOT_SIZE)
    places = []
    for (x, y), name in zip(dots, names, strict=True):
        size = np.array([LETTER_WIDTH * len(name) + 4, LINE_HEIGHT])
        beside_dot = (DOT_SIZE + size[0]) / 2 + 1
        candidates = np.stack([x + sides * (beside_dot + gaps_x), y + gaps_y], axis=1)  # [candidates, 2]

        distances = np.abs(candidates[:, None] - taken_centres)  # [candidates, boxes, 2]
        is_free = (distances >= (size + taken_sizes) / 2).any(2).all(1)
        is_inside = (np.abs(candidates - frame / 2) <= (frame - size) / 2).all(1)
        centre_x, centre_y = candidates[np.argmax(is_free & is_inside)]

        taken_centres = np.vstack([taken_centres, [centre_x, centre_y]])
        taken_sizes = np.vstack([taken_sizes, size])
        near_end = centre_x - np.sign(centre_x - x) * size[0] / 2
        places.append(Place(float(x), float(y), float(near_end), float(centre_y)))
    return places


def _fitted(points: np.ndarray, frame: np.ndarray) -> np.ndarray:
    extent = np.maximum(np.ptp(points, axis=0), 1e-9)
    scale = ((frame - 2 * MARGIN) / extent).min()
    middle = (points.min(0) + points.max(0)) / 2
    return (points - middle) * scale + frame / 2


def _gaps() -> np.ndarray:
    """Return the places that a label may take, the nearest first: its side of the dot, and its gaps in x and in y."""
    gaps = product(range(0, FARTHEST_LABEL, 10), range(-FARTHEST_LABEL, FARTHEST_LABEL + 1, 5))
    nearest_first = sorted(gaps, key=lambda gap: gap[0] ** 2 + gap[1] ** 2)
    return np.array([(side, gap_x, gap_y) for gap_x, gap_y in nearest_first for side in (1, -1)])
