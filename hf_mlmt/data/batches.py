"""Length-bucketed token batches. Batch n depends only on the seed and n, so ranks and resumed runs agree on it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from hf_mlmt.data.encoded import EncodedBitext, Example
from hf_mlmt.data.sampling import Passes, apportion, shares

WINDOW_BATCHES, FEWEST_BATCHES = 100, 4  # sorted by length together
MOST_COUNTED = 30_000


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
        for number, grid in enumerate(self._windows()):
            rng = np.random.RandomState([self.seed, 1, number])
            lanes = [rng.permutation(lane) for lane in grid]
            ordered = np.stack([lane[np.argsort(lane[:, 2:].max(1), kind="stable")] for lane in lanes], axis=1)
            runs = cut(ordered[:, :, 3].sum(1), self.batch_tokens)
            for index in rng.permutation(len(runs)):
                yield ordered[runs[index], :, :2].reshape(-1, 2)

    def _windows(self) -> Iterator[list[np.ndarray]]:
        """Each lane's next sentences. A window is shuffled, so it must not reach into a text's next pass."""
        lanes, sizes, total = self._lanes(), np.array([len(bitext) for bitext in self.bitexts]), self.sentences
        passes = [Passes(size, (self.seed, 0, index)) for index, size in enumerate(sizes.tolist())]
        a_batch = self.batch_tokens * total / self.tokens
        quickest_pass = len(lanes) * min((sizes[members] / parts).min() for members, parts in lanes)
        window = min(WINDOW_BATCHES * a_batch, max(FEWEST_BATCHES * a_batch, quickest_pass))
        an_epoch = len(lanes) * -(-total // max(1, round(window)))  # evenly, so that an epoch ends with a window
        drawn = np.zeros_like(sizes)
        for number in count():
            size, wanted = max(1, (number + 1) * total // an_epoch - number * total // an_epoch), []
            for members, parts in lanes:
                left, too_short = sizes[members] - drawn[members] % sizes[members], sizes[members] + 1 < parts * size
                wanted.append(np.minimum(apportion(size, parts, drawn[members]), np.where(too_short, size, left)))
            size, grid = min(counts.sum() for counts in wanted), []
            for (members, _), most in zip(lanes, wanted, strict=True):
                counts = apportion(size, most / most.sum(), np.zeros_like(most))
                drawn[members] += counts
                draws = [self._draw(index, passes[index].take(n)) for index, n in zip(members, counts, strict=True)]
                grid.append(np.concatenate(draws))
            yield grid

    @property
    def sentences(self) -> int:
        return sum(map(len, self.bitexts))

    @property
    def tokens(self) -> int:
        return sum(int(bitext.target_lengths.sum(dtype=np.int64)) for bitext in self.bitexts)

    def batches_in(self, epochs: float) -> int:
        """How many batches hold `epochs` times as many sentences as the corpus. Very many are estimated."""
        wanted, seen = epochs * self.sentences, 0
        for number, batch in enumerate(islice(self, MOST_COUNTED), 1):
            if (seen := seen + len(batch)) >= wanted:
                return number
        return math.ceil(MOST_COUNTED * wanted / seen)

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
