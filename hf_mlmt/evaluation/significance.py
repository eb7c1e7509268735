"""Whether two systems differ by more than the choice of test sentences explains."""

from collections.abc import Sequence
from typing import Any, cast

from sacrebleu import CHRF
from sacrebleu.significance import PairedTest, Result
from scipy.stats import false_discovery_control

from hf_mlmt.evaluation.metric import bleu_for

RESAMPLES = 1000


def paired_bootstrap(
    translations: Sequence[str], baseline: Sequence[str], references: Sequence[str], language: str, tokenize: str | None
) -> dict[str, float]:
    """Return the baseline's `bleu` and `chrf`, and the p-values `bleu_p` and `chrf_p` of the differences from them."""
    metrics = {"bleu": bleu_for(language, tokenize), "chrf": CHRF()}
    systems = [("baseline", baseline), ("system", translations)]
    test = PairedTest(systems, metrics, [list(references)], test_type="bs", n_samples=RESAMPLES)
    _, table = test()
    # The table has a column with the systems' names, and then a column of results for each metric.
    columns = [cast(Sequence[Result], column) for header, column in table.items() if header != "System"]
    result: dict[str, float] = {}
    for name, (of_baseline, of_system) in zip(metrics, columns, strict=True):
        result[name] = float(of_baseline.score)
        # sacrebleu gives the smallest p-value, not the largest, to a difference that is always zero.
        is_tied = of_baseline.score == of_system.score
        result[f"{name}_p"] = 1.0 if is_tied else float(cast(float, of_system.p_value))
    return result


def p_against_all(score: float, tests: Sequence[dict[str, float]], metric: str) -> float:
    """Return the largest p-value for a score above or below every baseline, and 1 for one between them."""
    outcomes = {score > test[metric] for test in tests}
    if len(outcomes) != 1:
        return 1.0
    return max(test[f"{metric}_p"] for test in tests)


def correct_for_pairs(tests: Sequence[dict[str, Any]]) -> None:
    """Correct the p-values of one comparison's pairs for their number, in place, by Benjamini and Hochberg's method.

    A family-wise correction could find nothing among 50 pairs, since a bootstrap's p-value is at least 0.001.
    """
    for name in ("bleu_p", "chrf_p"):
        corrected = false_discovery_control([test[name] for test in tests])
        for test, p_value in zip(tests, corrected, strict=True):
            test[name] = float(p_value)
