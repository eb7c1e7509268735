"""Keeping a run to its schedule, and the schedule to its minutes while the machine's speed drifts."""

from collections import deque
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from transformers import TrainerCallback, TrainerControl, TrainerState

from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.callbacks.progress import Progress, Tally
from hf_mlmt.training.dev.scores import OwnDevMetrics
from hf_mlmt.training.schedule import Clock, Schedule, in_steps, steps_for_tuning

CHECKS_PER_RUN = 60
FEWEST_STEPS_PER_CHECK = 10
REMEMBERED_CHECKS = 4  # The speed is the mean since so many checks ago.
TOLERANCE = 0.02  # the share of the minutes by which the end may be off


class _Check(NamedTuple):
    step: int
    train_seconds: float


class Pace(TrainerCallback):
    def __init__(self, schedule: Schedule, tally: Tally, accelerator: Accelerator) -> None:
        self.schedule = schedule
        self.tally = tally
        self.accelerator = accelerator
        self._steps_per_check = FEWEST_STEPS_PER_CHECK
        self._checks: deque[_Check] = deque(maxlen=REMEMBERED_CHECKS)

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: object) -> None:
        # Transformers decides by its state when to log, evaluate, save and stop.
        state.logging_steps = in_steps(args.logging_steps, self.schedule.steps)
        state.eval_steps = self.schedule.eval_steps
        state.save_steps = self.schedule.save_steps
        steps_left = self.schedule.steps - state.global_step
        self._steps_per_check = max(FEWEST_STEPS_PER_CHECK, steps_left // CHECKS_PER_RUN)
        self._checks.append(_Check(state.global_step, self.tally.train_seconds))

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: object) -> None:
        minutes = self.schedule.clock.minutes
        if minutes and not control.should_training_stop and state.global_step % self._steps_per_check == 0:
            self._replan(args, state.global_step, 60 * minutes)
        state.max_steps = self.schedule.steps
        state.epoch = state.global_step / self.schedule.steps  # The logs give the share of the run that is done.

    def _replan(self, args: MlmtTrainingArguments, step: int, budget_seconds: float) -> None:
        clock = self.schedule.clock
        oldest = self._checks[0]
        self._checks.append(_Check(step, self.tally.train_seconds))
        work = self.schedule.work_in(step, args)
        recent_work = work - self.schedule.work_in(oldest.step, args)
        own_seconds_per_step = (self.tally.train_seconds - oldest.train_seconds) / recent_work
        own_times = torch.tensor(
            [[clock.read(), own_seconds_per_step, clock.seconds_per_evaluation]], device=args.device
        )
        # All processes take the slowest one's times, so that they choose the same number of steps.
        seconds_spent, seconds_per_step, seconds_per_evaluation = self.accelerator.gather(own_times).amax(0).tolist()
        seconds_per_step += seconds_per_evaluation / (self.schedule.eval_steps * clock.slowdown)
        seconds_left = budget_seconds - seconds_spent - seconds_per_evaluation
        steps = self.schedule.steps_in(work + int(seconds_left / seconds_per_step) - steps_for_tuning(args), args)
        steps = max(step + 1, steps)
        steps = min(steps, clock.most_steps or steps)
        if abs(steps - self.schedule.steps) * seconds_per_step * clock.slowdown > TOLERANCE * budget_seconds:
            self.schedule.change_length(step, steps)


class EvaluationTimer(TrainerCallback):
    """Tells the clock how long an evaluation takes with the saving of a best model, and keeps that out of the tally."""

    def __init__(self, clock: Clock, progress: Progress) -> None:
        self.clock = clock
        self.progress = progress
        self._started = 0.0

    def on_train_begin(self, args: object, state: TrainerState, control: TrainerControl, **_: object) -> None:
        self._started = self.clock.read()

    def on_step_end(self, args: object, state: TrainerState, control: TrainerControl, **_: object) -> None:
        self._started = self.clock.read()

    def on_evaluate(
        self, args: object, state: TrainerState, control: TrainerControl, metrics: object = None, **_: object
    ) -> None:
        if isinstance(metrics, OwnDevMetrics):
            self.clock.seconds_per_evaluation = self.clock.read() - self._started
            self.progress.start_step()
