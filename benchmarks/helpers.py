"""How well text alone ranks helper languages, against the BLEU that Lin et al. (2019) measured with each.

The text is NTREX, and the sizes are TED's. The weights that rank one language are fitted on the other thirteen.
"""

import csv
from collections import defaultdict
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.measuring import Options
from hf_mlmt.analysis.helpers import Helper, rank
from hf_mlmt.data.corpus import load_corpus
from hf_mlmt.settings.pairs import Pair

LARGE = "ar bg cs de el es fa fr he hr hu it ja ko nl pl pt ro ru sr tr uk vi zh-cn".split()  # noqa: SIM905
Outcomes = list[tuple[Helper, float]]  # each helper of one language, with its BLEU


def run(options: Options) -> dict[str, Any]:
    text = load_corpus(options.data / "ntrex", "all:en")["test"]
    rows: dict[str, dict[str, tuple[int, float]]] = defaultdict(dict)
    with (options.data / "transfer/ted_helpers.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            rows[row["language"]][row["helper"]] = int(row["helper_sentences"]), float(row["bleu"])
    outcomes = {
        language: [
            (replace(one, sentences=known[one.pair.src][0]), known[one.pair.src][1])
            for one in rank(text, Pair(language, "en"))
            if one.pair.src in known
        ]
        for language, known in rows.items()
    }
    found = defaultdict(list)
    for language, own in outcomes.items():
        weights = _fitted([other for name, other in outcomes.items() if name != language])
        large = [(helper, bleu) for helper, bleu in own if helper.pair.src in LARGE]
        scores: dict[str, list[float]] = {
            "mlmt helpers": [float(weights @ helper.terms) for helper, _ in large],
            "overlap alone": [helper.source.overlap for helper, _ in large],
            "size alone": [helper.sentences for helper, _ in large],
        }
        bleu = np.array([value for _, value in large])
        for name, values in scores.items():
            found[name].append(_judged(np.argsort(values, kind="stable")[::-1], bleu))
        rng = np.random.RandomState(0)
        found["chance"].append(np.mean([_judged(rng.permutation(len(bleu)), bleu) for _ in range(5000)], axis=0))
    means = {name: [round(fmean(column), 3) for column in zip(*judged, strict=True)] for name, judged in found.items()}
    return {
        "rankings": {name: {"regret": regret, "ndcg at 3": ndcg} for name, (regret, ndcg) in means.items()},
        "regret by language": {
            name: round(one[0], 2) for name, one in zip(outcomes, found["mlmt helpers"], strict=True)
        },
        "weights fitted on all": _fitted(list(outcomes.values())).round(2).tolist(),
    }


def _fitted(outcomes: list[Outcomes]) -> np.ndarray:
    """Least squares on the differences between one language's helpers."""
    tables = [np.array([[*helper.terms, bleu] for helper, bleu in own]) for own in outcomes]
    centred = np.concatenate([table - table.mean(0) for table in tables])
    return np.linalg.lstsq(centred[:, :-1], centred[:, -1])[0]


def _judged(order: np.ndarray, bleu: np.ndarray) -> tuple[float, float]:
    """Return the regret and NDCG@3. As in Lin et al., the best helper has a relevance of 10, and the eleventh none."""
    gains = 2.0 ** np.maximum(0, 10 - (bleu[None] > bleu[:, None]).sum(1)) - 1
    discounts = 1 / np.log2(np.arange(2, 5))
    return bleu.max() - bleu[order[0]], float(gains[order[:3]] @ discounts / (np.sort(gains)[:-4:-1] @ discounts))
