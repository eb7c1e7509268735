"""One process's share of the training batches."""

from collections.abc import Iterator
from itertools import islice

import torch
from torch.utils.data import DataLoader, IterableDataset

from hf_mlmt.data.batches import BatchPlan
from hf_mlmt.data.copy_examples import CopyExamples
from hf_mlmt.data.encoded import Batch, collate


class _Share(IterableDataset[Batch]):
    def __init__(self, plan: BatchPlan, copying: CopyExamples | None, pad_id: int, first: int, stride: int) -> None:
        self.plan, self.copying, self.pad_id, self.first, self.stride = plan, copying, pad_id, first, stride

    def __iter__(self) -> Iterator[Batch]:
        for number, batch in islice(enumerate(self.plan), self.first, None, self.stride):
            examples = self.copying.examples(batch, number) if self.copying else self.plan.examples(batch)
            yield collate(examples, self.pad_id)


def batch_stream(
    plan: BatchPlan, pad_id: int, rank: int, ranks: int, done: int = 0, copying: CopyExamples | None = None
) -> DataLoader[Batch]:
    """Return every `ranks`-th batch, after the `done` that this process has had."""
    share = _Share(plan, copying, pad_id, rank + done * ranks, ranks)
    # With a generator of its own, starting the loader leaves the random state of dropout alone.
    return DataLoader(share, batch_size=None, generator=torch.Generator())
