"""From each pair's measurement to what the pairs have in common (Chiang et al., sections 4 and 5)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from hf_mlmt.analysis.agreement import COMPONENTS, flattened, interval, spearman, top_f1
from hf_mlmt.analysis.clusters import FEWEST_LANGUAGES, Clusters, find_clusters
from hf_mlmt.analysis.language_map import LanguageMap, map_languages
from hf_mlmt.analysis.measurement import Measurement
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import Pair

RESAMPLES = 200

Comparison = tuple[int, int]  # the positions of two pairs


@dataclass(frozen=True)
class Criteria:
    """How findings are drawn from the measurements."""

    k: int | None = None  # the number of clusters
    related: float = 0.60  # the threshold for related languages
    closest: float = 0.80  # the threshold for the closest pairs
    top: int = 10  # the number of heads that F1 compares
    seed: int = 0


@dataclass(frozen=True)
class Agreement:
    """How far each two pairs agree in one component. Every field is `[pairs, pairs]`."""

    spearman: np.ndarray
    low: np.ndarray  # the ends of the correlation's 95% interval
    high: np.ndarray
    f1: np.ndarray


@dataclass(frozen=True)
class Summary:
    """The mean agreement over the comparisons of one scope, such as `xx:en`, in one component."""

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
    """The languages or pairs above a threshold, or the two nearest if there are none. The nearest comes first."""

    correlations: dict[str, float]
    above_threshold: bool


@dataclass(frozen=True)
class Directions:
    """The positions of the pairs into and out of the pivot, which is the language that most pairs have."""

    pivot: str
    into: list[int]
    out_of: list[int]
    others: list[int]

    @staticmethod
    def of(pairs: Sequence[Pair]) -> "Directions":
        """Sort pairs by their direction."""
        counts = Counter(language for pair in pairs for language in pair)
        pivot = max(counts, key=lambda language: (counts[language], language == "en"))
        return Directions(
            pivot=pivot,
            into=[index for index, pair in enumerate(pairs) if pair.tgt == pivot],
            out_of=[index for index, pair in enumerate(pairs) if pair.src == pivot],
            others=[index for index, pair in enumerate(pairs) if pivot not in pair],
        )

    def scopes(self) -> dict[str, list[Comparison]]:
        """Return the sets of comparisons that each get a summary."""
        scopes = {
            f"xx:{self.pivot}": list(combinations(self.into, 2)),
            f"{self.pivot}:xx": list(combinations(self.out_of, 2)),
            "across": list(product(self.into, self.out_of)),
        }
        if self.others:
            scopes["all"] = list(combinations(sorted(self.into + self.out_of + self.others), 2))
        return {name: comparisons for name, comparisons in scopes.items() if comparisons}


@dataclass(frozen=True)
class Findings:
    """All that head importance says about a model's pairs."""

    measurements: Mapping[Pair, Measurement]
    criteria: Criteria
    directions: Directions
    agreement: dict[str, Agreement]  # by component
    summaries: list[Summary]
    related: Selection | None
    closest: dict[Pair, Selection]
    languages: list[str]  # the targets of the pairs out of the pivot, in the order of the clusters' labels and the map
    clusters: Clusters | None
    language_map: LanguageMap | None
    order: list[int]  # of the pairs, with similar ones side by side
    untrained: Sequence[Summary] = ()  # of a model of the same shape with random weights

    @property
    def pairs(self) -> list[Pair]:
        return list(self.measurements)

    @property
    def groups(self) -> list[list[str]]:
        """The languages of each cluster."""
        if self.clusters is None:
            return []
        groups: dict[int, list[str]] = {}
        for language, label in zip(self.languages, self.clusters.labels.tolist(), strict=True):
            groups.setdefault(label, []).append(language)
        return list(groups.values())

    @property
    def recommended_groups(self) -> list[list[str]] | None:
        """The languages of each cluster, if the clusters are clear."""
        if self.clusters is None or self.clusters.doubts:
            return None
        return self.groups

    def summary(self, scope: str, component: str) -> Summary | None:
        """Return the mean agreement within one scope and component."""
        return _summary_among(self.summaries, scope, component)

    def untrained_summary(self, scope: str, component: str) -> Summary | None:
        """Return an untrained model's mean agreement within one scope and component, if it was measured."""
        return _summary_among(self.untrained, scope, component)


@dataclass(frozen=True)
class _HeadScores:
    """One component's scores."""

    measured: np.ndarray  # [pairs, heads]
    resampled: np.ndarray  # [resamples, pairs, heads]


def check_criteria(pairs: Sequence[Pair], criteria: Criteria) -> None:
    """Refuse criteria that these pairs cannot meet."""
    directions = Directions.of(pairs)
    if criteria.k and not 2 <= criteria.k < len(directions.out_of):
        raise UserError(
            f"--k {criteria.k} needs at least 2 clusters and more languages than clusters; "
            f"the pairs have {len(directions.out_of)} targets out of {directions.pivot}."
        )


def find(measurements: Mapping[Pair, Measurement], criteria: Criteria) -> Findings:
    """Work out the agreement, the clusters and the related languages from the measurements."""
    pairs = list(measurements)
    check_criteria(pairs, criteria)
    directions = Directions.of(pairs)
    scores = _head_scores(measurements, criteria.seed)
    agreement, summaries = _agreements(scores, directions, criteria.top)

    # As in the paper, languages are chosen by the decoder's scores.
    decoder = scores["decoder"]
    correlations = agreement["decoder"].spearman
    clusters = None
    language_map = None
    if len(directions.out_of) >= FEWEST_LANGUAGES:
        target_scores = decoder.measured[directions.out_of]
        clusters = find_clusters(target_scores, decoder.resampled[:, directions.out_of], criteria.k, criteria.seed)
        language_map = map_languages(target_scores, clusters.labels, criteria.seed)

    return Findings(
        measurements=measurements,
        criteria=criteria,
        directions=directions,
        agreement=agreement,
        summaries=summaries,
        related=_related(pairs, directions, correlations, criteria.related),
        closest=_closest(pairs, directions, correlations, criteria.closest),
        languages=[pairs[index].tgt for index in directions.out_of],
        clusters=clusters,
        language_map=language_map,
        order=_order(pairs, directions, decoder.measured, clusters),
    )


def mean_agreements(measurements: Mapping[Pair, Measurement], criteria: Criteria) -> list[Summary]:
    """Return the summaries alone, without the search for clusters."""
    scores = _head_scores(measurements, criteria.seed)
    _, summaries = _agreements(scores, Directions.of(list(measurements)), criteria.top)
    return summaries


def _head_scores(measurements: Mapping[Pair, Measurement], seed: int) -> dict[str, _HeadScores]:
    rng = np.random.RandomState(seed)
    measured = [measurement.scores() for measurement in measurements.values()]
    resampled = [measurement.resampled(RESAMPLES, rng) for measurement in measurements.values()]
    by_component = {}
    for component in COMPONENTS:
        by_component[component] = _HeadScores(
            measured=np.stack([flattened(scores, component) for scores in measured]),
            resampled=np.stack([flattened(scores, component) for scores in resampled], axis=1),
        )
    return by_component


def _agreements(
    scores: dict[str, _HeadScores], directions: Directions, top: int
) -> tuple[dict[str, Agreement], list[Summary]]:
    agreements = {}
    summaries = []
    for component, heads in scores.items():
        correlations = spearman(heads.measured)
        resampled = spearman(heads.resampled)
        low, high = interval(correlations, resampled)
        agreements[component] = Agreement(correlations, low, high, top_f1(heads.measured, top))
        for scope, comparisons in directions.scopes().items():
            summaries.append(_summary(scope, component, comparisons, agreements[component], resampled))
    return agreements, summaries


def _summary(
    scope: str, component: str, comparisons: list[Comparison], agreement: Agreement, resampled: np.ndarray
) -> Summary:
    rows, columns = zip(*comparisons, strict=True)
    correlations = agreement.spearman[rows, columns]
    f1 = agreement.f1[rows, columns]
    low, high = interval(correlations.mean(), resampled[:, rows, columns].mean(1))
    return Summary(
        scope=scope,
        component=component,
        comparisons=len(comparisons),
        spearman=float(correlations.mean()),
        spearman_std=float(correlations.std()),
        low=float(low),
        high=float(high),
        f1=float(f1.mean()),
        f1_std=float(f1.std()),
    )


def _summary_among(summaries: Sequence[Summary], scope: str, component: str) -> Summary | None:
    for summary in summaries:
        if summary.scope == scope and summary.component == component:
            return summary
    return None


def _related(pairs: list[Pair], directions: Directions, correlations: np.ndarray, threshold: float) -> Selection | None:
    """Select the targets whose pairs agree with the pairs into the pivot."""
    if not directions.into or not directions.out_of:
        return None
    means = {pairs[index].tgt: correlations[index, directions.into].mean() for index in directions.out_of}
    return _select(means, threshold)


def _closest(
    pairs: list[Pair], directions: Directions, correlations: np.ndarray, threshold: float
) -> dict[Pair, Selection]:
    """Select for each pair the others of its direction that agree with it."""
    closest = {}
    for direction in (directions.into, directions.out_of, directions.others):
        for index in direction:
            others = {str(pairs[other]): correlations[index, other] for other in direction if other != index}
            if others:
                closest[pairs[index]] = _select(others, threshold)
    return closest


def _select(correlations: dict[str, float], threshold: float) -> Selection:
    ranked = sorted(correlations, key=lambda name: -correlations[name])
    above = [name for name in ranked if correlations[name] > threshold]
    selected = above or ranked[:2]
    return Selection({name: float(correlations[name]) for name in selected}, above_threshold=bool(above))


def _order(pairs: list[Pair], directions: Directions, scores: np.ndarray, clusters: Clusters | None) -> list[int]:
    """Order the pairs by direction, then by cluster, then by similarity. Both directions order languages alike."""
    out_of = _by_similarity(directions.out_of, scores)
    if clusters is not None:
        label_of = dict(zip(directions.out_of, clusters.labels, strict=True))
        out_of.sort(key=lambda index: label_of[index])
    position_of = {pairs[index].tgt: position for position, index in enumerate(out_of)}
    into = _by_similarity(directions.into, scores)
    into.sort(key=lambda index: position_of.get(pairs[index].src, len(position_of)))
    return into + out_of + _by_similarity(directions.others, scores)


def _by_similarity(indices: list[int], scores: np.ndarray) -> list[int]:
    if len(indices) < 2:
        return list(indices)
    tree = linkage(scores[indices], "average", optimal_ordering=True)
    return [indices[leaf] for leaf in leaves_list(tree)]
