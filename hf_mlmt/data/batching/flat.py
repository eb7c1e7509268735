"""A batch's sentences in one array of ids, so that the loader does no work in Python for each token."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hf_mlmt.data.batching.encoded import Batch, padded_batch
from hf_mlmt.model.languages import Marks


class Spans(NamedTuple):
    """Runs of token ids. `starts` and `lengths` have the same shape, and say where in `ids` each run is."""

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @staticmethod
    def joined(runs: Sequence[memoryview], shape: tuple[int, ...]) -> "Spans":
        """Return runs of 32-bit ids one after another, with their starts and lengths in the given shape."""
        lengths = np.fromiter(map(len, runs), np.int64, len(runs))
        starts = np.cumsum(lengths) - lengths
        return Spans(np.frombuffer(b"".join(runs), np.int32), starts.reshape(shape), lengths.reshape(shape))

    def with_rows_of(self, other: "Spans", is_replaced: np.ndarray) -> "Spans":
        """Return these `[rows, sides]` sentences, with the other's in the marked rows."""
        return Spans(
            np.concatenate([self.ids, other.ids]),
            np.where(is_replaced[:, None], other.starts + len(self.ids), self.starts),
            np.where(is_replaced[:, None], other.lengths, self.lengths),
        )

    def swapped(self, is_swapped: np.ndarray) -> "Spans":
        """Return these `[rows, sides]` sentences, with the source and the target exchanged in the marked rows."""
        return Spans(
            self.ids,
            np.where(is_swapped[:, None], self.starts[:, ::-1], self.starts),
            np.where(is_swapped[:, None], self.lengths[:, ::-1], self.lengths),
        )

    def of_rows(self, rows: np.ndarray) -> "Spans":
        """Return the runs at these indices of the first dimension."""
        return Spans(self.ids, self.starts.take(rows, axis=0), self.lengths.take(rows, axis=0))


def as_run(ids: Sequence[int]) -> memoryview:
    """Return ids as `Spans.joined` takes them."""
    return np.array(ids, np.int32).data


def spans_of_marks(marks: Sequence[Marks]) -> Spans:
    """Return `[marks, sides, 2]`: the ids before and after the source, and those before and after the target."""
    runs: list[memoryview] = []
    for pair in marks:
        runs += map(as_run, (pair.before_source, pair.after_source, pair.before_target, pair.after_target))
    return Spans.joined(runs, (-1, 2, 2))


def positions_in(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return every position of every run, one run after another."""
    shifts = starts - (np.cumsum(lengths) - lengths)
    positions = np.repeat(shifts, lengths)
    positions += np.arange(len(positions))
    return positions


def collate_spans(sentences: Spans, marks: Spans, language_ids: np.ndarray, pad_id: int) -> Batch:
    """Pad `[rows, sides]` sentences, each between its `[rows, sides, 2]` marks, as `collate` pads examples."""
    ids = np.concatenate([marks.ids, sentences.ids])
    starts = np.stack([marks.starts[..., 0], sentences.starts + len(marks.ids), marks.starts[..., 1]], axis=2)
    lengths = np.stack([marks.lengths[..., 0], sentences.lengths, marks.lengths[..., 1]], axis=2)
    sources, targets = (ids.take(positions_in(starts[:, side].ravel(), lengths[:, side].ravel())) for side in (0, 1))
    return padded_batch(sources, targets, lengths.sum(axis=2), language_ids, pad_id)
