"""Every measured figure that the package quotes to its users, with the study in `docs/results` that it comes from.

A figure compares two conditions of a study, each by its mean over seeds and pairs. The tests compute each figure
again from its file. No figure uses the be and gl pairs, whose test sets had faulty lines in those studies.
"""

from dataclasses import dataclass
from typing import Literal

PAIRS_LEFT_OUT = ("en:be", "en:gl")


@dataclass(frozen=True)
class Figure:
    value: float  # to one decimal
    results: str  # the file's name
    condition: str
    baseline: str
    measure: Literal["gain in BLEU", "ratio of weights"] = "gain in BLEU"

    def __str__(self) -> str:
        return f"{self.value:.1f}"


# English into the three languages of Multi30k, which hardly interfere.
TRAINING_ON_GAIN = Figure(0.3, "plans_multi30k.json", "shared", "parent")
PLAN_GAIN = Figure(0.4, "plans_multi30k.json", "plan", "shared")
WIDER_MODEL_GAIN = Figure(1.2, "plans_multi30k.json", "wider", "shared")

# English into the languages of the TED sample.
COPIES_GAIN = Figure(0.6, "specialize_seeds.json", "languages", "shared")
COPIES_SIZE = Figure(2.7, "specialize_seeds.json", "languages", "shared", "ratio of weights")
PLAN_GAIN_WITH_MANY_TARGETS = Figure(0.1, "plans_ted.json", "plan", "shared")
CLUSTERS_GAIN_OVER_RANDOM = Figure(0.1, "specialize.json", "clusters", "random")
