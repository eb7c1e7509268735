"""Fitting a model's confidence to chrF, and measuring how well it ranks translations."""

from collections.abc import Mapping, Sequence

import numpy as np
from sacrebleu import CHRF
from scipy.optimize import least_squares
from scipy.special import expit
from scipy.stats import spearmanr

from hf_mlmt.model.checking.confidence import GENERAL_CALIBRATION, Calibration, Signals
from hf_mlmt.model.text.segments import Translation

DOUBTFUL_SHARE = 0.2
WORST_SHARE = 0.1
FEWEST_SENTENCES_TO_RANK = 20
# A weight is held to the general one as strongly as so many sentences would move it away.
PRIOR_SENTENCES = 50
STEEPEST_SLOPE = 0.25  # of the logistic function


def sentence_chrfs(translations: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """Return each translation's chrF, from 0 to 1."""
    metric = CHRF()
    pairs = zip(translations, references, strict=True)
    return np.array([metric.sentence_score(translation, [reference]).score for translation, reference in pairs]) / 100


def fit_calibration(
    all_signals: Sequence[Signals], chrfs: np.ndarray, prior: Mapping[str, float] = GENERAL_CALIBRATION.weights
) -> Calibration:
    """Fit a calibration to sentences' chrF. With few sentences, it keeps close to the weights in `prior`."""
    names = [name for name in prior if all(name in signals for signals in all_signals)]
    values = np.array([[signals[name] for name in names] for signals in all_signals])  # [sentences, signals]
    usual = values.mean(axis=0)
    prior_weights = np.array([prior[name] for name in names])
    # A signal that hardly varies on dev says nothing about its weight.
    pull = np.sqrt(PRIOR_SENTENCES) * STEEPEST_SLOPE * np.maximum(values.std(axis=0), 0.05)

    def predicted(parameters: np.ndarray) -> np.ndarray:
        return expit(parameters[0] + (values - usual) @ parameters[1:])

    def residuals(parameters: np.ndarray) -> np.ndarray:
        return np.concatenate([predicted(parameters) - chrfs, pull * (parameters[1:] - prior_weights)])

    parameters = least_squares(residuals, np.array([0.0, *prior_weights])).x.round(4)
    return Calibration(
        bias=float(parameters[0]),
        usual=dict(zip(names, usual.round(4).tolist(), strict=True)),
        weights=dict(zip(names, parameters[1:].tolist(), strict=True)),
        doubtful_below=round(float(np.quantile(predicted(parameters), DOUBTFUL_SHARE)), 4),
    )


def ranking_quality(translations: Sequence[Translation], references: Sequence[str]) -> dict[str, float] | None:
    """Say how well confidence ranks the translations that the model wrote. It is None if there is nothing to rank.

    Returns:
        The `spearman` correlation of confidence with chrF, that of the search's score as `score_spearman`, and as
        `worst_found` the share of the worst tenth that is in the most doubtful fifth.
    """
    rated = [line for line, translation in enumerate(translations) if translation.confidence is not None]
    chrfs = sentence_chrfs([translations[line].text for line in rated], [references[line] for line in rated])
    confidences = np.array([translations[line].confidence for line in rated])
    scores = np.array([translations[line].score or 0.0 for line in rated])
    if len(rated) < FEWEST_SENTENCES_TO_RANK or any(np.ptp(values) == 0 for values in (chrfs, confidences, scores)):
        return None
    worst = np.argsort(chrfs, kind="stable")[: round(WORST_SHARE * len(rated))]
    doubtful = np.argsort(confidences, kind="stable")[: round(DOUBTFUL_SHARE * len(rated))]
    return {
        "spearman": float(spearmanr(confidences, chrfs).statistic),
        "score_spearman": float(spearmanr(scores, chrfs).statistic),
        "worst_found": float(np.isin(worst, doubtful).mean()),
    }
