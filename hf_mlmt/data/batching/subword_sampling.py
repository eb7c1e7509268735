"""Splitting subwords at random, as BPE dropout does (Provilkov et al., 2020), so that rare ones are learned too."""

import re
from collections.abc import Iterable
from itertools import chain

import numpy as np
from transformers import PreTrainedTokenizerBase

from hf_mlmt.data.batching.flat import Spans, positions_in

DRAWS_PER_SPLIT = 3  # One number chooses the halves, and each half takes one.
_BYTE_OR_TAG = re.compile(r"<.+>|>>.+<<")


class SubwordSampler:
    """Splits each subword in two with the chance `rate`, and then each half in the same way."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, rate: float) -> None:
        special_tokens = set(tokenizer.all_special_tokens)
        vocabulary = {}
        for subword, token in tokenizer.get_vocab().items():
            if subword not in special_tokens and not _BYTE_OR_TAG.fullmatch(subword):
                vocabulary[subword] = token
        self.rate = rate
        ways: list[list[tuple[int, int]]] = [[] for _ in range(1 + max(tokenizer.get_vocab().values()))]
        for subword, token in vocabulary.items():
            ways[token] = _ways_to_split(subword, vocabulary)
        # These arrays stay in a CPU's cache, which so many lists and tuples would not.
        self.way_counts = np.array(list(map(len, ways)), np.int32)  # for each token
        self.first_ways = np.cumsum(self.way_counts, dtype=np.int32) - self.way_counts  # each token's row in `halves`
        self.halves = np.array(list(chain.from_iterable(ways)), np.int32).reshape(-1, 2)
        longest = max((len(subword) for subword, token in vocabulary.items() if ways[token]), default=1)
        self.most_draws_per_token = DRAWS_PER_SPLIT * longest


class Sampling:
    """The sampling of one batch's sentences.

    Each token takes the next number of one random stream, and is split if that is a hit: a number under the rate. A
    split takes a number to choose its halves, which then take theirs. The numbers are drawn ahead, so that Python
    only has to visit the hits.
    """

    def __init__(self, sampler: SubwordSampler, sentences: Spans, rng: np.random.RandomState) -> None:
        self._sampler = sampler
        self._sentences = sentences
        self._rng = rng
        # Python reads single values faster through these views than from the arrays.
        self._ids = sentences.ids.data
        self._can_split = (np.append(sampler.way_counts, 0).take(sentences.ids, mode="clip") > 0).tobytes()
        self._tables = (sampler.way_counts.data, sampler.first_ways.data, sampler.halves.ravel().data)
        self._numbers = np.empty(0).data
        self._next_hit = np.empty(0, np.int64).data  # for each number, the first hit from there on
        self._used = 0  # So many of the numbers have been taken.
        # Of each token that is split just once: its position, and the index of the number that chooses its halves.
        self._halved: list[int] = []
        # Of the others that are split: their positions, how many pieces each became, and all those pieces.
        self._positions: list[int] = []
        self._piece_counts: list[int] = []
        self._pieces: list[int] = []

    def draw(self) -> float:
        """Take the stream's next number for another use."""
        if self._used == len(self._numbers):
            self._draw_ahead(1)
        self._used += 1
        return self._numbers[self._used - 1]

    def split(self, runs: Iterable[tuple[int, int]], skipped: int = 0) -> None:
        """Sample runs of the sentences' ids, each from its start up to its stop.

        Args:
            skipped: So many numbers are left unused before each run.
        """
        can_split = self._can_split
        halved = self._halved
        next_hit = self._next_hit
        most_draws_per_token = self._sampler.most_draws_per_token
        used = self._used
        for start, stop in runs:
            used += skipped
            most_draws = most_draws_per_token * (stop - start) + 1
            if used + most_draws >= len(next_hit):
                self._draw_ahead(most_draws + skipped)
                next_hit = self._next_hit
            shift = used - start  # from a token's position to the index of its number
            hit = next_hit[used]
            while (position := hit - shift) < stop:
                if not can_split[position]:
                    hit = next_hit[hit + 1]
                elif (following := next_hit[hit + 2]) > hit + DRAWS_PER_SPLIT:  # As usual, neither half has a hit.
                    halved += (position, hit + 1)
                    shift += DRAWS_PER_SPLIT
                    hit = following
                else:
                    used = self._split_repeatedly(position, hit)
                    shift = used - position - 1
                    hit = next_hit[used]
            used = stop + shift
        self._used = used

    def result(self) -> Spans:
        """Return the sentences with the splits that were made. They spell the same text."""
        ids, starts, lengths = self._sentences
        halved, choosers = np.fromiter(self._halved, np.int64).reshape(-1, 2).T
        positions = np.array(self._positions, np.int64)
        counts = np.ones(len(ids), np.int64)
        counts[halved] = 2
        counts[positions] = self._piece_counts
        moved = np.zeros(len(ids) + 1, np.int64)  # each token's new position, and the end
        np.cumsum(counts, out=moved[1:])

        sampled = np.empty(moved[-1], ids.dtype)
        sampled[moved[:-1]] = ids
        choices = (np.asarray(self._numbers)[choosers] * self._sampler.way_counts[ids[halved]]).astype(np.int64)
        halves = self._sampler.halves.take(self._sampler.first_ways[ids[halved]] + choices, axis=0)
        sampled[moved[halved]] = halves[:, 0]
        sampled[moved[halved] + 1] = halves[:, 1]
        sampled[positions_in(moved[positions], counts[positions])] = self._pieces
        return Spans(sampled, moved[starts], moved[starts + lengths] - moved[starts])

    def _split_repeatedly(self, position: int, used: int) -> int:
        """Sample a token and its halves with the numbers after the `used` ones, and return how many are used then."""
        way_counts, first_ways, halves = self._tables
        numbers = self._numbers
        rate = self._sampler.rate
        pieces = []
        waiting = [self._ids[position]]
        while waiting:
            token = waiting.pop()
            if numbers[used] < rate and way_counts[token]:
                left = 2 * (first_ways[token] + int(numbers[used + 1] * way_counts[token]))
                waiting += (halves[left + 1], halves[left])
                used += 2
            else:
                pieces.append(token)
                used += 1
        self._positions.append(position)
        self._piece_counts.append(len(pieces))
        self._pieces += pieces
        return used

    def _draw_ahead(self, spare: int) -> None:
        """Draw about as many numbers as a batch needs, and so many more."""
        rate = self._sampler.rate
        usual = int(len(self._ids) * (1 + DRAWS_PER_SPLIT * rate)) + len(self._sentences.starts)
        most_of_a_row = self._sampler.most_draws_per_token * int(self._sentences.lengths.sum(axis=1).max())
        drawn = self._rng.random_sample(usual + max(spare, most_of_a_row))
        numbers = np.concatenate([self._numbers, drawn])
        hits = np.append(np.flatnonzero(numbers < rate), len(numbers))
        self._numbers = numbers.data
        self._next_hit = np.repeat(hits, np.diff(hits, prepend=-1)).data


def _ways_to_split(subword: str, vocabulary: dict[str, int]) -> list[tuple[int, int]]:
    """Return the ids of each two subwords that together spell this one."""
    splits = []
    for position in range(1, len(subword)):
        left = subword[:position]
        right = subword[position:]
        if left in vocabulary and right in vocabulary:
            splits.append((vocabulary[left], vocabulary[right]))
    return splits
