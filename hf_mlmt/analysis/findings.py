"""From each pair's measurement to what the pairs have in common (Chiang et al., sections 4 and 5)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from hf_mlmt.analysis.agreement import COMPONENTS, flattened, interval, spearman, top_f1
from hf_mlmt.analysis.clusters import FEWEST_LANGUAGES, Clusters, find_clusters, language_map
from hf_mlmt.analysis.measurement import Measurement
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import Pair

RESAMPLES = 200


@dataclass(frozen=True)
class Criteria:
    k: int | None = None
    related: float = 0.60
    closest: float = 0.80
    top: int = 10
    seed: int = 0


@dataclass(frozen=True)
class Agreement:
    """`[pairs, pairs]` each."""

    spearman: np.ndarray
    low: np.ndarray
    high: np.ndarray
    f1: np.ndarray


@dataclass(frozen=True)
class Summary:
    scope: str
    component: str
    comparisons: int
    spearman: float
    spearman_std: float
    low: float
    high: float
    f1: float
    f1_std: float


@dataclass(frozen=True)
class Selection:
    """Those above a threshold, or the two nearest if there are none, nearest first."""

    correlations: dict[str, float]
    above_threshold: bool


@dataclass(frozen=True)
class Directions:
    """The pairs into and out of the language that most of them have, by position."""

    pivot: str
    into: list[int]
    out_of: list[int]
    others: list[int]

    @staticmethod
    def of(pairs: Sequence[Pair]) -> "Directions":
        """Sort pairs into those into the most common language, and those out of it."""
        counts = Counter(language for pair in pairs for language in pair)
        pivot = max(counts, key=lambda language: (counts[language], language == "en"))
        into = [index for index, pair in enumerate(pairs) if pair.tgt == pivot]
        out_of = [index for index, pair in enumerate(pairs) if pair.src == pivot]
        return Directions(pivot, into, out_of, [index for index, pair in enumerate(pairs) if pivot not in pair])

    def scopes(self) -> dict[str, list[tuple[int, int]]]:
        """Return the sets of comparisons that are summarised apart."""
        scopes = {
            f"xx:{self.pivot}": list(combinations(self.into, 2)),
            f"{self.pivot}:xx": list(combinations(self.out_of, 2)),
            "across": list(product(self.into, self.out_of)),
            "all": list(combinations(sorted(self.into + self.out_of + self.others), 2)) if self.others else [],
        }
        return {name: comparisons for name, comparisons in scopes.items() if comparisons}


@dataclass(frozen=True)
class Findings:
    measurements: Mapping[Pair, Measurement]
    criteria: Criteria
    directions: Directions
    agreement: dict[str, Agreement]  # by component
    summaries: list[Summary]
    related: Selection | None
    closest: dict[Pair, Selection]
    languages: list[str]  # the targets of the pairs out of the pivot; what follows is in their order
    clusters: Clusters | None
    places: np.ndarray | None
    order: list[int]  # of the pairs, with like next to like
    untrained: Sequence[Summary] = ()  # of a model of the same shape with random weights

    @property
    def pairs(self) -> list[Pair]:
        return list(self.measurements)

    @property
    def groups(self) -> list[list[str]]:
        labels = [] if self.clusters is None else self.clusters.labels.tolist()
        members = list(zip(self.languages, labels, strict=False))
        return [[language for language, label in members if label == group] for group in sorted(set(labels))]

    @property
    def recommended_groups(self) -> list[list[str]] | None:
        return None if self.clusters is None or self.clusters.doubts else self.groups

    def summary(self, scope: str, component: str) -> Summary | None:
        """Return the mean agreement within one scope and component."""
        return next((row for row in self.summaries if (row.scope, row.component) == (scope, component)), None)

    def untrained_summary(self, scope: str, component: str) -> Summary | None:
        """Return what an untrained model has in place of that, if it was measured."""
        return next((row for row in self.untrained if (row.scope, row.component) == (scope, component)), None)


def check_criteria(pairs: Sequence[Pair], criteria: Criteria) -> None:
    """Refuse criteria that these pairs cannot meet."""
    directions = Directions.of(pairs)
    if criteria.k and not 2 <= criteria.k < len(directions.out_of):
        raise UserError(
            f"--k {criteria.k} needs at least 2 clusters and more languages than clusters; "
            f"the pairs have {len(directions.out_of)} targets out of {directions.pivot}."
        )


class _Ranked(NamedTuple):
    """Each component's head scores."""

    scores: dict[str, np.ndarray]  # [pairs, heads]
    resampled: dict[str, np.ndarray]  # [resamples, pairs, heads]

    @staticmethod
    def of(measurements: Mapping[Pair, Measurement], seed: int) -> "_Ranked":
        rng = np.random.RandomState(seed)
        measured = [measurement.scores() for measurement in measurements.values()]
        drawn = [measurement.resampled(RESAMPLES, rng) for measurement in measurements.values()]
        scores = {name: np.stack([flattened(each, name) for each in measured]) for name in COMPONENTS}
        return _Ranked(
            scores, {name: np.stack([flattened(each, name) for each in drawn], axis=1) for name in COMPONENTS}
        )


def mean_agreements(measurements: Mapping[Pair, Measurement], criteria: Criteria) -> list[Summary]:
    """Return the summaries alone, without the search for clusters."""
    return _agreements(_Ranked.of(measurements, criteria.seed), Directions.of(list(measurements)), criteria.top)[1]


def _agreements(ranked: _Ranked, directions: Directions, top: int) -> tuple[dict[str, Agreement], list[Summary]]:
    agreement, summaries = {}, []
    for name in COMPONENTS:
        matrix, again = spearman(ranked.scores[name]), spearman(ranked.resampled[name])
        low, high = interval(matrix, again)
        agreement[name] = Agreement(matrix, low, high, top_f1(ranked.scores[name], top))
        summaries += [
            _summary(scope, name, cells, agreement[name], again) for scope, cells in directions.scopes().items()
        ]
    return agreement, summaries


def find(measurements: Mapping[Pair, Measurement], criteria: Criteria) -> Findings:
    """Work out the agreement, the clusters and the related languages from the measurements."""
    pairs = list(measurements)
    check_criteria(pairs, criteria)
    directions = Directions.of(pairs)
    scores, resampled = ranked = _Ranked.of(measurements, criteria.seed)
    agreement, summaries = _agreements(ranked, directions, criteria.top)

    decoder, out_of = agreement["decoder"].spearman, directions.out_of
    related = None
    if directions.into and out_of:
        related = _select({pairs[i].tgt: decoder[i, directions.into].mean() for i in out_of}, criteria.related)
    closest = {
        pairs[i]: _select({str(pairs[j]): decoder[i, j] for j in side if j != i}, criteria.closest)
        for side in (directions.into, out_of, directions.others)
        for i in side
        if len(side) > 1
    }
    clusters = places = None
    if len(out_of) >= FEWEST_LANGUAGES:
        clusters = find_clusters(scores["decoder"][out_of], resampled["decoder"][:, out_of], criteria.k, criteria.seed)
        places = language_map(scores["decoder"][out_of], criteria.seed)
    languages, order = [pairs[i].tgt for i in out_of], _order(pairs, directions, scores["decoder"], clusters)
    return Findings(
        measurements, criteria, directions, agreement, summaries, related, closest, languages, clusters, places, order
    )


def _summary(scope: str, component: str, cells: list[tuple[int, int]], found: Agreement, again: np.ndarray) -> Summary:
    rows, columns = zip(*cells, strict=True)
    values, f1 = found.spearman[rows, columns], found.f1[rows, columns]
    low, high = interval(values.mean(), again[:, rows, columns].mean(1))
    numbers = values.mean(), values.std(), low, high, f1.mean(), f1.std()
    return Summary(scope, component, len(cells), *map(float, numbers))


def _select(correlations: dict[str, float], threshold: float) -> Selection:
    ranked = sorted(correlations, key=lambda name: -correlations[name])
    above = [name for name in ranked if correlations[name] > threshold]
    return Selection({name: float(correlations[name]) for name in above or ranked[:2]}, bool(above))


def _order(pairs: list[Pair], directions: Directions, scores: np.ndarray, clusters: Clusters | None) -> list[int]:
    def like_next_to_like(side: list[int]) -> list[int]:
        return (
            [side[i] for i in leaves_list(linkage(scores[side], "average", optimal_ordering=True))]
            if side[1:]
            else side
        )

    out_of = like_next_to_like(directions.out_of)
    if clusters is not None:
        out_of.sort(key=lambda index: clusters.labels[directions.out_of.index(index)])
    place = {pairs[index].tgt: position for position, index in enumerate(out_of)}
    into = sorted(like_next_to_like(directions.into), key=lambda index: place.get(pairs[index].src, len(place)))
    return into + out_of + like_next_to_like(directions.others)
