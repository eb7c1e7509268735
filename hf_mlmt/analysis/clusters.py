"""k-means++ clusters of languages, and whether the scores support them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score, silhouette_score
from threadpoolctl import threadpool_limits

FEWEST_LANGUAGES, MOST_CLUSTERS = 3, 10
FEWEST_FOR_TSNE = 6  # with fewer, it can put the wrong languages side by side
STARTS, QUICK_STARTS, SHUFFLES = 20, 3, 99
# Clusters are recommended if they pass all three.
LEAST_SILHOUETTE = 0.25  # at or below it, Kaufman and Rousseeuw see no substantial structure
MOST_P = 0.02
LEAST_STABILITY = 0.7


@dataclass(frozen=True)
class Clusters:
    labels: np.ndarray  # numbered in order of first appearance
    silhouette: float
    silhouettes: dict[int, float]  # for each k that was tried
    p_value: float  # how often scores shuffled between the languages cluster as well
    stability: float  # the mean adjusted Rand index between these clusters and those of resampled sentences
    together: np.ndarray  # [languages, languages]: how often resampling puts two languages in one cluster

    @property
    def doubts(self) -> list[str]:
        checks = [
            (self.silhouette > LEAST_SILHOUETTE, f"they are barely apart (silhouette {self.silhouette:.2f})"),
            (self.p_value <= MOST_P, f"shuffled scores can form groups as good (p = {self.p_value:.2f})"),
            (self.stability >= LEAST_STABILITY, f"they change with the sample (stability {self.stability:.2f})"),
        ]
        return [doubt for passed, doubt in checks if not passed]


def find_clusters(scores: np.ndarray, resampled: np.ndarray, k: int | None, seed: int) -> Clusters:
    """Cluster `[languages, heads]` scores, and test them on a stack of resampled ones.

    By default the silhouette picks `k`.
    """
    ks = [k] if k else list(range(2, min(MOST_CLUSTERS, len(scores) - 1) + 1))
    rng = np.random.RandomState(seed)

    def best_silhouette(points: np.ndarray) -> float:
        return max(_silhouette(points, _k_means(points, count, QUICK_STARTS, seed)) for count in ks)

    with _small_problem():
        tried = {count: _k_means(scores, count, STARTS, seed) for count in ks}
        silhouettes = {count: _silhouette(scores, labels) for count, labels in tried.items()}
        chosen = max(silhouettes, key=silhouettes.__getitem__)
        again = np.stack([_k_means(points, chosen, QUICK_STARTS, seed) for points in resampled])
        # Shuffling each head's scores on its own keeps their spread, and removes what makes languages alike.
        observed = best_silhouette(scores)
        shuffled = (np.take_along_axis(scores, rng.rand(*scores.shape).argsort(0), 0) for _ in range(SHUFFLES))
        as_good = sum(best_silhouette(points) >= observed - 1e-12 for points in shuffled)
    order = list(dict.fromkeys(tried[chosen].tolist()))
    return Clusters(
        labels=np.array([order.index(label) for label in tried[chosen]]),
        silhouette=silhouettes[chosen],
        silhouettes=silhouettes,
        p_value=(1 + as_good) / (1 + SHUFFLES),
        stability=float(np.mean([adjusted_rand_score(tried[chosen], labels) for labels in again])),
        together=(again[:, :, None] == again[:, None, :]).mean(0),
    )


def language_map(scores: np.ndarray, seed: int) -> np.ndarray:
    """Return each language's place in two dimensions: by t-SNE, or for a few by their principal components."""
    if not np.ptp(scores, axis=0).any():
        return np.zeros((len(scores), 2))
    if len(scores) < FEWEST_FOR_TSNE:
        return PCA(2).fit_transform(scores)
    perplexity = min(30.0, (len(scores) - 1) / 3)
    with _small_problem():
        return TSNE(perplexity=perplexity, method="exact", random_state=seed).fit_transform(scores)


@contextmanager
def _small_problem() -> Iterator[None]:
    with threadpool_limits(1), warnings.catch_warnings():  # threads only slow down a few dozen points
        warnings.simplefilter("ignore", ConvergenceWarning)  # languages with equal scores
        yield


def _k_means(points: np.ndarray, k: int, starts: int, seed: int) -> np.ndarray:
    return KMeans(k, init="k-means++", n_init=starts, random_state=seed).fit_predict(points)


def _silhouette(points: np.ndarray, labels: np.ndarray) -> float:
    return float(silhouette_score(points, labels)) if 1 < len(set(labels)) < len(points) else 0.0
