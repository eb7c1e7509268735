"""What the code that conducts a run uses of the trainer. The trainer imports that code, so it is not imported here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator
from torch import Tensor
from transformers import TrainerCallback, TrainerState
from transformers.trainer_utils import TrainOutput

from hf_mlmt.training.hooks import Publisher
from hf_mlmt.training.memory.recovery import Recovery
from hf_mlmt.training.schedule import Schedule
from hf_mlmt.training.setup import Setup
from hf_mlmt.training.states.cache import States


@dataclass
class StepSums:
    """What the steps add up on the device, until a callback takes it. Reading it at every step would wait for a GPU."""

    target_tokens: Tensor | int = 0
    loss: Tensor | float = 0.0


class Trainer(Protocol):
    setup: Setup
    publisher: Publisher
    step_sums: StepSums
    recovery: Recovery
    states: States
    accelerator: Accelerator
    state: TrainerState

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Any]: ...

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor: ...

    def compiled_step(self) -> object: ...

    def evaluate_step(self) -> None: ...

    def fit(
        self,
        schedule: Schedule,
        callbacks: Sequence[TrainerCallback] = (),
        resume_point: Path | None = None,
        **options: Any,
    ) -> TrainOutput: ...
