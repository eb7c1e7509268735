"""Turning a run's budget into its schedule: for a new run, a resumed one, and one that is given a larger budget."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import torch
from transformers import TrainerState
from transformers.trainer import TRAINER_STATE_NAME

from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.storage.resume_points import MANIFEST
from hf_mlmt.storage.versions import read_json
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.dev.scores import DevSet, dev_scores
from hf_mlmt.training.inputs.stream import Feed, batch_stream
from hf_mlmt.training.memory.check import fitting_parts
from hf_mlmt.training.optim.choosing import new_optimizer
from hf_mlmt.training.protocol import Trainer
from hf_mlmt.training.schedule import Clock, Schedule, in_steps, steps_for_tuning
from hf_mlmt.training.setup import Setup

log = logging.getLogger(__name__)

FEWEST_STEPS_BETWEEN = 50  # two evaluations or two checkpoints
MOST_STEPS_BETWEEN_CHECKPOINTS = 1000
TRAINED_PER_DEV_TOKEN = 10  # between two evaluations, which then take about 3% of the time
SAVED_WEIGHTS_PER_TOKEN = 80  # that is trained on between two saves, which then take about 2% of the time
UNTIMED_STEPS = 2
FEWEST_TIMED_STEPS = 4
TIMED_SHARE_OF_BUDGET = 0.02
MOST_TIMED_SECONDS = 20.0
MARGIN = 1.02  # The callbacks add to each step.
DEV_SENTENCES_PER_TIMED_ONE = 8


def new_schedule(trainer: Trainer) -> Schedule:
    """Return the schedule of a run that starts. If its budget is in minutes, some steps are timed first."""
    setup = trainer.setup
    args = setup.args
    _fit_into_memory(trainer)
    limits = _step_limits(setup)
    clock = Clock(args.minutes, min(limits, default=None))
    started = perf_counter()
    with trainer.states.in_use(setup, clock.most_steps):
        if args.minutes:
            limits.append(_steps_in_time(trainer, clock, started))
    steps = min(limits)
    eval_steps, save_steps = intervals(args, steps, setup.data.dev_set, _frozen_weights(setup))
    return Schedule(steps, eval_steps, save_steps, list(args.replanned or []), clock)


def stored_schedule(checkpoint: Path, trainer: Trainer) -> Schedule:
    """Return the schedule that was saved with a checkpoint. Timing the run again would give another."""
    _fit_into_memory(trainer)
    manifest = read_json(checkpoint / MANIFEST)
    state = TrainerState.load_from_json(str(checkpoint / TRAINER_STATE_NAME))
    save_steps = in_steps(trainer.setup.args.save_steps or state.save_steps, state.max_steps)
    return Schedule(state.max_steps, state.eval_steps, save_steps, manifest["replanned"], Clock(**manifest["clock"]))


def extend(schedule: Schedule, setup: Setup) -> None:
    """Lengthen the schedule of a run that has made all its steps, if the arguments have a larger budget."""
    minutes = setup.args.minutes
    clock = schedule.clock
    if minutes and minutes <= (clock.minutes or 0):
        return
    limits = _step_limits(setup)
    most_steps = min(limits, default=None)
    if minutes:
        limits.append(int(schedule.steps * 60 * minutes / clock.seconds))
    if min(limits) > schedule.steps:
        clock.minutes = minutes
        clock.most_steps = most_steps
        schedule.change_length(schedule.steps, min(limits))


def intervals(args: MlmtTrainingArguments, steps: int, dev: DevSet, frozen_weights: int = 0) -> tuple[int, int]:
    """Return the steps between two evaluations, and those between two checkpoints.

    Args:
        frozen_weights: Those of a text encoder. Either may write them again, though they cost a step next to nothing.
    """
    steps_to_repay_saving = frozen_weights // (SAVED_WEIGHTS_PER_TOKEN * args.batch_tokens * args.batches_per_step)
    tenth = max(FEWEST_STEPS_BETWEEN, math.ceil(steps / 10), steps_to_repay_saving)
    dev_tokens = sum(len(example.target) for examples in dev.values() for example in examples)
    steps_to_repay_evaluation = TRAINED_PER_DEV_TOKEN * dev_tokens // (args.batch_tokens * args.batches_per_step)
    evaluations = max(1, round(steps / max(tenth, steps_to_repay_evaluation)))
    eval_steps = args.eval_steps or max(FEWEST_STEPS_BETWEEN, math.ceil(steps / evaluations))
    save_steps = args.save_steps or min(tenth, max(MOST_STEPS_BETWEEN_CHECKPOINTS, steps_to_repay_saving))
    return in_steps(eval_steps, steps), in_steps(save_steps, steps)


def _frozen_weights(setup: Setup) -> int:
    if not setup.checkpoint.config.has_text_encoder:
        return 0
    return setup.model.num_parameters() - setup.model.num_parameters(only_trainable=True)


def _fit_into_memory(trainer: Trainer) -> None:
    parts = fitting_parts(trainer.setup.checkpoint.model, trainer.setup.args)
    trainer.recovery.parts = parts
    if parts > 1:
        log.info(f"To fit into memory, each batch is split into {parts} parts.")


def _step_limits(setup: Setup) -> list[int]:
    """List the steps that `max_steps` and `epochs` allow."""
    args = setup.args
    limits = [args.max_steps] if args.max_steps > 0 else []
    if args.epochs:
        limits.append(math.ceil(setup.batch_plan().batches_in(args.epochs) / args.batches_per_step))
    return limits


def _steps_in_time(trainer: Trainer, clock: Clock, started: float) -> int:
    """Time some steps and part of an evaluation, and return how many steps fit into the rest of the minutes."""
    args = trainer.setup.args
    seconds_per_step = MARGIN * _mean_seconds_per_step(trainer, clock)
    clock.seconds_per_evaluation = _seconds_per_evaluation(trainer)
    seconds_left = 60 * args.minutes - _seconds_since(started, trainer) - steps_for_tuning(args) * seconds_per_step

    frozen_weights = _frozen_weights(trainer.setup)

    def seconds_for(steps: int) -> float:
        eval_steps, _ = intervals(args, steps, trainer.setup.data.dev_set, frozen_weights)
        evaluations = args.eval_on_start + math.ceil(steps / eval_steps)
        return steps * seconds_per_step + evaluations * clock.seconds_per_evaluation

    steps = max(1, int(seconds_left / seconds_per_step))
    while steps > 1 and seconds_for(steps) > seconds_left:
        steps -= 1
    return steps


def _mean_seconds_per_step(trainer: Trainer, clock: Clock) -> float:
    """Time each kind of step that the run has, and note on the clock how they compare."""
    seconds = _seconds_per_step(trainer)
    if not trainer.setup.has_frozen_phase:
        return seconds
    encoder = trainer.setup.checkpoint.model.encoder
    encoder.takes_gradients = False
    try:
        frozen_seconds = _seconds_per_step(trainer)
    finally:
        encoder.takes_gradients = True
    clock.slowdown = max(1.0, seconds / frozen_seconds)
    frozen_share = trainer.setup.args.unfreeze_at
    return frozen_share * frozen_seconds + (1 - frozen_share) * seconds


def _seconds_per_step(trainer: Trainer) -> float:
    """Time the trainer's own step. The learning rate is zero, so the model needs no copy and stays as it is."""
    setup = trainer.setup
    args = setup.args
    if args.activation_checkpointing:
        setup.checkpoint.model.activation_checkpointing_enable()
    optimizer = new_optimizer(setup.model, setup.checkpoint.config, args)
    for group in optimizer.param_groups:
        group["lr"] = 0.0
    # Copy examples would count their word links within the timed steps, and then again for the run.
    # But a text encoder's states are stored for the sentences as those examples have them.
    feed = Feed.of(setup.batch_plan(), setup.checkpoint, args)
    if not args.cache_states:
        feed = replace(feed, copying=None)
    wanted_seconds = min(MOST_TIMED_SECONDS, TIMED_SHARE_OF_BUDGET * 60 * args.minutes)
    with torch.random.fork_rng(devices=[args.device] if args.device.type == "cuda" else []):
        batches = iter(batch_stream(feed, args.process_index, args.world_size))
        for _ in range(UNTIMED_STEPS):
            _step(trainer, optimizer, batches)
        started = perf_counter()
        steps = 0
        seconds = 0.0
        while steps < FEWEST_TIMED_STEPS or seconds < wanted_seconds:
            _step(trainer, optimizer, batches)
            steps += 1
            seconds = _seconds_since(started, trainer)
    return seconds / steps


def _step(trainer: Trainer, optimizer: torch.optim.Optimizer, batches: Iterator[Batch]) -> None:
    model = trainer.setup.model
    args = trainer.setup.args
    micro_batches, tokens = trainer.get_batch_samples(batches, args.gradient_accumulation_steps, args.device)
    for inputs in micro_batches:
        trainer.training_step(model, inputs, tokens)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    if args.world_size > 1:
        # The model is not yet wrapped to exchange its gradients. This makes as much traffic.
        trainer.accelerator.reduce(torch.nn.utils.parameters_to_vector(trained).detach())
    for weight in trained if args.fp16 else ():
        if weight.grad is not None:
            weight.grad.nan_to_num_(0.0, 0.0, 0.0)  # A scaled loss may overflow, and infinity times zero is not zero.
    torch.nn.utils.clip_grad_norm_(trained, 1.0)
    optimizer.step()
    model.zero_grad()


def _seconds_per_evaluation(trainer: Trainer) -> float:
    setup = trainer.setup
    sample = {pair: examples[::DEV_SENTENCES_PER_TIMED_ONE] for pair, examples in setup.data.dev_set.items()}
    started = perf_counter()
    dev_scores(setup.checkpoint, sample, setup.args, trainer.accelerator)
    return DEV_SENTENCES_PER_TIMED_ONE * _seconds_since(started, trainer)


def _seconds_since(moment: float, trainer: Trainer) -> float:
    """Return the slowest process's time, so that all processes choose the same number of steps."""
    device = trainer.setup.args.device
    torch.zeros(1, device=device).item()  # This waits for a GPU to finish its work.
    return float(trainer.accelerator.gather(torch.tensor([perf_counter() - moment], device=device)).max())
