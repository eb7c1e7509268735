"""Length-bucketed token batches. Batch n depends only on the seed and n, so ranks and resumed runs agree on it.

Sentences are drawn in windows of about 100 batches. A window is sorted by length and cut into batches, which are then
shuffled.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from hf_mlmt.data.batching.encoded import EncodedBitext, Example
from hf_mlmt.data.sampling import Passes, apportion, favouring, shares
from hf_mlmt.settings.pairs import Pair

MOST_BATCHES_PER_WINDOW, FEWEST_BATCHES_PER_WINDOW = 100, 4
MOST_COUNTED_BATCHES = 30_000
# The columns that describe a window's sentences, after the first, which has the bitext's number.
_POSITION, _SOURCE_LENGTH, _TARGET_LENGTH = 1, 2, 3


class _Stratum(NamedTuple):
    """Bitexts that are sampled together. A batch takes equally many sentences from each stratum."""

    members: list[int]  # positions in `BatchPlan.bitexts`
    shares: np.ndarray  # each member's share of the stratum's sentences


def cut(costs: np.ndarray, budget: int) -> list[slice]:
    """Cut items into consecutive runs of about equal cost within the budget. An item above it stands alone."""
    ends, runs, start = np.cumsum(costs, dtype=np.int64), [], 0
    while start < len(ends):
        spent = ends[start - 1] if start else 0
        left = ends[-1] - spent
        even_cost = left / max(1, -(-left // budget))
        stop = min(np.searchsorted(ends, spent + even_cost) + 1, np.searchsorted(ends, spent + budget, side="right"))
        runs.append(slice(start, start := max(int(stop), start + 1)))
    return runs


def by_length(examples: Sequence[Example], budget: int) -> list[np.ndarray]:
    """Return the positions of all examples, once each, in batches of similar length."""
    lengths = np.array([example.length for example in examples])
    order = np.argsort(lengths, kind="stable")
    return [order[run] for run in cut(lengths[order], budget)]


@dataclass(frozen=True)
class BatchPlan:
    """An endless series of batches, each a `[rows, 2]` array of a bitext's number and a position in that bitext.

    All bitexts form one stratum, or with `balanced` those of each target language do.
    """

    bitexts: Sequence[EncodedBitext]
    batch_tokens: int
    temperature: float
    balanced: bool
    seed: int
    focus: Sequence[Pair] = ()
    focus_share: float = 0.0  # the least that those pairs have together

    def __iter__(self) -> Iterator[np.ndarray]:
        for number, window in enumerate(self._windows()):
            rng = np.random.RandomState([self.seed, 1, number])
            shuffled = [rng.permutation(stratum) for stratum in window]
            by_size = [one[np.argsort(one[:, _SOURCE_LENGTH:].max(1), kind="stable")] for one in shuffled]
            ordered = np.stack(by_size, axis=1)  # [sentences per stratum, strata, 4]
            batches = cut(ordered[:, :, _TARGET_LENGTH].sum(1), self.batch_tokens)
            for index in rng.permutation(len(batches)):
                yield ordered[batches[index], :, : _POSITION + 1].reshape(-1, 2)

    @property
    def sentences(self) -> int:
        return sum(map(len, self.bitexts))

    @property
    def tokens(self) -> int:
        """The number of target tokens."""
        return sum(int(bitext.target_lengths.sum(dtype=np.int64)) for bitext in self.bitexts)

    def batches_in(self, epochs: float) -> int:
        """Return how many batches hold `epochs` times as many sentences as the corpus. Very many are estimated."""
        wanted, seen = epochs * self.sentences, 0
        for number, batch in enumerate(islice(self, MOST_COUNTED_BATCHES), 1):
            if (seen := seen + len(batch)) >= wanted:
                return number
        return math.ceil(MOST_COUNTED_BATCHES * wanted / seen)

    def share_of(self, pair: Pair) -> float:
        """Return a pair's share of the sentences that are drawn."""
        strata = self._strata()
        drawn = (one for stratum in strata for one in zip(*stratum, strict=True))
        return float(sum(share for index, share in drawn if self.bitexts[index].pair == pair)) / len(strata)

    def examples(self, batch: np.ndarray) -> list[Example]:
        """Return the sentences of a batch."""
        return [self.bitexts[index].example(position) for index, position in batch.tolist()]

    def _windows(self) -> Iterator[list[np.ndarray]]:
        """Yield each window as one `[sentences, 4]` array per stratum.

        A window is shuffled, so it ends where a bitext's pass does. Otherwise a sentence could come twice before
        another has come once. Only a bitext too small to fill its share of one window is exempt.
        """
        strata, sizes, total = self._strata(), np.array([len(bitext) for bitext in self.bitexts]), self.sentences
        passes = [Passes(size, (self.seed, 0, index)) for index, size in enumerate(sizes.tolist())]
        windows_per_epoch = len(strata) * -(-total // max(1, round(self._window_size(strata, sizes))))
        drawn = np.zeros_like(sizes)
        for number in count():
            # Sizes are rounded so that an epoch ends with a window.
            size = max(1, (number + 1) * total // windows_per_epoch - number * total // windows_per_epoch)
            allowed = []
            for members, member_shares in strata:
                left_in_pass = sizes[members] - drawn[members] % sizes[members]
                is_too_small = sizes[members] + 1 < member_shares * size
                due = apportion(size, member_shares, drawn[members])
                allowed.append(np.minimum(due, np.where(is_too_small, size, left_in_pass)))
            size, window = min(counts.sum() for counts in allowed), []
            for stratum, most in zip(strata, allowed, strict=True):
                counts = apportion(size, most / most.sum(), np.zeros_like(most))
                drawn[stratum.members] += counts
                draws = zip(stratum.members, counts, strict=True)
                window.append(np.concatenate([self._described(index, passes[index].take(n)) for index, n in draws]))
            yield window

    def _window_size(self, strata: list[_Stratum], sizes: np.ndarray) -> float:
        """Return the sentences per window, over all strata: no more than it takes to go through a bitext once."""
        sentences_per_batch = self.batch_tokens * self.sentences / self.tokens
        shortest_pass = len(strata) * min((sizes[stratum.members] / stratum.shares).min() for stratum in strata)
        smallest, largest = (sentences_per_batch * n for n in (FEWEST_BATCHES_PER_WINDOW, MOST_BATCHES_PER_WINDOW))
        return min(largest, max(smallest, shortest_pass))

    def _strata(self) -> list[_Stratum]:
        members: dict[str, list[int]] = {}
        for index, bitext in enumerate(self.bitexts):
            members.setdefault(bitext.pair.tgt if self.balanced else "", []).append(index)
        pairs, sizes = [b.pair for b in self.bitexts], [b.weight * len(b) for b in self.bitexts]
        is_focus, strata = np.array([pair in self.focus for pair in pairs]), []
        for own in members.values():
            by_size = shares([pairs[i] for i in own], [sizes[i] for i in own], self.temperature)
            strata.append(_Stratum(own, favouring(by_size, is_focus[own], self.focus_share)))
        return strata

    def _described(self, index: int, positions: np.ndarray) -> np.ndarray:
        bitext = self.bitexts[index]
        columns = np.full(len(positions), index), positions, bitext.source_lengths[positions]
        return np.stack([*columns, bitext.target_lengths[positions]], axis=1).astype(np.int64)
