"""Keeping a run to its minutes while the machine's speed drifts, and giving a finished run more of them.

Both change the run's number of steps on the way. `replanned` records each change, so that the run can be repeated.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import torch
from accelerate import Accelerator
from transformers import TrainerCallback, TrainerControl, TrainerState

from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.callbacks.progress import Progress
from hf_mlmt.training.optim.rates import plateau

CHECKS, FEWEST_STEPS_PER_CHECK = 60, 10
REMEMBERED_CHECKS = 4  # the speed is that since so many checks ago
TOLERANCE = 0.02  # the share of the minutes by which the end may be off


def rate_factor(done: int, steps: int, replanned: Sequence[Sequence[int]], warmup: int) -> float:
    """Return `plateau` for the length that the run had at this step. After a change, it rises as in the warm-up."""
    factor, since = 1.0, -1
    for until, length in [*replanned, (done, steps)]:
        at = min(done, until)
        factor, since = min(plateau(at, length, warmup), factor + (at - since) / max(1, warmup)), at
        if done <= until:
            break
    return factor


def share_done(done: int, steps: int, replanned: Sequence[Sequence[int]] | None) -> float:
    """Return the share of the run that these steps were, by the length that it had at the time."""
    length = next((length for until, length in replanned or () if done < until), steps)
    return max(0.0, done / length)  # the steps are -1 until the run is planned


def last_ending(replanned: Sequence[Sequence[int]] | None) -> int:
    """Return the step at which a run last ended before it was given more time, or else 0."""
    return max((step for step, length in replanned or () if step >= length), default=0)


@dataclass
class Clock:
    """What a checkpoint keeps of a run's time."""

    minutes: float | None = None  # the budget, if the run follows one
    most_steps: int | None = None  # what its other budgets allow
    seconds: float = 0.0
    seconds_per_evaluation: float = 0.0


class Pace(TrainerCallback):
    def __init__(self, accelerator: Accelerator, progress: Progress) -> None:
        self.accelerator, self.progress, self.clock = accelerator, progress, Clock()
        self._since, self._interval = perf_counter(), FEWEST_STEPS_PER_CHECK
        self._checks: deque[tuple[int, float]] = deque(maxlen=REMEMBERED_CHECKS)  # steps, and seconds of training

    def start(self, clock: Clock) -> None:
        """Count the time from now on, on top of what a clock has."""
        self.clock, self._since = clock, perf_counter()

    def read(self) -> Clock:
        """Return the clock as it is now."""
        now = perf_counter()
        self.clock.seconds, self._since = self.clock.seconds + now - self._since, now
        return self.clock

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: object) -> None:
        self._interval = max(FEWEST_STEPS_PER_CHECK, (state.max_steps - state.global_step) // CHECKS)
        self._checks.clear()
        self._checks.append((state.global_step, self.progress.tally.train_seconds))

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if self.clock.minutes and not control.should_training_stop and state.global_step % self._interval == 0:
            self._replan(args, state, 60 * self.clock.minutes)

    def _replan(self, args: MlmtTrainingArguments, state: TrainerState, budget: float) -> None:
        clock, step, trained = self.read(), state.global_step, self.progress.tally.train_seconds
        first, before = self._checks[0]
        self._checks.append((step, trained))
        mine = [clock.seconds, (trained - before) / (step - first), clock.seconds_per_evaluation]
        # The slowest rank's times, so that all ranks choose the same number of steps.
        spent, per_step, per_evaluation = (
            self.accelerator.gather(torch.tensor([mine], device=args.device)).amax(0).tolist()
        )
        per_step += per_evaluation / state.eval_steps
        steps = step + max(1, int((budget - spent - per_evaluation) / per_step) - args.steps_for_tuning)
        steps = min(steps, clock.most_steps or steps)
        if abs(steps - state.max_steps) * per_step > TOLERANCE * budget:
            args.replanned = [*(args.replanned or []), [step, state.max_steps]]
            args.max_steps = state.max_steps = steps
