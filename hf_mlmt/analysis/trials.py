"""Choosing a mix of helpers by short real trainings, judged on the pair's dev loss.

A short run on all the text would always favour the pair alone, which has not yet been seen often enough to need help.
So a trial is a miniature of the real run: it reads as small a share of each text as its budget is of the real one.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase

from hf_mlmt.analysis.helpers import Mix
from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.checkpoints.text_encoder.freezing import freeze_layers
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split
from hf_mlmt.settings.defaults.estimates import planned_tokens
from hf_mlmt.settings.model import DROPOUTS
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.resolving import with_given
from hf_mlmt.training.defaults import NO_EXTRAS, facts_of, resolve
from hf_mlmt.training.planning import new_schedule
from hf_mlmt.training.recipes import batches_per_step
from hf_mlmt.training.start import new_tokenizer, starting_model, trainer_for
from hf_mlmt.training.trainer import MlmtTrainer

CANDIDATES = 4
SHARE_BESIDE_ONE_HELPER = 0.5  # the pair's share while single helpers are compared
HIGHEST_SHARE = 0.99
ODDS_FACTORS = (1 / 3, 3)  # by which the last round changes the pair's odds of being drawn
LATER_LENGTH = 2  # of the trials after the first round, as a multiple of those in it
# A lead in dev loss. A model that has barely begun to read its source cannot show what a related source is worth, and
# its trials then end within a few hundredths of each other.
CLEAR_LEAD = 0.05
BATCH_TOKENS = 512
FEWEST_SENTENCES_PER_TEXT = 50
DEV_SENTENCES = 300


class Trial(NamedTuple):
    round: int
    mix: Mix
    loss: float
    seconds: float


def choose(candidates: Sequence[Pair], by_text: Mix, run: Callable[[int, Mix], Trial]) -> list[Trial]:
    """Return the trials of three rounds: which helpers are best, how many to take, and how much of them."""
    first_round: list[Trial] = []
    ranked = tuple(candidates)
    if len(candidates) > 1:
        first_round = [run(1, Mix((pair,), SHARE_BESIDE_ONE_HELPER)) for pair in candidates]
        ranked = tuple(trial.mix.helpers[0] for trial in sorted(first_round, key=lambda trial: trial.loss))

    mixes = [Mix(ranked[:count]) for count in _helper_counts(len(ranked))]
    if not any(_have_same_helpers(mix, by_text) for mix in mixes):
        nearest = min(mixes[1:], key=lambda mix: abs(len(mix.helpers) - len(by_text.helpers)))
        mixes[mixes.index(nearest)] = by_text
    second_round = [run(2, mix) for mix in mixes]

    best = min((trial for trial in second_round if trial.mix.helpers), key=lambda trial: trial.loss).mix
    assert best.focus_share is not None
    odds = best.focus_share / (1 - best.focus_share)
    shares = [round(odds * factor / (1 + odds * factor), 2) for factor in ODDS_FACTORS]
    third_round = [run(3, Mix(best.helpers, min(share, HIGHEST_SHARE))) for share in shares]
    return first_round + second_round + third_round


def winner(trials: Sequence[Trial], by_text: Mix) -> Trial | None:
    """Return the best trial after the first round, unless it fails to clearly beat the mix that the text suggests."""
    equally_long = [trial for trial in trials if trial.round > 1]
    if not equally_long:
        return None
    suggested = next(trial for trial in equally_long if _have_same_helpers(trial.mix, by_text))
    best = min(equally_long, key=lambda trial: trial.loss)
    return best if best.loss <= suggested.loss - CLEAR_LEAD else None


def length_in_all(candidates: int) -> int:
    """Return the length of all trials together, as a multiple of one in the first round."""
    first_round = candidates if candidates > 1 else 0
    return first_round + LATER_LENGTH * (len(_helper_counts(candidates)) + len(ODDS_FACTORS))


def _have_same_helpers(first: Mix, second: Mix) -> bool:
    return set(first.helpers) == set(second.helpers)


def _helper_counts(candidates: int) -> list[int]:
    return sorted({0, 1, min(2, candidates), candidates})


@dataclass(frozen=True)
class Miniature:
    """Small copies of a real run. All have one vocabulary and one shape, so that their losses can be compared."""

    request: Recipe  # of the real run
    corpus: Corpus  # the pair and the candidates
    focus: Pair
    folder: Path  # The trainer needs one, and writes nothing into it.
    parent: Checkpoint | None = None  # the model in `training.init_from`, which stays as it is

    def steps_within(self, minutes: float) -> int:
        """Time some steps, and return how many fit."""
        every_helper = Mix(tuple(pair for pair in self.corpus.pairs if pair != self.focus))
        # Encoding all the text for these few steps would take longer than the trials.
        train = _sampled(self.corpus["train"], 0) if self._text_encoder else self.corpus["train"]
        trainer = self._trainer(every_helper, train, {"minutes": minutes})
        with trainer.states.in_use(trainer.setup, None):  # This encodes before the clock starts.
            return new_schedule(trainer).steps

    def run(self, round_: int, mix: Mix, steps: int) -> Trial:
        """Train a mix for so many steps, or for as long as the real run if that is less."""
        started = perf_counter()
        tokens_per_step = self._batch_tokens * batches_per_step(self.request)
        steps = max(1, min(steps, round(self._real_tokens / tokens_per_step)))
        scale = steps * tokens_per_step / self._real_tokens
        budget = {"max_steps": steps}
        if self.real.training.encoded_tokens:
            budget["encoded_tokens"] = math.ceil(scale * self.real.training.encoded_tokens)
        trainer = self._trainer(mix, _sampled(self._train_split(mix), scale), budget)
        with trainer.states.in_use(trainer.setup, steps):
            trainer.fit(new_schedule(trainer))
            loss = trainer.evaluate()["eval_loss"]
        share = None
        if mix.helpers:
            share = min(round(trainer.setup.batch_plan().share_of(self.focus), 2), HIGHEST_SHARE)
        return Trial(round_, Mix(mix.helpers, share), loss, perf_counter() - started)

    @cached_property
    def real(self) -> Recipe:
        """The resolved recipe of the real run with every candidate."""
        return resolve(self.request, self.parent, facts_of(self.request, self.corpus["train"], self.parent)).recipe

    @cached_property
    def _real_tokens(self) -> float:
        facts = facts_of(self.request, self.corpus["train"], self.parent)
        return planned_tokens(with_given(facts, self.real.flat()))

    @property
    def _text_encoder(self) -> Checkpoint | None:
        return self.parent if self.parent and self.parent.config.lacks_decoder else None

    @cached_property
    def _frozen_encoder(self) -> dict[str, object]:
        """The settings with which a trial trains only its decoder, on the states that the real run will store."""
        real = self.real
        layers = real.training.frozen_layers
        if real.model.plan or not layers:  # A plan may name any of the layers.
            layers = real.model.encoder_layers
        may_store = self.request.training.cache_states is not False and not real.flat().get("training.torch_compile")
        return {
            "model.encoder_layers": layers,
            "training.frozen_layers": layers,
            "training.lora_rank": None,
            "training.cache_states": may_store,
        }

    @cached_property
    def _on_text_encoder(self) -> Checkpoint:
        """The untrained model that every trial copies."""
        start = starting_model(self.real.with_settings(self._frozen_encoder), self.corpus, self._text_encoder)
        freeze_layers(start.model, start.config.encoder_layers)
        return start

    @cached_property
    def _tokenizer(self) -> PreTrainedTokenizerBase | None:
        return None if self.parent else new_tokenizer(self.real, self.corpus)

    @property
    def _batch_tokens(self) -> int:
        return min(BATCH_TOKENS, self.real.training.batch_tokens or BATCH_TOKENS)

    def _starting_model(self, recipe: Recipe) -> Checkpoint:
        if self._text_encoder:
            return _copy_sharing_frozen_weights(self._on_text_encoder, recipe)
        name = self.request.training.init_from
        return starting_model(recipe, self.corpus, open_transformer(name) if name else None, self._tokenizer)

    def _train_split(self, mix: Mix) -> Split:
        pairs = (self.focus, *mix.helpers)
        return Split("train", tuple(bitext for bitext in self.corpus["train"].bitexts if bitext.pair in pairs))

    def _resolved(self, mix: Mix) -> Recipe:
        """Return the settings that the real run would have with this mix, in the same shape and at the same length."""
        is_new = self.parent is None or self._text_encoder is not None
        shape = self.real.model.model_dump(exclude_none=True, exclude=set(DROPOUTS)) if is_new else {}
        batch_tokens = self.real.training.batch_tokens or 1
        steps = max(1, round(self._real_tokens / batch_tokens / batches_per_step(self.request)))
        budget = {"max_steps": steps, "epochs": None, "minutes": None, "batch_tokens": batch_tokens}
        request = mix.applied_to(self.request, self.focus).updated(model=shape, training=budget)
        # Varied batches would blur what a mix does in so few steps.
        request = request.with_settings(NO_EXTRAS)
        if self._text_encoder:
            request = request.with_settings(self._frozen_encoder)
        return resolve(request, self.parent, facts_of(self.request, self._train_split(mix), self.parent)).recipe

    def _trainer(self, mix: Mix, train: Split, budget: Mapping[str, float]) -> MlmtTrainer:
        quiet = {"eval_strategy": "no", "save_strategy": "no", "report_to": "none", "eval_sentences": DEV_SENTENCES}
        short = {"max_steps": None, "batch_tokens": self._batch_tokens, **budget}
        recipe = self._resolved(mix).updated(training=short | quiet)
        checkpoint = self._starting_model(recipe)
        return trainer_for(recipe, checkpoint, train, self.corpus["dev"].of(self.focus), self.folder)


def _copy_sharing_frozen_weights(start: Checkpoint, recipe: Recipe) -> Checkpoint:
    """Return a model with the recipe's dropouts, whose training leaves `start` as it is."""
    model = empty_model(start.config.changed(**recipe.model.model_dump(include=set(DROPOUTS), exclude_none=True)))
    weights = {}
    for name, weight in start.model.state_dict(keep_vars=True).items():
        weights[name] = weight.detach().clone() if weight.requires_grad else weight.detach()
    model.load_state_dict(weights, assign=True)
    return Checkpoint(model.train(), start.tokenizer)


def _sampled(split: Split, share: float) -> Split:
    """Return a share of each text, spread evenly over it."""
    bitexts = []
    for bitext in split.bitexts:
        size = len(bitext.rows)
        kept = spread(size, min(size, max(FEWEST_SENTENCES_PER_TEXT, round(share * size))))
        is_dropped = np.ones(size, dtype=bool)
        is_dropped[kept] = False
        bitexts.append(bitext.without(is_dropped, None))
    return replace(split, bitexts=tuple(bitexts))
