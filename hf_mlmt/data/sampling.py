"""How often each bitext is drawn from, and in what order its sentences come."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hf_mlmt.settings.pairs import Pair


def shares(pairs: Sequence[Pair], sizes: Sequence[float], temperature: float) -> np.ndarray:
    """Return each bitext's share of the sentences that are drawn, given the pair and the size of each.

    A pair's share follows its size to the power 1 / temperature. Its bitexts divide that share by their sizes.
    """
    pair_sizes: dict[Pair, float] = defaultdict(float)
    for pair, size in zip(pairs, sizes, strict=True):
        pair_sizes[pair] += size
    largest = max(pair_sizes.values())  # Dividing by it keeps a low temperature from overflowing.
    weights = np.empty(len(pairs))
    for index, (pair, size) in enumerate(zip(pairs, sizes, strict=True)):
        pair_weight = (pair_sizes[pair] / largest) ** (1 / temperature)
        weights[index] = pair_weight * size / pair_sizes[pair]
    return weights / weights.sum()


def favouring(shares: np.ndarray, is_favoured: np.ndarray, least: float) -> np.ndarray:
    """Return the shares, with the favoured ones raised in proportion until they add up to at least `least`."""
    favoured_share = shares[is_favoured].sum()
    if not 0 < favoured_share < least:
        return shares
    factors = np.where(is_favoured, least / favoured_share, (1 - least) / (1 - favoured_share))
    return shares * factors


def apportion(total: int, shares: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return whole counts that add up to `total`, and bring what was `drawn` so far closest to the shares."""
    owed = np.maximum(shares * (drawn.sum() + total) - drawn, 0)
    # Rounding the running sums, and not each count, keeps the total exact.
    running_counts = np.rint(np.cumsum(owed) * (total / owed.sum())).astype(np.int64)
    return np.diff(running_counts, prepend=0)


def spread(size: int, count: int) -> np.ndarray:
    """Return `count` evenly spaced positions, from 0 to `size - 1`."""
    return np.linspace(0, size - 1, count).round().astype(int)


def thinned(rows: np.ndarray, limit: int) -> np.ndarray:
    """Return every n-th row, with n large enough to leave at most `limit`."""
    return rows[:: len(rows) // limit + 1]


class Passes:
    """An endless series of the positions in a bitext. Each pass has every position once, in an order of its own."""

    def __init__(self, size: int, seed: Sequence[int]) -> None:
        self._size = size
        self._seed = seed
        self._passes_begun = 0
        self._upcoming = np.empty(0, dtype=np.uint32)

    def take(self, count: int) -> np.ndarray:
        """Return the next `count` positions."""
        while len(self._upcoming) < count:
            # NumPy promises that the stream of a RandomState never changes, but not that of a Generator.
            rng = np.random.RandomState([*self._seed, self._passes_begun])
            order = rng.permutation(self._size).astype(np.uint32)
            self._upcoming = np.concatenate([self._upcoming, order])
            self._passes_begun += 1
        taken = self._upcoming[:count]
        self._upcoming = self._upcoming[count:]
        return taken
