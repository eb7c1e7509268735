"""A translation's confidence: the chrF that is to be expected of it, from signals that need no reference."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from math import exp, log, prod, tanh
from statistics import fmean
from typing import Any

from ..legs import Leg, Network
from ..text.faults import Fault
from ..text.segments import Translation
from .suspicions import smoothed_ratio, suspicions

CONFIDENCE = "confidence"  # This is its entry in a generation config.
COMPARED_CHARACTERS = 4  # Two texts are compared by their n-grams of this many characters.
# A fault is too rare on dev to be fitted, and a model is often sure of a copy or of a repetition.
SHARE_LEFT_BY_FAULT = 0.5

Signals = dict[str, float]


@dataclass(frozen=True)
class Calibration:
    """A logistic regression from signals to chrF.

    Attributes:
        bias: The logit of a translation whose signals are all usual.
        usual: Each signal's mean.
        weights: Each signal's weight. A signal that a translation lacks counts as usual.
        doubtful_below: The confidence under which a fifth of the translations lay.
    """

    bias: float
    usual: Mapping[str, float]
    weights: Mapping[str, float]
    doubtful_below: float

    @staticmethod
    def stored(entry: Mapping[str, Any] | None) -> "Calibration":
        """Return a model's own calibration, or the general one if it has none."""
        return Calibration(**entry) if entry else GENERAL_CALIBRATION

    def confidence(self, signals: Signals) -> float:
        """Return the expected chrF, from 0 to 1."""
        known = signals.keys() & self.weights.keys()
        logit = self.bias + sum(self.weights[name] * (signals[name] - self.usual[name]) for name in sorted(known))
        return (1 + tanh(logit / 2)) / 2


# These are the mean weights of three models on six texts. See docs/results/using/README.md.
GENERAL_CALIBRATION = Calibration(
    bias=0.08,
    usual={
        "mean_log_probability": -0.59,
        "mean_probability_of_two": 0.47,
        "log_surprisal": 2.30,
        "log_length": 2.90,
        "subwords_per_character": 0.28,
        "log_length_ratio": 0.04,
        "overlap_with_source": 0.04,
        "repetition": 0.04,
        "agreement_of_beams": 0.80,
    },
    weights={
        "mean_log_probability": 0.28,
        "mean_probability_of_two": 2.23,
        "log_surprisal": -0.17,
        "log_length": 0.08,
        "subwords_per_character": -1.62,
        "log_length_ratio": 0.19,
        "overlap_with_source": 0.47,
        "repetition": -0.18,
        "agreement_of_beams": 0.85,
    },
    doubtful_below=0.36,
)


def calibration_of(model: Any) -> Calibration:
    """Return the calibration of a torch model."""
    return Calibration.stored(getattr(model.generation_config, CONFIDENCE, None))


def with_confidences(
    translations: Sequence[Translation], all_legs: Sequence[Sequence[Leg]], network: Network, calibration: Calibration
) -> list[Translation]:
    """Give each translation its confidence, and the faults that are only suspected. `all_legs` led to them."""
    legs = [leg for its_legs in all_legs for leg in its_legs]
    judged = zip(*signals_and_suspicions(legs, network), strict=True)
    rated = []
    for translation, its_legs in zip(translations, all_legs, strict=True):
        its_signals, its_suspicions = zip(*islice(judged, len(its_legs)), strict=True)
        faults = dict.fromkeys([*translation.faults, *(fault for found in its_suspicions for fault in found)])
        confidences = list(map(calibration.confidence, its_signals))
        confidence = prod(confidences) * (SHARE_LEFT_BY_FAULT if faults else 1)
        is_doubtful = bool(faults) or min(confidences) < calibration.doubtful_below
        rated.append(translation._replace(faults=tuple(faults), confidence=confidence, is_doubtful=is_doubtful))
    return rated


def signals_and_suspicions(legs: Sequence[Leg], network: Network) -> tuple[list[Signals], list[list[Fault]]]:
    """Return each leg's signals, and what seems to be wrong with it. That takes one more pass through the model."""
    all_signals = []
    all_suspicions = []
    source_rows = network.encode([leg.segment.text for leg in legs])
    for leg, source_ids, log_probabilities in zip(legs, source_rows, network.log_probabilities(legs), strict=True):
        rivals = [network.text_of(hypothesis) for hypothesis in leg.hypotheses if hypothesis is not leg.hypothesis]
        all_signals.append(signals_of(leg.segment.text, leg.text, log_probabilities, rivals))
        all_suspicions.append(list(suspicions(leg.segment.text, leg.text, len(source_ids), len(log_probabilities))))
    return all_signals, all_suspicions


def signals_of(source: str, translation: str, log_probabilities: Sequence[float], rivals: Sequence[str]) -> Signals:
    """Return what predicts a translation's chrF. `rivals` are the other beams' translations."""
    probabilities = list(map(exp, log_probabilities))
    n_grams = _character_n_grams(translation)
    signals = {
        "mean_log_probability": fmean(log_probabilities),
        # chrF rewards runs of right subwords.
        "mean_probability_of_two": fmean(map(prod, pairwise([1.0, *probabilities]))),
        "log_surprisal": log(1 + max(0.0, -sum(log_probabilities))),
        "log_length": log(len(log_probabilities)),
        "subwords_per_character": len(log_probabilities) / (len(translation) + 1),
        "log_length_ratio": log(smoothed_ratio(len(translation), len(source))),
        # Names and numbers are mostly right.
        "overlap_with_source": _overlap(n_grams, _character_n_grams(source)),
        "repetition": max(0.0, _repeated_share(n_grams) - _repeated_share(_character_n_grams(source))),
    }
    if rivals:
        signals["agreement_of_beams"] = fmean(_overlap(n_grams, _character_n_grams(rival)) for rival in rivals)
    return signals


def _character_n_grams(text: str) -> Counter[str]:
    letters = "".join(text.split())
    starts = range(max(1, len(letters) - COMPARED_CHARACTERS + 1))
    return Counter(letters[start : start + COMPARED_CHARACTERS] for start in starts)


def _overlap(n_grams: Counter[str], others: Counter[str]) -> float:
    return 2 * (n_grams & others).total() / (n_grams.total() + others.total())


def _repeated_share(n_grams: Counter[str]) -> float:
    return 1 - len(n_grams) / n_grams.total()
