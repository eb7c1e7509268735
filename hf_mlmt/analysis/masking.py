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
    """Return `[layers, heads]` gates that are 0 for a fraction of all heads, which are ranked together."""
    all_scores = np.concatenate([heads.ravel() for heads in scores.values()])
    sort_keys = {"least": all_scores, "most": -all_scores, "random": np.random.RandomState(seed).rand(len(all_scores))}
    masked = np.argsort(sort_keys[order], kind="stable")[: round(fraction * len(all_scores))]
    gates = torch.ones(len(all_scores))
    gates[masked.tolist()] = 0
    by_kind = gates.split([heads.size for heads in scores.values()])
    return {kind: flat.view(scores[kind].shape) for kind, flat in zip(scores, by_kind, strict=True)}


def mean_curve(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return BLEU and chrF for each order and fraction, averaged over the pairs."""
    rows_by_point = defaultdict(list)
    for row in rows:
        rows_by_point[row["order"], row["fraction"]].append(row)
    curve = []
    for (order, fraction), pair_rows in rows_by_point.items():
        means = {metric: round(fmean(row[metric] for row in pair_rows), 2) for metric in ("bleu", "chrf")}
        curve.append({"order": ORDERS[order], "fraction": fraction, **means})
    return curve
