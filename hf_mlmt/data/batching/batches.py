"""Batches of a fixed number of tokens. Batch n depends only on the seed and n, so ranks and resumed runs agree on it.

Sentence pairs are drawn in windows of up to 100 batches. A window is sorted by length, so that little padding is
needed, and cut into batches, which are then shuffled.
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

MAX_BATCHES_PER_WINDOW = 100
MIN_BATCHES_PER_WINDOW = 4
MAX_COUNTED_BATCHES = 30_000

# A window describes each sentence pair in these four columns.
_BITEXT = 0
_POSITION = 1
_SOURCE_LENGTH = 2
_TARGET_LENGTH = 3
# Each use of randomness has a stream of its own, whose number follows the seed.
_PASS_STREAM = 0
_WINDOW_STREAM = 1
STAND_IN_STREAM = 2


class _Stratum(NamedTuple):
    """Bitexts that are sampled together. A batch takes equally many sentence pairs from each stratum."""

    members: list[int]  # These are indices into `BatchPlan.bitexts`.
    shares: np.ndarray  # Each member has this share of the stratum's sentence pairs.


def cut(costs: np.ndarray, budget: int) -> list[slice]:
    """Cut items into consecutive runs of about equal cost within the budget. An item above it stands alone."""
    running_costs = np.cumsum(costs, dtype=np.int64)
    runs = []
    start = 0
    while start < len(costs):
        spent = running_costs[start - 1] if start > 0 else 0
        remaining_cost = running_costs[-1] - spent
        remaining_runs = max(1, math.ceil(remaining_cost / budget))
        # Aiming at an even share of what remains avoids a very small last run.
        stop_at_even_share = np.searchsorted(running_costs, spent + remaining_cost / remaining_runs) + 1
        stop_at_budget = np.searchsorted(running_costs, spent + budget, side="right")
        stop = max(int(min(stop_at_even_share, stop_at_budget)), start + 1)
        runs.append(slice(start, stop))
        start = stop
    return runs


def by_length(examples: Sequence[Example], budget: int) -> list[np.ndarray]:
    """Return the positions of all examples, once each, in batches of similar length and at most `budget` tokens."""
    lengths = np.array([example.length for example in examples])
    order = np.argsort(lengths, kind="stable")
    return [order[run] for run in cut(lengths[order], budget)]


@dataclass(frozen=True)
class BatchPlan:
    """An endless series of batches. Each is a `[rows, 2]` array of a bitext's index and a position in that bitext.

    Attributes:
        bitexts: The training text.
        batch_tokens: The most target tokens in a batch, without padding.
        temperature: A language pair is drawn in proportion to its size to the power 1 / temperature.
        balanced: Whether each batch has equally many sentences of each target language.
        seed: The seed of every random choice.
        focus: The language pairs that are drawn more often, if they would have less than `focus_share`.
        focus_share: The least share of the sentences that the focus pairs have together.
    """

    bitexts: Sequence[EncodedBitext]
    batch_tokens: int
    temperature: float
    balanced: bool
    seed: int
    focus: Sequence[Pair] = ()
    focus_share: float = 0.0

    def __iter__(self) -> Iterator[np.ndarray]:
        for number, window in enumerate(self._windows()):
            rng = np.random.RandomState([self.seed, _WINDOW_STREAM, number])
            strata = [_sorted_by_length(rng.permutation(stratum)) for stratum in window]
            side_by_side = np.stack(strata, axis=1)  # [sentence pairs per stratum, strata, 4]
            target_tokens = side_by_side[:, :, _TARGET_LENGTH].sum(axis=1)
            runs = cut(target_tokens, self.batch_tokens)
            for index in rng.permutation(len(runs)):
                yield side_by_side[runs[index], :, _BITEXT : _POSITION + 1].reshape(-1, 2)

    @property
    def sentences(self) -> int:
        """The number of sentence pairs in all bitexts."""
        return sum(len(bitext) for bitext in self.bitexts)

    @property
    def tokens(self) -> int:
        """The number of target tokens in all bitexts."""
        return sum(int(bitext.target_lengths.sum(dtype=np.int64)) for bitext in self.bitexts)

    def batches_in(self, epochs: float) -> int:
        """Return how many batches hold `epochs` times as many sentence pairs as the corpus.

        The batches are counted one by one. Beyond `MAX_COUNTED_BATCHES`, their number is extrapolated.
        """
        wanted = epochs * self.sentences
        seen = 0
        for number, batch in enumerate(islice(self, MAX_COUNTED_BATCHES), 1):
            seen += len(batch)
            if seen >= wanted:
                return number
        return math.ceil(MAX_COUNTED_BATCHES * wanted / seen)

    def bitext_shares(self) -> np.ndarray:
        """Return each bitext's share of the sentences that are drawn."""
        strata = self._strata()
        bitext_shares = np.zeros(len(self.bitexts))
        for stratum in strata:
            bitext_shares[stratum.members] = stratum.shares / len(strata)
        return bitext_shares

    def share_of(self, pair: Pair) -> float:
        """Return a language pair's share of the sentences that are drawn."""
        return float(self.bitext_shares()[[bitext.pair == pair for bitext in self.bitexts]].sum())

    def examples(self, batch: np.ndarray) -> list[Example]:
        """Return the token ids of a batch's sentence pairs."""
        return [self.bitexts[index].example(position) for index, position in batch.tolist()]

    def sides(self, batch: np.ndarray) -> list[memoryview]:
        """Return the source and then the target of each of a batch's sentence pairs, without their marks."""
        sides: list[memoryview] = []
        for index, position in zip(*batch.T.tolist(), strict=True):
            sides += self.bitexts[index].sides(position)
        return sides

    def _strata(self) -> list[_Stratum]:
        """Return a stratum for each target language if the batches are balanced, and else one of all bitexts."""
        groups: dict[str | None, list[int]] = {}
        for index, bitext in enumerate(self.bitexts):
            groups.setdefault(bitext.pair.tgt if self.balanced else None, []).append(index)
        strata = []
        for members in groups.values():
            bitexts = [self.bitexts[index] for index in members]
            pairs = [bitext.pair for bitext in bitexts]
            weighted_sizes = [bitext.weight * len(bitext) for bitext in bitexts]
            shares_by_size = shares(pairs, weighted_sizes, self.temperature)
            is_focus = np.array([pair in self.focus for pair in pairs])
            strata.append(_Stratum(members, favouring(shares_by_size, is_focus, self.focus_share)))
        return strata

    def _windows(self) -> Iterator[list[np.ndarray]]:
        """Yield each window as a `[sentence pairs, 4]` array for each stratum, all of one length."""
        strata = self._strata()
        sizes = np.array([len(bitext) for bitext in self.bitexts])
        passes = [Passes(size, (self.seed, _PASS_STREAM, index)) for index, size in enumerate(sizes.tolist())]
        drawn = np.zeros_like(sizes)  # So many sentence pairs have been drawn from each bitext.
        for wanted in self._draws_per_stratum(strata, sizes):
            limits = [_draw_limits(stratum, wanted, sizes, drawn) for stratum in strata]
            possible = min(stratum_limits.sum() for stratum_limits in limits)
            window = []
            for stratum, stratum_limits in zip(strata, limits, strict=True):
                counts = apportion(possible, stratum_limits / stratum_limits.sum(), np.zeros_like(stratum_limits))
                drawn[stratum.members] += counts
                parts = []
                for index, draw_count in zip(stratum.members, counts, strict=True):
                    parts.append(self._window_rows(index, passes[index].take(draw_count)))
                window.append(np.concatenate(parts))
            yield window

    def _draws_per_stratum(self, strata: list[_Stratum], sizes: np.ndarray) -> Iterator[int]:
        """Yield how many sentence pairs each window should take from each stratum, so that an epoch ends with one."""
        total = self.sentences
        window_size = max(1, round(self._window_size(strata, sizes)))
        draws_per_epoch = len(strata) * math.ceil(total / window_size)
        for number in count():
            start = number * total // draws_per_epoch
            stop = (number + 1) * total // draws_per_epoch
            yield max(1, stop - start)

    def _window_size(self, strata: list[_Stratum], sizes: np.ndarray) -> float:
        """Return the sentence pairs in a window, over all strata. If possible, it takes no bitext more than once."""
        pairs_per_batch = self.batch_tokens * self.sentences / self.tokens
        draws_in_shortest_pass = min((sizes[stratum.members] / stratum.shares).min() for stratum in strata)
        smallest = pairs_per_batch * MIN_BATCHES_PER_WINDOW
        largest = pairs_per_batch * MAX_BATCHES_PER_WINDOW
        return min(largest, max(smallest, len(strata) * draws_in_shortest_pass))

    def _window_rows(self, index: int, positions: np.ndarray) -> np.ndarray:
        bitext = self.bitexts[index]
        rows = np.empty((len(positions), 4), dtype=np.int64)
        rows[:, _BITEXT] = index
        rows[:, _POSITION] = positions
        rows[:, _SOURCE_LENGTH] = bitext.source_lengths[positions]
        rows[:, _TARGET_LENGTH] = bitext.target_lengths[positions]
        return rows


def _draw_limits(stratum: _Stratum, wanted: int, sizes: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return the most sentence pairs that each member of a stratum may give to the next window.

    A window is shuffled, so it has to end where a pass over a bitext does. Otherwise a sentence could come twice before
    another has come once. Only a bitext that is too small to fill its share of one window is exempt.
    """
    member_sizes = sizes[stratum.members]
    member_drawn = drawn[stratum.members]
    due = apportion(wanted, stratum.shares, member_drawn)
    left_in_pass = member_sizes - member_drawn % member_sizes
    is_too_small = member_sizes + 1 < stratum.shares * wanted
    return np.minimum(due, np.where(is_too_small, wanted, left_in_pass))


def _sorted_by_length(rows: np.ndarray) -> np.ndarray:
    longer_sides = np.maximum(rows[:, _SOURCE_LENGTH], rows[:, _TARGET_LENGTH])
    return rows[np.argsort(longer_sides, kind="stable")]
