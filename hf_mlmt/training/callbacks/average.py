"""An exponential moving average of the weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

FILE = "average.safetensors"


class WeightAverage(TrainerCallback):
    def __init__(self, model: nn.Module, decay: float) -> None:
        self.decay = decay
        self.live = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.average = {name: weight.detach().clone() for name, weight in self.live.items()}

    @torch.no_grad()
    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        # A shorter memory at first, or the random start would linger.
        decay = min(self.decay, (1 + state.global_step) / (10 + state.global_step))
        torch._foreach_lerp_(list(self.average.values()), list(self.live.values()), 1 - decay)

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
        for name, weight in self.live.items():
            other = self.average[name]
            self.average[name] = weight.clone()
            weight.copy_(other)

    def save(self, folder: Path) -> None:
        """Write the average into a checkpoint."""
        save_file(self.average, folder / FILE)

    def load(self, folder: Path) -> None:
        """Read the average from a checkpoint."""
        for name, saved in load_file(folder / FILE).items():
            self.average[name].copy_(saved)
