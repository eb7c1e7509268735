"""Ctrl-C and SIGTERM let a run finish its step and save before they stop it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from accelerate import Accelerator
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

GPU_STEPS_PER_CHECK = 20  # Several processes must agree on whether to stop, and each agreement waits for the GPUs.


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. Run the same command to go on.")
        self.exit_code = 128 + signal_number


class SaveOnSignal(TrainerCallback):
    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self._received = 0  # the number of the signal that this process got
        self._agreed = 0  # that of the signal for which all processes save at this step
        self._interruption: Interrupted | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Catch Ctrl-C and SIGTERM inside the block, and raise `Interrupted` after it if one has stopped the run."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
        earlier_handlers = {number: signal.signal(number, self._receive) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier_handlers.items():
                signal.signal(number, handler)
        if self._interruption:
            raise self._interruption

    def _receive(self, number: int, _: object) -> None:
        self._received = number

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if args.world_size == 1:
            self._agreed = self._received
        elif args.device.type == "cpu" or state.global_step % GPU_STEPS_PER_CHECK == 0:
            self._agreed = int(self.accelerator.gather(torch.tensor([self._received], device=args.device)).max())
        if self._agreed:
            control.should_save = True

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        # The run is stopped only now, so that nothing before this takes the step for its last.
        if self._agreed and not control.should_training_stop:
            self._interruption = Interrupted(self._agreed, state.global_step)
            control.should_training_stop = True
