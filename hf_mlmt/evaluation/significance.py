"""Whether two systems differ by more than the choice of test sentences explains."""

from collections.abc import Sequence
from typing import Any

from sacrebleu import CHRF
from sacrebleu.significance import PairedTest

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
