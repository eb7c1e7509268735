"""The length of a run, how it has changed on the way, and the time that the run has taken."""

import math
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from hf_mlmt.training.arguments import MlmtTrainingArguments

TOKENS_PER_TUNING_SENTENCE = 450  # that could be trained on while one sentence is translated with each search


@dataclass
class Clock:
    """A run's time in all, also across restarts. It runs from the moment when it is made."""

    minutes: float | None = None  # the budget, if the run's length follows one
    most_steps: int | None = None  # what the other budgets allow
    seconds: float = 0.0  # at the last reading
    seconds_per_evaluation: float = 0.0
    slowdown: float = 1.0  # of a step, once a text encoder is trained too

    def __post_init__(self) -> None:
        self._last_reading = perf_counter()

    def read(self) -> float:
        """Return the seconds that the run has taken until now."""
        now = perf_counter()
        self.seconds += now - self._last_reading
        self._last_reading = now
        return self.seconds


@dataclass
class Schedule:
    """A run's length changes when its speed drifts within a budget in minutes, and when it is given a larger budget.

    Each change is recorded, so that the run can be repeated with the same learning rates and batches.
    """

    steps: int
    eval_steps: int
    save_steps: int
    changes: list[list[int]] = field(default_factory=list)  # each is a step, and the run's length until that step
    clock: Clock = field(default_factory=Clock)

    def change_length(self, step: int, steps: int) -> None:
        """Give the run another length, from this step on."""
        self.changes.append([step, self.steps])
        self.steps = steps

    def length_at(self, step: int) -> int:
        """Return the length that the run had when it had made so many steps."""
        return next((length for until, length in self.changes if step < until), self.steps)

    def share_done(self, step: int) -> float:
        """Return the share of the run that so many steps were, by the length that it had at the time."""
        return step / self.length_at(step)

    def unfreezing_step(self, args: MlmtTrainingArguments) -> int:
        """Return the number of steps after which a text encoder is trained too."""
        return int((args.unfreeze_at or 0) * self.length_at(0))

    def work_in(self, steps: int, args: MlmtTrainingArguments) -> float:
        """Return the time of the run's first so many steps, as a multiple of the very first one's."""
        quick_steps = min(steps, self.unfreezing_step(args))
        return quick_steps + (steps - quick_steps) * self.clock.slowdown

    def steps_in(self, work: float, args: MlmtTrainingArguments) -> int:
        """Return the number of steps for which `work_in` gives this."""
        quick_steps = min(work, self.unfreezing_step(args))
        return int(quick_steps + (work - quick_steps) / self.clock.slowdown)

    @property
    def last_ending(self) -> int:
        """The step at which the run last ended before it was given a larger budget, or else 0."""
        return max((step for step, length in self.changes if step >= length), default=0)

    def as_settings(self) -> dict[str, Any]:
        """Return the settings that repeat this schedule, in place of any other budget."""
        return {
            "training.max_steps": self.steps,
            "training.epochs": None,
            "training.minutes": None,
            "training.replanned": self.changes or None,
            "training.eval_steps": self.eval_steps,
            "training.save_steps": self.save_steps,
        }


def in_steps(interval: float, steps: int) -> int:
    """Return an interval in steps. As in Transformers, one under 1 is a share of the run."""
    return math.ceil(interval * steps) if interval < 1 else int(interval)


def steps_for_tuning(args: MlmtTrainingArguments) -> int:
    """Return about how many steps take as long as tuning the search does at the end of the run."""
    return TOKENS_PER_TUNING_SENTENCE * args.tuning_sentences // (args.batch_tokens * args.batches_per_step)
