"""Switching heads off by their importance, to see whether the scores mean something."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np
import torch

from hf_mlmt.analysis.importance import Scores

ORDERS = {"least": "least important first", "random": "at random", "most": "most important first"}
CURVE_FRACTIONS = (0.1, 0.2, 0.3, 0.4, 0.6)

Curve = dict[str, Any]  # as masking.json holds it: the split, the beams, the number of sentences, and `rows` of scores


def gates_without(scores: Scores, fraction: float, order: str, seed: int) -> dict[str, torch.Tensor]:
    """Return `[layers, heads]` gates that are 0 for a fraction of all heads, ranked together."""
    flat = np.concatenate([each.ravel() for each in scores.values()])
    ranking = {"least": flat, "most": -flat, "random": np.random.RandomState(seed).rand(len(flat))}[order]
    gates = torch.ones(len(flat))
    gates[np.argsort(ranking, kind="stable")[: round(fraction * len(flat))].tolist()] = 0
    parts = gates.split([each.size for each in scores.values()])
    return {kind: part.view(scores[kind].shape) for kind, part in zip(scores, parts, strict=True)}


def mean_curve(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """BLEU and chrF for each order and fraction, averaged over the pairs."""
    points = defaultdict(list)
    for row in rows:
        points[row["order"], row["fraction"]].append(row)
    return [
        {"order": ORDERS[order], "fraction": fraction}
        | {score: round(fmean(row[score] for row in found), 2) for score in ("bleu", "chrf")}
        for (order, fraction), found in points.items()
    ]
