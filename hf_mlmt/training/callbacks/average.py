"""An exponential moving average of the weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from hf_mlmt.storage.resume_points import AVERAGE


class WeightAverage(TrainerCallback):
    def __init__(self, model: nn.Module, decay: float) -> None:
        self.decay = decay
        self.trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.average = {name: weight.detach().clone() for name, weight in self.trained.items()}

    @torch.no_grad()
    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        # The memory is shorter at first, so that the random start does not linger.
        decay = min(self.decay, (1 + state.global_step) / (10 + state.global_step))
        torch._foreach_lerp_(list(self.average.values()), list(self.trained.values()), 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give the model the averaged weights inside the block."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for name, weight in self.trained.items():
            other = self.average[name]
            self.average[name] = weight.clone()
            weight.copy_(other)

    def save(self, checkpoint: Path) -> None:
        """Write the average into a checkpoint."""
        save_file(self.average, checkpoint / AVERAGE)

    def load(self, checkpoint: Path) -> None:
        """Read the average from a checkpoint."""
        for name, saved in load_file(checkpoint / AVERAGE).items():
            self.average[name].copy_(saved)
