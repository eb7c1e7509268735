"""How often each text is drawn, and in what order its sentences come."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hf_mlmt.settings.pairs import Pair


def shares(pairs: Sequence[Pair], sizes: Sequence[float], temperature: float) -> np.ndarray:
    """Return each text's share of the sentences drawn. A pair's share follows its size to the power 1 / temperature."""
    totals: dict[Pair, float] = defaultdict(float)
    for pair, size in zip(pairs, sizes, strict=True):
        totals[pair] += size
    largest = max(totals.values())
    weights = np.array(
        [(totals[p] / largest) ** (1 / temperature) * size / totals[p] for p, size in zip(pairs, sizes, strict=True)]
    )
    return weights / weights.sum()


def favouring(shares: np.ndarray, is_favoured: np.ndarray, least: float) -> np.ndarray:
    """Return the shares, with those of the favoured texts raised in proportion until they add up to `least`."""
    if not 0 < (own := shares[is_favoured].sum()) < least:
        return shares
    return shares * np.where(is_favoured, least / own, (1 - least) / (1 - own))


def apportion(total: int, shares: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return whole counts that add up to `total`, and bring what was `drawn` so far closest to the shares."""
    owed = np.maximum(shares * (drawn.sum() + total) - drawn, 0)
    edges = np.rint(np.cumsum(owed) * (total / owed.sum())).astype(np.int64)
    return np.diff(edges, prepend=0)


def spread(size: int, count: int) -> np.ndarray:
    """Return `count` positions, evenly from the first of `size` to the last."""
    return np.linspace(0, size - 1, count).round().astype(int)


class Passes:
    """An endless series of positions: each pass has every one once, in an order of its own."""

    def __init__(self, size: int, seed: Sequence[int]) -> None:
        self._size, self._seed, self._passes = size, seed, 0
        self._left = np.empty(0, dtype=np.uint32)

    def take(self, count: int) -> np.ndarray:
        """Return the next positions."""
        while len(self._left) < count:
            # RandomState, because numpy promises that its streams never change.
            order = np.random.RandomState([*self._seed, self._passes]).permutation(self._size).astype(np.uint32)
            self._left, self._passes = np.concatenate([self._left, order]), self._passes + 1
        taken, self._left = self._left[:count], self._left[count:]
        return taken
