"""Placing the labels of a scatter plot so that none covers another. Vega-Lite has no way to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FONT_SIZE = 12
_LETTER, _LINE, _DOT, _MARGIN = 0.56 * FONT_SIZE, FONT_SIZE + 2, 14, 90  # pixels


@dataclass(frozen=True)
class Place:
    """In pixels: the point, the centre of its label, and where a line from the point meets the label."""

    x: float
    y: float
    label_x: float
    label_y: float
    leader_x: float


def place_labels(points: Sequence[tuple[float, float]], names: Sequence[str], width: int, height: int) -> list[Place]:
    """Fits the points into the frame, with one scale for both axes, and gives each label the nearest free place."""
    raw, frame = np.array(points), np.array([width, height])
    scale = ((frame - 2 * _MARGIN) / np.maximum(np.ptp(raw, axis=0), 1e-9)).min()
    centres = (raw - (raw.min(0) + raw.max(0)) / 2) * scale + frame / 2
    taken = np.hstack([centres, np.full(centres.shape, _DOT)])  # boxes: centre and size
    gaps = sorted(((dx, dy) for dx in range(0, 200, 10) for dy in range(-200, 201, 5)), key=lambda gap: np.hypot(*gap))
    places = []
    for (x, y), name in zip(centres, names, strict=True):
        size = np.array([_LETTER * len(name) + 4, _LINE])
        offsets = [(side * (dx + (_DOT + size[0]) / 2 + 1), dy) for dx, dy in gaps for side in (1, -1)]
        spots = np.array(offsets) + (x, y)  # noqa: RUF005
        apart = (np.abs(spots[:, None] - taken[:, :2]) >= (size + taken[:, 2:]) / 2).any(2).all(1)
        inside = (np.abs(spots - frame / 2) <= (frame - size) / 2).all(1)
        label_x, label_y = spots[np.argmax(apart & inside)]
        taken = np.vstack([taken, [label_x, label_y, *size]])
        places.append(Place(*map(float, (x, y, label_x, label_y, label_x - np.sign(label_x - x) * size[0] / 2))))
    return places
