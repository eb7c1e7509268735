"""k-means++ clusters of languages, and whether the scores support them."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, silhouette_score
from threadpoolctl import threadpool_limits

FEWEST_LANGUAGES = 3
MOST_CLUSTERS = 10
STARTS = 20  # of k-means, for the clusters themselves
QUICK_STARTS = 3  # for the many clusterings that test them
SHUFFLES = 99

# Clusters are recommended if they pass all three tests.
LEAST_SILHOUETTE = 0.25  # At or below it, Kaufman and Rousseeuw see no substantial structure.
HIGHEST_P_VALUE = 0.02
LEAST_STABILITY = 0.7


@dataclass(frozen=True)
class Clusters:
    labels: np.ndarray  # numbered in order of first appearance
    silhouette: float
    silhouettes: dict[int, float]  # for each k that was tried
    p_value: float  # how often scores that are shuffled between the languages cluster as well
    stability: float  # the mean adjusted Rand index between these clusters and those of resampled sentences
    together: np.ndarray  # [languages, languages]: how often resampling puts two languages in one cluster

    @property
    def doubts(self) -> list[str]:
        """The tests that the clusters fail, in words."""
        doubts = []
        if self.silhouette <= LEAST_SILHOUETTE:
            doubts.append(f"they are barely apart (silhouette {self.silhouette:.2f})")
        if self.p_value > HIGHEST_P_VALUE:
            doubts.append(f"shuffled scores can form clusters as good (p = {self.p_value:.2f})")
        if self.stability < LEAST_STABILITY:
            doubts.append(f"they change with the sample (stability {self.stability:.2f})")
        return doubts


def find_clusters(scores: np.ndarray, resampled: np.ndarray, k: int | None, seed: int) -> Clusters:
    """Cluster `[languages, heads]` scores, and test the clusters on `[resamples, languages, heads]` scores.

    Without `k`, the number of clusters is the one with the best silhouette.
    """
    counts = [k] if k else range(2, min(MOST_CLUSTERS, len(scores) - 1) + 1)
    with single_threaded():
        labels_by_count = {count: _k_means(scores, count, STARTS, seed) for count in counts}
        silhouettes = {count: _silhouette(scores, labels) for count, labels in labels_by_count.items()}
        best_count = max(silhouettes, key=lambda count: silhouettes[count])
        resampled_labels = np.stack([_k_means(points, best_count, QUICK_STARTS, seed) for points in resampled])
        p_value = _p_value(scores, counts, seed)

    labels = labels_by_count[best_count]
    by_appearance = list(dict.fromkeys(labels.tolist()))
    return Clusters(
        labels=np.array([by_appearance.index(label) for label in labels]),
        silhouette=silhouettes[best_count],
        silhouettes=silhouettes,
        p_value=p_value,
        stability=float(np.mean([adjusted_rand_score(labels, other) for other in resampled_labels])),
        together=(resampled_labels[:, :, None] == resampled_labels[:, None, :]).mean(0),
    )


@contextmanager
def single_threaded() -> Iterator[None]:
    """Run scikit-learn on one thread, since more only slow down a few dozen points."""
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Languages with equal scores cause it.
        yield


def _p_value(scores: np.ndarray, counts: Sequence[int], seed: int) -> float:
    """Return how often shuffled scores cluster as well as the real ones."""

    def best_silhouette(points: np.ndarray) -> float:
        return max(_silhouette(points, _k_means(points, count, QUICK_STARTS, seed)) for count in counts)

    rng = np.random.RandomState(seed)
    observed = best_silhouette(scores)
    as_good = 0
    for _ in range(SHUFFLES):
        # Shuffling each head's scores on its own keeps their spread, and removes what makes languages alike.
        shuffled = np.take_along_axis(scores, rng.rand(*scores.shape).argsort(0), 0)
        if best_silhouette(shuffled) >= observed - 1e-12:
            as_good += 1
    return (1 + as_good) / (1 + SHUFFLES)


def _k_means(points: np.ndarray, k: int, starts: int, seed: int) -> np.ndarray:
    return KMeans(k, init="k-means++", n_init=starts, random_state=seed).fit_predict(points)


def _silhouette(points: np.ndarray, labels: np.ndarray) -> float:
    if not 1 < len(set(labels)) < len(points):
        return 0.0
    return float(silhouette_score(points, labels))
