"""How well the text alone ranks helper languages, against the BLEU that Lin et al. (2019) measured with each.

The text is NTREX, and the corpus sizes are TED's. The weights that rank one language are fitted on the other thirteen.
The closeness of two languages in XLM-R is a further term.
"""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from benchmarks.common.measuring import Options, Result, cached
from hf_mlmt.analysis.encoder_distances import language_vectors
from hf_mlmt.analysis.helpers import Helper, rank
from hf_mlmt.checkpoints.opening import open_parent
from hf_mlmt.checkpoints.text_encoder.xlm_r import XLM_R
from hf_mlmt.data.corpus import load_corpus
from hf_mlmt.data.split import Split
from hf_mlmt.settings.pairs import Pair

LARGE_LANGUAGES = "ar bg cs de el es fa fr he hr hu it ja ko nl pl pt ro ru sr tr uk vi zh-cn".split()  # noqa: SIM905
RANDOM_RANKINGS = 5000
# Each ranking's positions in `Outcome.terms`, whose weights are fitted.
FITTED = {"mlmt helpers": (0, 1, 2), "with an encoder": (3, 2), "all four terms": (0, 1, 2, 3)}


@dataclass(frozen=True)
class Outcome:
    """A helper of one language, with the BLEU that the language got with it."""

    helper: Helper
    bleu: float

    def terms(self, positions: Sequence[int]) -> list[float]:
        """Return some of the helper's three terms and its closeness in the encoder."""
        terms = (*self.helper.terms, self.helper.encoder_terms[0])
        return [terms[position] for position in positions]


@dataclass(frozen=True)
class RankingQuality:
    regret: float  # the BLEU that is lost by taking the first pick instead of the best helper
    ndcg: float  # at rank 3


def run(options: Options) -> Result:
    outcomes = _read_outcomes(options)
    qualities: dict[str, dict[str, RankingQuality]] = defaultdict(dict)  # by method and language
    for language in outcomes:
        candidates = [outcome for outcome in outcomes[language] if outcome.helper.pair.src in LARGE_LANGUAGES]
        helpers = [outcome.helper for outcome in candidates]
        bleu = np.array([outcome.bleu for outcome in candidates])
        scores_by_method: dict[str, list[float]] = {
            "overlap alone": [helper.source.overlap for helper in helpers],
            "size alone": [helper.sentences for helper in helpers],
            "encoder alone": [helper.encoder_terms[0] for helper in helpers],
        }
        for method, terms in FITTED.items():
            weights = _fit_weights([outcomes[other] for other in outcomes if other != language], terms)
            scores_by_method[method] = [float(weights @ outcome.terms(terms)) for outcome in candidates]
        for method, scores in scores_by_method.items():
            best_first = np.argsort(scores, kind="stable")[::-1]
            qualities[method][language] = _judge(best_first, bleu)
        rng = np.random.RandomState(0)
        random_qualities = [_judge(rng.permutation(len(bleu)), bleu) for _ in range(RANDOM_RANKINGS)]
        qualities["chance"][language] = _mean(random_qualities)

    rankings = {}
    for method, by_language in qualities.items():
        mean = _mean(list(by_language.values()))
        rankings[method] = {"regret": round(mean.regret, 3), "ndcg at 3": round(mean.ndcg, 3)}

    def regrets(method: str) -> dict[str, float]:
        return {language: round(quality.regret, 2) for language, quality in qualities[method].items()}

    return {
        "rankings": rankings,
        "regret by language": regrets("mlmt helpers"),
        "regret by language with the encoder": regrets("with an encoder"),
        "weights fitted on all": _fit_weights(list(outcomes.values()), FITTED["mlmt helpers"]).round(2).tolist(),
        "weights with an encoder": _fit_weights(list(outcomes.values()), FITTED["with an encoder"]).round(2).tolist(),
    }


def _read_outcomes(options: Options) -> dict[str, list[Outcome]]:
    """Return the outcomes of each language that Lin et al. measured."""
    published: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)  # rows, by language and helper
    with (options.data / "transfer/ted_helpers.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            published[row["language"]][row["helper"]] = row

    text = load_corpus(options.data / "ntrex", "all:en")["test"]
    stored = cached(options.runs / "helpers/vectors.json", lambda: _xlm_r_vectors(text))
    vectors = {language: np.array(vector) for language, vector in stored.items()}
    outcomes = defaultdict(list)
    for language, rows in published.items():
        for helper in rank(text, Pair(language, "en"), vectors):
            if helper.pair.src in rows:
                row = rows[helper.pair.src]
                with_ted_size = replace(helper, sentences=int(row["helper_sentences"]))
                outcomes[language].append(Outcome(with_ted_size, float(row["bleu"])))
    return outcomes


def _xlm_r_vectors(text: Split) -> dict[str, list[float]]:
    return {language: vector.tolist() for language, vector in language_vectors(open_parent(XLM_R), text).items()}


def _fit_weights(outcomes_by_language: list[list[Outcome]], positions: Sequence[int]) -> np.ndarray:
    """Fit the terms' weights by least squares on the differences between the helpers of the same language."""
    centred_tables = []
    for outcomes in outcomes_by_language:
        table = np.array([[*outcome.terms(positions), outcome.bleu] for outcome in outcomes])
        centred_tables.append(table - table.mean(axis=0))
    rows = np.concatenate(centred_tables)
    terms = rows[:, :-1]
    bleu = rows[:, -1]
    return np.linalg.lstsq(terms, bleu)[0]


def _judge(ranking: np.ndarray, bleu: np.ndarray) -> RankingQuality:
    """Judge a ranking, which is indices into `bleu` with the first pick first."""
    # As in Lin et al., the best helper has a relevance of 10, and the eleventh has none.
    better_helpers = (bleu[None, :] > bleu[:, None]).sum(axis=1)
    relevance = np.maximum(0, 10 - better_helpers)
    gains = 2.0**relevance - 1
    discounts = 1 / np.log2(np.arange(2, 5))
    dcg = gains[ranking[:3]] @ discounts
    ideal_dcg = np.sort(gains)[::-1][:3] @ discounts
    return RankingQuality(regret=float(bleu.max() - bleu[ranking[0]]), ndcg=float(dcg / ideal_dcg))


def _mean(qualities: list[RankingQuality]) -> RankingQuality:
    return RankingQuality(fmean(quality.regret for quality in qualities), fmean(quality.ndcg for quality in qualities))
