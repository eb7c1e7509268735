"""The few fixed shapes that a run's batches are packed into. Each is compiled once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.model.base import up_to_last

MOST_SHAPES = 4
LEAST_SAVING = 0.005  # the share of all tokens that one more shape must save
SHORT_SHARE = 0.9  # of the batches, which get shorter rows than the longest sentences need
ROUND_LENGTH = 64
ROUND_TOKENS = 32
# A later batch may need a little more than any that the shapes were chosen from.
SPARE_TOKENS = 1.005
SPARE_ROWS = 1.05


class Lengths(NamedTuple):
    """The number of tokens on either side of each sentence pair in a batch."""

    source: np.ndarray
    target: np.ndarray

    @staticmethod
    def of(batch: Batch) -> "Lengths":
        return Lengths(batch["attention_mask"].numpy().sum(1), up_to_last(batch["labels"]).numpy().sum(1))

    @property
    def longest(self) -> int:
        return int(max(self.source.max(), self.target.max()))

    def row_starts(self, length: int) -> np.ndarray:
        """Return the first pair of each row of this length. A row takes the next pairs while both sides fit."""
        stops = []
        for lengths in self:
            ends = lengths.cumsum()
            stops.append(np.searchsorted(ends, ends - lengths + length, side="right"))
        next_start = np.minimum(*stops).tolist()  # for a row that starts at each pair
        starts = [0]
        while next_start[starts[-1]] < len(next_start):
            starts.append(next_start[starts[-1]])
        return np.array(starts)


class BatchShape(NamedTuple):
    source_tokens: int  # the size of the encoder's matrix of tokens
    target_tokens: int
    rows: int  # of attention's grid, in which a pair's source and target have the same row
    length: int

    def holds(self, lengths: Lengths) -> bool:
        """Return whether a batch fits."""
        if lengths.source.sum() > self.source_tokens or lengths.target.sum() > self.target_tokens:
            return False
        return lengths.longest <= self.length and len(lengths.row_starts(self.length)) <= self.rows


def choose_shapes(sample: Sequence[Lengths]) -> list[BatchShape]:
    """Return shapes that hold these batches with little padding, in the order in which they should be tried."""
    longest = np.array([lengths.longest for lengths in sample])
    tokens = np.array([[lengths.source.sum(), lengths.target.sum()] for lengths in sample])  # [batches, 2]
    is_short = longest <= _rounded_up(np.quantile(longest, SHORT_SHARE), ROUND_LENGTH)
    # Each class of batches gets a shape. The class whose split saves the most padding is split, while that pays.
    classes = [np.flatnonzero(members) for members in (is_short, ~is_short) if members.any()]
    while len(classes) < MOST_SHAPES:
        splits = [_best_split(members, tokens) for members in classes]
        best = int(np.argmax([saving for saving, _ in splits]))
        saving, parts = splits[best]
        if saving < LEAST_SAVING * tokens.sum():
            break
        classes[best : best + 1] = parts
    shapes = {_shape_for([sample[index] for index in members.tolist()]) for members in classes}
    return sorted(shapes, key=lambda shape: (shape.length, shape.source_tokens + shape.target_tokens, shape))


def _best_split(members: np.ndarray, tokens: np.ndarray) -> tuple[int, list[np.ndarray]]:
    """Split a class by its source or its target tokens. Return the padding that this saves, and the two parts."""
    best_saving = 0
    best_parts = [members]
    for side in range(2):
        order = members[tokens[members, side].argsort(kind="stable")]
        # These are the tokens of a shape for the batches up to each one, and for those from each one on.
        up_to = np.maximum.accumulate(tokens[order]).sum(1)
        from_on = np.maximum.accumulate(tokens[order[::-1]]).sum(1)[::-1]
        for cut in range(1, len(order)):
            saving = len(order) * from_on[0] - cut * up_to[cut - 1] - (len(order) - cut) * from_on[cut]
            if saving > best_saving:
                best_saving = int(saving)
                best_parts = [order[:cut], order[cut:]]
    return best_saving, best_parts


def _shape_for(batches: Sequence[Lengths]) -> BatchShape:
    source_tokens = _rounded_up(SPARE_TOKENS * max(lengths.source.sum() for lengths in batches), ROUND_TOKENS)
    target_tokens = _rounded_up(SPARE_TOKENS * max(lengths.target.sum() for lengths in batches), ROUND_TOKENS)
    length = _rounded_up(max(lengths.longest for lengths in batches), ROUND_LENGTH)
    rows = SPARE_ROWS * max(len(lengths.row_starts(length)) for lengths in batches)
    # The filler in a matrix of tokens needs places in the grid too.
    rows = max(rows, source_tokens / length, target_tokens / length)
    return BatchShape(source_tokens, target_tokens, math.ceil(rows), length)


def _rounded_up(count: float, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple
