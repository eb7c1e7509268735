"""Ctrl-C and SIGTERM save a run and stop it, without waiting for more than one batch.

A launcher kills its processes 30 seconds after SIGTERM. So a step that accumulates gradients is given up between two
batches, and an evaluation at any point. The resumed run does them again, and ends as an unbroken one would.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from hf_mlmt.signals import Listener, StopNow
from hf_mlmt.storage.resume_points import Unfinished
from hf_mlmt.training.callbacks.divergence import StopOnDivergence
from hf_mlmt.training.callbacks.progress import Progress
from hf_mlmt.training.dev.scores import OwnDevMetrics
from hf_mlmt.training.protocol import Trainer


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int, step: int) -> None:
        stopped = f"Stopped and saved at step {step}." if step else "Stopped before the first step."
        super().__init__(f"{stopped} Run the same command to go on.")
        self.exit_code = 128 + signal_number


@dataclass(frozen=True)
class _Snapshot:
    """What a step or an evaluation has changed, if it is given up."""

    target_tokens: Tensor | int
    python_random: Any
    numpy_random: Any
    cpu_random: Tensor
    device_random: Tensor | None

    @staticmethod
    def of(trainer: Trainer) -> "_Snapshot":
        device = trainer.setup.args.device
        device_random = None if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
        tokens = trainer.step_sums.target_tokens
        return _Snapshot(tokens, random.getstate(), np.random.get_state(), torch.get_rng_state(), device_random)

    def restore(self, trainer: Trainer) -> None:
        trainer.step_sums.target_tokens = self.target_tokens
        random.setstate(self.python_random)
        np.random.set_state(self.numpy_random)
        torch.set_rng_state(self.cpu_random)
        if self.device_random is not None:
            device = trainer.setup.args.device
            torch.get_device_module(device).set_rng_state(self.device_random, device)


class SaveOnSignal(TrainerCallback):
    """It must follow every callback that decides whether a step is evaluated.

    Attributes:
        unfinished: What is left to do of the last step. A checkpoint records it.
    """

    def __init__(
        self, trainer: Trainer, progress: Progress, divergence: StopOnDivergence, unfinished: Unfinished | None
    ) -> None:
        self.trainer = trainer
        self.progress = progress
        self.divergence = divergence
        self.unfinished = unfinished
        self._listener = Listener(trainer.accelerator.num_processes)
        self._snapshot: _Snapshot | None = None
        self._saved_step = 0

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Catch Ctrl-C and SIGTERM inside the block, and raise `Interrupted` after it if one has come."""
        with self._listener.listening():
            yield
            # No process may end before the first has named the checkpoint, or its launcher would end the others.
            is_stopped = self._listener.check_together()
        if is_stopped and self._saved_step == self.trainer.state.global_step:
            raise Interrupted(self._listener.agreed, self._saved_step)

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        self._saved_step = state.global_step
        self._listener.may_abandon = bool(args.eval_on_start)

    def on_step_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        # This is the first event of a resumed run at which its random state has been loaded.
        if self.unfinished is None:
            return
        control.should_training_stop = self.unfinished is Unfinished.LAST_EVALUATION
        self._listener.may_abandon = True
        self.trainer.evaluate_step()
        if control.should_training_stop:
            control.should_save = True
            raise StopNow

    def on_substep_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        if self._listener.check():
            raise StopNow

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if control.should_evaluate or args.gradient_accumulation_steps > 1:
            self._snapshot = _Snapshot.of(self.trainer)
        if control.should_evaluate:
            self.unfinished = Unfinished.LAST_EVALUATION if control.should_training_stop else Unfinished.EVALUATION
            self._listener.may_abandon = True
        elif self._listener.check():
            self._ask_for_checkpoint(state, control)

    def on_prediction_step(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        if self._listener.may_abandon and self._listener.check():
            raise StopNow

    def on_evaluate(
        self, args: object, state: TrainerState, control: TrainerControl, metrics: object = None, **_: object
    ) -> None:
        if not isinstance(metrics, OwnDevMetrics) or not self._listener.may_abandon:
            return
        self.unfinished = None
        self._listener.may_abandon = False
        self._snapshot = _Snapshot.of(self.trainer)
        if self._listener.check() and state.global_step != self._saved_step:
            control.should_save = True

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        self._saved_step = state.global_step
        # The run is stopped only now, so that nothing before this takes the step for its last.
        if self._listener.check():
            control.should_training_stop = True

    def rewind(self, state: TrainerState, control: TrainerControl) -> None:
        """After `StopNow`, go back to the end of the last whole step, and ask for a checkpoint if that has none."""
        self._listener.may_abandon = False
        if self.unfinished:
            control.should_training_stop = False
            control.should_save = False
            state.log_history = [
                entry for entry in state.log_history if entry["step"] != state.global_step or "eval_loss" not in entry
            ]
        if self._snapshot and state.global_step != self._saved_step:
            self._snapshot.restore(self.trainer)
            self._ask_for_checkpoint(state, control)

    def _ask_for_checkpoint(self, state: TrainerState, control: TrainerControl) -> None:
        self.progress.count_tokens()
        self.divergence.check(state.global_step)
        control.should_save = True
