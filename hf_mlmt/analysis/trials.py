"""Choosing a mix of helpers by short real trainings, judged on the pair's dev loss.

A short run on all the text would always favour the pair alone, which has not yet been seen often enough to need help.
So a trial is a miniature of the real run: it reads as small a share of each text as its budget is of the real one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase, set_seed

from hf_mlmt.analysis.helpers import Mix
from hf_mlmt.checkpoints.building import new_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.checkpoints.transfer import freeze_part, from_parent
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split
from hf_mlmt.hardware import processes
from hf_mlmt.settings.model import DROPOUTS
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.training.batch_trainer import BatchTrainer
from hf_mlmt.training.defaults import NO_EXTRAS, Scale, planned_tokens
from hf_mlmt.training.prior import start_from_frequencies
from hf_mlmt.training.recipes import resolve, training_arguments

CANDIDATES = 4
SINGLE_SHARE, HIGHEST_SHARE = 0.5, 0.99  # of the pair; the first is for comparing single helpers
LATER_LENGTH = 2  # of the trials after the first round, as a multiple of those in it
# In dev loss. A model that has barely begun to read its source cannot show what a related source is worth, and its
# trials then end within a few hundredths of each other.
CLEAR_LEAD = 0.05
BATCH_TOKENS, FEWEST_SENTENCES, DEV_SENTENCES = 512, 50, 300


class Trial(NamedTuple):
    round: int
    mix: Mix
    loss: float
    seconds: float


def choose(candidates: Sequence[Pair], by_text: Mix, run: Callable[[int, Mix], Trial]) -> list[Trial]:
    """Return the trials of three rounds: which helpers are best, how many to take, and how much of them."""
    singles = [run(1, Mix((pair,), SINGLE_SHARE)) for pair in candidates] if len(candidates) > 1 else []
    order = tuple(one.mix.helpers[0] for one in sorted(singles, key=lambda one: one.loss)) or tuple(candidates)
    mixes = [Mix(order[:count]) for count in _counts(len(order))]
    if not any(_have_same_helpers(mix, by_text) for mix in mixes):
        nearest = min(mixes[1:], key=lambda mix: abs(len(mix.helpers) - len(by_text.helpers)))
        mixes[mixes.index(nearest)] = by_text
    counts = [run(2, mix) for mix in mixes]
    best = min((one for one in counts if one.mix.helpers), key=lambda one: one.loss).mix
    assert best.focus_share is not None
    odds = best.focus_share / (1 - best.focus_share)
    shares = [round(odds * factor / (1 + odds * factor), 2) for factor in (1 / 3, 3)]
    return [*singles, *counts, *(run(3, Mix(best.helpers, min(share, HIGHEST_SHARE))) for share in shares)]


def winner(trials: Sequence[Trial], by_text: Mix) -> Trial | None:
    """Return the best trial after the first round, unless it fails to clearly beat the mix that the text suggests."""
    later = [one for one in trials if one.round > 1]  # which are all equally long
    if not later:
        return None
    suggested = next(one for one in later if _have_same_helpers(one.mix, by_text))
    best = min(later, key=lambda one: one.loss)
    return best if best.loss <= suggested.loss - CLEAR_LEAD else None


def length_in_all(candidates: int) -> int:
    """Return the length of all trials together, as a multiple of one in the first round."""
    return candidates * (candidates > 1) + LATER_LENGTH * (len(_counts(candidates)) + 2)


def _have_same_helpers(first: Mix, second: Mix) -> bool:
    return set(first.helpers) == set(second.helpers)


def _counts(candidates: int) -> list[int]:
    return sorted({0, 1, min(2, candidates), candidates})


@dataclass(frozen=True)
class Miniature:
    """Small copies of a real run. All have one vocabulary and one shape, so that their losses can be compared."""

    request: Recipe  # of the real run
    corpus: Corpus  # the pair and the candidates
    focus: Pair
    folder: Path  # which the trainer wants, and writes nothing into

    def steps_within(self, minutes: float) -> int:
        """Time some steps, and return how many fit."""
        mix = Mix(tuple(pair for pair in self.corpus.pairs if pair != self.focus))
        trainer = self._trainer(self._resolved(mix), self.corpus["train"], {"minutes": minutes})
        trainer.resolve_budget()
        return trainer.args.max_steps

    def run(self, round_: int, mix: Mix, steps: int) -> Trial:
        """Train a mix for so many steps, or for as long as the real run if that is less."""
        started, recipe, (_, real_tokens) = perf_counter(), self._resolved(mix), self.real
        tokens_per_step = self._batch_tokens * self._scale(self.corpus["train"]).batches_per_step
        steps = max(1, min(steps, round(real_tokens / tokens_per_step)))
        train = _sampled(self._train(mix), steps * tokens_per_step / real_tokens)
        trainer = self._trainer(recipe, train, {"max_steps": steps})
        trainer.resolve_budget()
        trainer.train()
        share = min(round(trainer.batch_plan().share_of(self.focus), 2), HIGHEST_SHARE) if mix.helpers else None
        return Trial(round_, Mix(mix.helpers, share), trainer.evaluate()["eval_loss"], perf_counter() - started)

    @cached_property
    def real(self) -> tuple[Recipe, float]:
        """The real run with every candidate, and the tokens that it would train on."""
        scale = self._scale(self.corpus["train"])
        resolved = resolve(self.request, self._parent, scale, processes().device.type == "cpu")
        return resolved, planned_tokens(resolved, scale)

    @cached_property
    def _parent(self) -> Checkpoint | None:
        return open_transformer(name) if (name := self.request.training.init_from) else None

    @cached_property
    def _tokenizer(self) -> PreTrainedTokenizerBase:
        return self.corpus.train_tokenizer(self.real[0].model.vocab_size or 0, self.request.data.temperature)

    @property
    def _batch_tokens(self) -> int:
        return min(BATCH_TOKENS, self.real[0].training.batch_tokens or BATCH_TOKENS)

    def _scale(self, train: Split) -> Scale:
        return Scale.of(train, self.request.training, processes().device, processes().num_processes)

    def _train(self, mix: Mix) -> Split:
        return Split("train", tuple(b for b in self.corpus["train"].bitexts if b.pair in (self.focus, *mix.helpers)))

    def _resolved(self, mix: Mix) -> Recipe:
        """Return the settings that the real run would have with this mix, in the same shape and at the same length."""
        (real, tokens), scale = self.real, self._scale(self._train(mix))
        shape = {} if self._parent else real.model.model_dump(exclude_none=True, exclude=set(DROPOUTS))
        steps = max(1, round(tokens / (real.training.batch_tokens or 1) / scale.batches_per_step))
        budget = {"max_steps": steps, "epochs": None, "minutes": None, "batch_tokens": real.training.batch_tokens}
        # Varied batches would blur what a mix does in so few steps.
        request = mix.applied_to(self.request, self.focus).updated(model=shape, training=budget | NO_EXTRAS)
        return resolve(request, self._parent, scale, processes().device.type == "cpu")

    def _trainer(self, recipe: Recipe, train: Split, budget: dict[str, float]) -> BatchTrainer:
        quiet = {"eval_strategy": "no", "save_strategy": "no", "report_to": "none", "eval_sentences": DEV_SENTENCES}
        recipe = recipe.updated(training={"max_steps": None, "batch_tokens": self._batch_tokens} | quiet | budget)
        settings = recipe.training
        if settings.init_from:
            model, tokenizer = from_parent(open_transformer(settings.init_from), recipe, self.corpus)
            freeze_part(model, settings.freeze, settings.frozen_precision or "float32")
        else:
            tokenizer = self._tokenizer
            set_seed(settings.seed)
            model = new_model(recipe, self.corpus.targets, tokenizer).model
        dev, args = self.corpus["dev"].of(self.focus), training_arguments(recipe, self.folder)
        trainer = BatchTrainer(model, args, train_dataset=train, eval_dataset=dev, processing_class=tokenizer)
        if not settings.init_from:
            start_from_frequencies(model, trainer.batch_plan())
        return trainer


def _sampled(split: Split, share: float) -> Split:
    """Return a share of each text, spread evenly over it."""
    bitexts = []
    for bitext in split.bitexts:
        dropped, size = np.ones(len(bitext.rows), dtype=bool), len(bitext.rows)
        dropped[spread(size, min(size, max(FEWEST_SENTENCES, round(share * size))))] = False
        bitexts.append(bitext.without(dropped, None))
    return replace(split, bitexts=tuple(bitexts))
