"""Whether two systems differ by more than the choice of test sentences explains."""

from collections.abc import Sequence
from typing import Any

from sacrebleu import CHRF
from sacrebleu.significance import PairedTest
from scipy.stats import false_discovery_control

from hf_mlmt.evaluation.metric import bleu_for

RESAMPLES = 1000


def paired_bootstrap(
    translations: Sequence[str], baseline: Sequence[str], references: Sequence[str], language: str, tokenize: str | None
) -> dict[str, float]:
    """Return the baseline's scores, and sacrebleu's p-values for the differences from them."""
    metrics = {"bleu": bleu_for(language, tokenize), "chrf": CHRF()}
    systems = [("baseline", baseline), ("system", translations)]
    found: Any = PairedTest(systems, metrics, [list(references)], test_type="bs", n_samples=RESAMPLES)()[1]
    result: dict[str, float] = {}
    for name, (before, after) in zip(metrics, [found[key] for key in found if key != "System"], strict=True):
        # sacrebleu gives the smallest p-value, not the largest, to a difference that is always zero.
        result |= {name: float(before.score), f"{name}_p": 1.0 if before.score == after.score else float(after.p_value)}
    return result


def p_against_all(score: float, tests: Sequence[dict[str, float]], metric: str) -> float:
    """Return the largest p-value for a score above or below every baseline, and 1 for one between them."""
    sides = {score > test[metric] for test in tests}
    return max(test[f"{metric}_p"] for test in tests) if len(sides) == 1 else 1.0


def correct_for_pairs(tests: Sequence[dict[str, Any]]) -> None:
    """Correct the p-values of one comparison's pairs for their number, in place, by Benjamini and Hochberg's method.

    A family-wise correction could find nothing among 50 pairs, since a bootstrap's p-value is at least 0.001.
    """
    for name in ("bleu_p", "chrf_p"):
        for test, corrected in zip(tests, false_discovery_control([test[name] for test in tests]), strict=True):
            test[name] = float(corrected)
