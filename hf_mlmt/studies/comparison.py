"""Testing each of a study's scores against its baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from hf_mlmt.evaluation.significance import correct_for_pairs, p_against_all, paired_bootstrap
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.studies.tables import METRICS, Row, grouped


class Cell(NamedTuple):
    """What one score is of."""

    condition: str
    pair: Pair
    seed: int


@dataclass(frozen=True)
class Scored:
    """A score's row, with the text that it was computed from."""

    row: Row
    translations: list[str]
    references: list[str]
    tokenizer: str | None  # sacreBLEU's


def compared_rows(scores: Mapping[Cell, Scored]) -> list[Row]:
    """Return each score's row, with its gain over the baseline and the p-values of the difference."""
    rows = []
    for cell, scored in scores.items():
        baselines = _baselines(cell, scores)
        rows.append(scored.row | _difference(scored, baselines, cell.pair))
    tested = [row for row in rows if "gain" in row]
    for of_all_pairs in grouped(tested, "table", "condition", "seed").values():
        correct_for_pairs(of_all_pairs)
    return rows


def _baselines(cell: Cell, scores: Mapping[Cell, Scored]) -> list[Scored]:
    """Return the baseline of the same seed. A condition with other seeds, such as a parent, meets all of them."""

    def by_seed(condition: str) -> dict[int, Scored]:
        return {
            other.seed: scores[other] for other in scores if (other.condition, other.pair) == (condition, cell.pair)
        }

    baseline = scores[cell].row["baseline"]
    if baseline == cell.condition:
        return []
    baselines = by_seed(baseline)
    if baselines.keys() == by_seed(cell.condition).keys():
        return [baselines[cell.seed]]
    return list(baselines.values())


def _difference(scored: Scored, baselines: list[Scored], pair: Pair) -> dict[str, float]:
    if not baselines:
        return {}
    tests = [
        paired_bootstrap(scored.translations, baseline.translations, scored.references, pair.tgt, scored.tokenizer)
        for baseline in baselines
    ]
    difference = {"gain": scored.row["bleu"] - fmean(test["bleu"] for test in tests)}
    for metric in METRICS:
        difference[f"{metric}_p"] = p_against_all(scored.row[metric], tests, metric)
    return difference
