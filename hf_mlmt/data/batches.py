"""Length-bucketed token batches. Batch n depends only on the seed and n, so ranks and resumed runs agree on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from hf_mlmt.data.encoded import EncodedBitext, Example
from hf_mlmt.data.sampling import Passes, apportion, shares

WINDOW_BATCHES = 100  # sorted by length together


def cut(costs: np.ndarray, budget: int) -> list[slice]:
    """Consecutive runs of about equal cost within the budget. An item above the budget stands alone."""
    ends, runs, start = np.cumsum(costs, dtype=np.int64), [], 0
    while start < len(ends):
        spent = ends[start - 1] if start else 0
        left = ends[-1] - spent
        even = left / max(1, -(-left // budget))
        stop = min(np.searchsorted(ends, spent + even) + 1, np.searchsorted(ends, spent + budget, side="right"))
        runs.append(slice(start, start := max(int(stop), start + 1)))
    return runs


def by_length(examples: Sequence[Example], budget: int) -> list[np.ndarray]:
    """The positions of all examples, once each, in batches of similar length."""
    lengths = np.array([max(map(len, example)) for example in examples])
    order = np.argsort(lengths, kind="stable")
    return [order[run] for run in cut(lengths[order], budget)]


@dataclass(frozen=True)
class BatchPlan:
    """Iterates for ever over `[rows, 2]` arrays: which text, and which position in it.

    Sentences are drawn in lanes, and a batch takes equally many from each. There is one lane, or with
    `balanced` one for each target language.
    """

    bitexts: Sequence[EncodedBitext]
    batch_tokens: int
    temperature: float
    balanced: bool
    seed: int

    def __iter__(self) -> Iterator[np.ndarray]:
        lanes = self._lanes()
        passes = [Passes(len(bitext), (self.seed, 0, index)) for index, bitext in enumerate(self.bitexts)]
        drawn = np.zeros(len(self.bitexts), dtype=np.int64)
        mean_length = self.tokens / self.sentences
        window = min(self.sentences, round(WINDOW_BATCHES * self.batch_tokens / mean_length))
        for number in count():
            rng, filled = np.random.RandomState([self.seed, 1, number]), []
            for members, lane_shares in lanes:
                counts = apportion(max(1, window // len(lanes)), lane_shares, drawn[members])
                drawn[members] += counts
                draws = [self._draw(index, passes[index].take(n)) for index, n in zip(members, counts, strict=True)]
                lane = rng.permutation(np.concatenate(draws))
                filled.append(lane[np.argsort(lane[:, 2:].max(1), kind="stable")])
            grid = np.stack(filled, axis=1)  # [sentences, lanes, 4]
            runs = cut(grid[:, :, 3].sum(1), self.batch_tokens)
            for index in rng.permutation(len(runs)):
                yield grid[runs[index], :, :2].reshape(-1, 2)

    @property
    def sentences(self) -> int:
        return sum(map(len, self.bitexts))

    @property
    def tokens(self) -> int:
        return sum(int(bitext.target_lengths.sum(dtype=np.int64)) for bitext in self.bitexts)

    def batches_in(self, epochs: float) -> int:
        """How many batches hold `epochs` times as many sentences as the corpus."""
        left, batches = epochs * self.sentences, iter(self)
        for number in count():
            if left <= 0:
                return number
            left -= len(next(batches))
        raise AssertionError

    def examples(self, batch: np.ndarray) -> list[Example]:
        return [self.bitexts[index].example(position) for index, position in batch.tolist()]

    def _lanes(self) -> list[tuple[list[int], np.ndarray]]:
        lanes: dict[str, list[int]] = {}
        for index, bitext in enumerate(self.bitexts):
            lanes.setdefault(bitext.pair.tgt if self.balanced else "", []).append(index)
        pairs, sizes = [b.pair for b in self.bitexts], [b.weight * len(b) for b in self.bitexts]
        return [
            (lane, shares([pairs[i] for i in lane], [sizes[i] for i in lane], self.temperature))
            for lane in lanes.values()
        ]

    def _draw(self, index: int, positions: np.ndarray) -> np.ndarray:
        """`[sentences, 4]`: text, position, source length, target length."""
        bitext = self.bitexts[index]
        columns = np.full(len(positions), index), positions, bitext.source_lengths[positions]
        return np.stack([*columns, bitext.target_lengths[positions]], axis=1).astype(np.int64)
