"""One process's share of the training batches."""

from collections.abc import Iterator
from itertools import islice

import torch
from torch.utils.data import DataLoader, IterableDataset

from hf_mlmt.data.batches import BatchPlan
from hf_mlmt.data.encoded import Batch, collate


class _Share(IterableDataset[Batch]):
    def __init__(self, plan: BatchPlan, pad_id: int, first: int, stride: int) -> None:
        self.plan, self.pad_id, self.first, self.stride = plan, pad_id, first, stride

    def __iter__(self) -> Iterator[Batch]:
        for batch in islice(self.plan, self.first, None, self.stride):
            yield collate(self.plan.examples(batch), self.pad_id)


def batch_stream(plan: BatchPlan, pad_id: int, rank: int, ranks: int, done: int = 0) -> DataLoader[Batch]:
    """Return every `ranks`-th batch, after the `done` that this process has had."""
    # With a generator of its own, starting the loader leaves the random state of dropout alone.
    return DataLoader(_Share(plan, pad_id, rank + done * ranks, ranks), batch_size=None, generator=torch.Generator())
