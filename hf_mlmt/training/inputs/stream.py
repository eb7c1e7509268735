"""The training batches as the model gets them, and one process's share of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from random import Random

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.copy_examples import CopyExamples
from hf_mlmt.data.batching.encoded import Batch, Example, collate
from hf_mlmt.data.batching.subword_sampling import SubwordSampler
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.languages import Marks
from hf_mlmt.settings.defaults.regularization import FIRST_PHASE_END, LAST_PHASE_START
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.training.arguments import MlmtTrainingArguments


@dataclass(frozen=True)
class Feed:
    """What becomes of a plan's batches. That depends only on the seed, a batch's number and its phase of the run.

    Pairs are reversed only in the first phase. In the last phase the focus pairs get their last share, and targets
    are split as the tokenizer splits them, so that the model writes each word in one way.
    """

    plan: BatchPlan
    config: MlmtConfig
    copying: CopyExamples | None = None
    sampler: SubwordSampler | None = None
    reversed_share: float = 0.0
    last_focus_share: float = 0.0
    progress: Callable[[int], float] = lambda number: 0.0  # the share of the run that comes before a batch

    @staticmethod
    def of(
        plan: BatchPlan,
        checkpoint: Checkpoint,
        args: MlmtTrainingArguments,
        share_done: Callable[[int], float] | None = None,
    ) -> "Feed":
        """Return the feed that the arguments ask for.

        Args:
            share_done: Gives the share of the run that so many steps are. Without it, the first phase never ends.
        """
        config = checkpoint.config
        tokenizer = checkpoint.tokenizer

        def progress(number: int) -> float:
            return share_done(number // args.batches_per_step) if share_done else 0.0

        return Feed(
            plan,
            config,
            CopyExamples(plan, tokenizer, args.copy_share, config.max_position_embeddings) if args.copy_share else None,
            SubwordSampler(tokenizer, args.subword_dropout) if args.subword_dropout else None,
            args.reversed_share or 0.0,
            args.last_focus_share or 0.0,
            progress,
        )

    def sentences_in(self, batches: int) -> Counter[Pair]:
        """Return how many sentences of each pair are drawn for the first so many batches."""
        counts = np.zeros(len(self.plan.bitexts), dtype=int)
        for _, _, batch in islice(self._drawn(0, 1), batches):
            counts += np.bincount(batch[:, 0], minlength=len(counts))
        drawn: Counter[Pair] = Counter()
        for bitext, count in zip(self.plan.bitexts, counts.tolist(), strict=True):
            drawn[bitext.pair] += count
        return drawn

    def batches(self, first: int, stride: int) -> Iterator[list[Example]]:
        """Yield every `stride`-th batch, from the one with the number `first`."""
        for number, progress, batch in self._drawn(first, stride):
            examples = self.copying.examples(batch, number) if self.copying else self.plan.examples(batch)
            yield self._varied(examples, batch, number, progress) if self.sampler or self.reversed_share else examples

    def _drawn(self, first: int, stride: int) -> Iterator[tuple[int, float, np.ndarray]]:
        """Yield each batch of its phase's plan, after its number and the share of the run that comes before it."""
        plans = [self.plan]
        if self.last_focus_share > self.plan.focus_share:
            plans.append(replace(self.plan, focus_share=self.last_focus_share))
        for number, by_plan in islice(enumerate(zip(*plans, strict=True)), first, None, stride):
            progress = self.progress(number)
            yield number, progress, by_plan[-1 if progress >= LAST_PHASE_START else 0]

    def _varied(self, examples: list[Example], batch: np.ndarray, number: int, progress: float) -> list[Example]:
        rng = Random(number << 32 | self.plan.seed)
        varied = []
        for example, index in zip(examples, batch[:, 0].tolist(), strict=True):
            marks = self.plan.bitexts[index].marks
            source = _between(example.source, marks.before_source, marks.after_source)
            target = _between(example.target, marks.before_target, marks.after_target)
            if progress < FIRST_PHASE_END and rng.random() < self.reversed_share:
                # No real source begins with this token, so the other direction needs no tag of its own.
                marks = Marks([self.config.decoder_start_token_id])
                source, target = target, source
            if self.sampler:
                source = self.sampler.sample(source, rng)
                target = self.sampler.sample(target, rng) if progress < LAST_PHASE_START else target
            changed = Example(marks.source(source), marks.target(target), example.language_id)
            varied.append(changed if changed.length <= self.config.max_position_embeddings else example)
        return varied


def _between(ids: Sequence[int], before: Sequence[int], after: Sequence[int]) -> Sequence[int]:
    return ids[len(before) : len(ids) - len(after)]


class _ProcessBatches(IterableDataset[Batch]):
    def __init__(self, feed: Feed, first: int, stride: int) -> None:
        self.feed = feed
        self.first = first
        self.stride = stride

    def __iter__(self) -> Iterator[Batch]:
        pad_id = self.feed.config.pad_token_id
        return (collate(examples, pad_id) for examples in self.feed.batches(self.first, self.stride))


def batch_stream(feed: Feed, rank: int, ranks: int, done: int = 0) -> DataLoader[Batch]:
    """Return every `ranks`-th batch, after the `done` that this process has had."""
    batches = _ProcessBatches(feed, first=rank + done * ranks, stride=ranks)
    # With a generator of its own, starting the loader leaves the random state of dropout alone.
    return DataLoader(batches, batch_size=None, generator=torch.Generator())
