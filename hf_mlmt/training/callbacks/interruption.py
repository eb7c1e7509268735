"""Ctrl-C and SIGTERM finish the step and save before they stop a run."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from accelerate import Accelerator
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

GPU_STEPS = 20  # between two agreements on whether to stop, each of which waits for the GPUs


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. Run the same command to go on.")
        self.exit_code = 128 + number


class SaveOnSignal(TrainerCallback):
    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self._received = 0
        self.stopped_by = 0

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Catch Ctrl-C and SIGTERM inside the block."""
        self._received = self.stopped_by = 0
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, self._receive) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _receive(self, number: int, _: object) -> None:
        self._received = number

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        number = self._received
        if args.world_size > 1:  # all processes must stop at the same step
            if args.device.type != "cpu" and state.global_step % GPU_STEPS:
                return
            number = int(self.accelerator.gather(torch.tensor([number], device=args.device)).max())
        if number and not control.should_training_stop:
            self.stopped_by = number
            control.should_save = control.should_training_stop = True
