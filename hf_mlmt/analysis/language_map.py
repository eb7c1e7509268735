"""Placing languages on a map that agrees with their clusters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from hf_mlmt.analysis.clusters import single_threaded

# t-SNE gives every language neighbours. Among few languages, it so moves one that is unlike all others into a group.
FEWEST_FOR_TSNE = 20
TSNE_SPREADS = (1.0, 0.75, 0.5)
PCA_SPREADS = (1.0, 0.75, 0.5, 0.25, 0.1, 0.0)


@dataclass(frozen=True)
class LanguageMap:
    places: np.ndarray  # [languages, 2]
    is_tsne: bool  # Otherwise the places are the first two principal components.
    spread: float  # the share that is kept of each language's distance from the centre of its cluster


def map_languages(scores: np.ndarray, labels: np.ndarray, seed: int) -> LanguageMap:
    """Place `[languages, heads]` scores in two dimensions, each nearest to the centre of its own cluster.

    The scores have that property, since k-means found the clusters, but two dimensions can lose it. The languages are
    then moved towards their centres, no further than it takes.
    """
    if not np.ptp(scores, axis=0).any():
        return LanguageMap(np.zeros((len(scores), 2)), is_tsne=False, spread=1.0)
    for candidate in _candidates(scores, labels, seed):
        if _shows_clusters(candidate.places, labels):
            break
    return candidate


def _candidates(scores: np.ndarray, labels: np.ndarray, seed: int) -> Iterator[LanguageMap]:
    """Yield maps, the most faithful first. The last one puts each language on its centre."""
    offsets = scores - _centres(scores, labels)[labels]
    if len(scores) >= FEWEST_FOR_TSNE:
        tsne = TSNE(perplexity=min(30.0, (len(scores) - 1) / 3), method="exact", random_state=seed)
        for spread in TSNE_SPREADS:
            with single_threaded():
                places = tsne.fit_transform(scores - (1 - spread) * offsets)
            yield LanguageMap(places, is_tsne=True, spread=spread)
    for spread in PCA_SPREADS:
        places = PCA(2, svd_solver="full").fit_transform(scores - (1 - spread) * offsets)
        yield LanguageMap(places, is_tsne=False, spread=spread)


def _centres(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.stack([points[labels == label].mean(0) for label in range(labels.max() + 1)])


def _shows_clusters(places: np.ndarray, labels: np.ndarray) -> bool:
    nearest = cdist(places, _centres(places, labels)).argmin(1)
    return bool((nearest == labels).all())
