"""The training batches as the model gets them, and one process's share of them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.copy_examples import CopyExamples
from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.data.batching.flat import Spans, collate_spans, spans_of_marks
from hf_mlmt.data.batching.subword_sampling import Sampling, SubwordSampler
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

    def batches(self, first: int, stride: int) -> Iterator[Batch]:
        """Yield every `stride`-th batch, from the one with the number `first`."""
        own_marks = [bitext.marks for bitext in self.plan.bitexts]
        language_ids = np.array([marks.language_id for marks in own_marks])
        # No real source begins with this token, so the other direction needs no tag of its own.
        marks = spans_of_marks([*own_marks, Marks([self.config.decoder_start_token_id])])
        rng = np.random.RandomState(0)  # It is seeded for each batch, which is faster than making a new one.
        for number, progress, batch in self._drawn(first, stride):
            sides = self.copying.sides(batch, number) if self.copying else self.plan.sides(batch)
            sentences = Spans.joined(sides, (-1, 2))
            kinds = batch[:, 0]  # each row's index among the marks
            if self.sampler or self.reversed_share:
                # This is the stream of Python's `Random(number << 32 | seed)`, which neither library will change.
                rng.seed([self.plan.seed, number] if number else [self.plan.seed])
                varied, is_reversed = self._varied(sentences, progress, rng)
                varied_kinds = np.where(is_reversed, len(own_marks), kinds)
                lengths = varied.lengths + marks.lengths[varied_kinds].sum(axis=2)
                fits = lengths.max(axis=1) <= self.config.max_position_embeddings
                sentences = varied if fits.all() else sentences.with_rows_of(varied, fits)
                kinds = np.where(fits, varied_kinds, kinds)
            yield collate_spans(sentences, marks.of_rows(kinds), language_ids[batch[:, 0]], self.config.pad_token_id)

    def plans(self) -> list[BatchPlan]:
        """List the plan, and that of the last phase if it differs."""
        if self.last_focus_share > self.plan.focus_share:
            return [self.plan, replace(self.plan, focus_share=self.last_focus_share)]
        return [self.plan]

    def sources(self, batch: np.ndarray) -> list[memoryview]:
        """Return the sources that a text encoder gets for these sentence pairs, in whichever batch they come."""
        return (self.copying.sides(batch, 0) if self.copying else self.plan.sides(batch))[::2]

    def _drawn(self, first: int, stride: int) -> Iterator[tuple[int, float, np.ndarray]]:
        """Yield each batch of its phase's plan, after its number and the share of the run that comes before it."""
        for number, by_plan in islice(enumerate(zip(*self.plans(), strict=True)), first, None, stride):
            progress = self.progress(number)
            yield number, progress, by_plan[-1 if progress >= LAST_PHASE_START else 0]

    def _varied(self, sentences: Spans, progress: float, rng: np.random.RandomState) -> tuple[Spans, np.ndarray]:
        """Return the `[rows, sides]` sentences after reversing and subword sampling, and which rows are reversed."""
        may_reverse = progress < FIRST_PHASE_END
        is_reversed = np.zeros(len(sentences.starts), bool)
        if self.sampler is None:
            if may_reverse:
                is_reversed = rng.random_sample(len(is_reversed)) < self.reversed_share
            return sentences.swapped(is_reversed), is_reversed
        sampling = Sampling(self.sampler, sentences, rng)
        source_starts, target_starts = sentences.starts.T.tolist()
        # A target directly follows its source, so one call can sample both.
        stops = (sentences.starts + sentences.lengths)[:, 1 if progress < LAST_PHASE_START else 0].tolist()
        if not may_reverse or not self.reversed_share:
            # In the first phase each row takes a number for reversing, whatever the share.
            sampling.split(zip(source_starts, stops, strict=True), skipped=int(may_reverse))
            return sampling.result(), is_reversed
        for row, (source_start, target_start, stop) in enumerate(zip(source_starts, target_starts, stops, strict=True)):
            if sampling.draw() < self.reversed_share:
                is_reversed[row] = True
                sampling.split([(target_start, stop), (source_start, target_start)])
            else:
                sampling.split([(source_start, stop)])
        return sampling.result().swapped(is_reversed), is_reversed


class _ProcessBatches(IterableDataset[Batch]):
    def __init__(self, feed: Feed, first: int, stride: int) -> None:
        self.feed = feed
        self.first = first
        self.stride = stride

    def __iter__(self) -> Iterator[Batch]:
        return self.feed.batches(self.first, self.stride)


def batch_stream(feed: Feed, rank: int, ranks: int, done: int = 0) -> DataLoader[Batch]:
    """Return every `ranks`-th batch, after the `done` that this process has had."""
    batches = _ProcessBatches(feed, first=rank + done * ranks, stride=ranks)
    # With a generator of its own, starting the loader leaves the random state of dropout alone.
    return DataLoader(batches, batch_size=None, generator=torch.Generator())
