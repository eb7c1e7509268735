"""Stopping a run whose loss or weights are no longer finite, before they are saved."""

import torch
from transformers import TrainerCallback, TrainerControl, TrainerState

from hf_mlmt.errors import UserError
from hf_mlmt.training.callbacks.progress import waits_for_device
from hf_mlmt.training.protocol import Trainer


class StopOnDivergence(TrainerCallback):
    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, args: object, state: TrainerState, control: TrainerControl, **_: object) -> None:
        self.trainer.step_sums.loss = 0.0

    def on_step_end(self, args: object, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if waits_for_device(control):
            self.check(state.global_step)

    def check(self, step: int) -> None:
        """Raise an error if the weights, or the losses since the last check, are not finite on some process."""
        trained = [weight for weight in self.trainer.setup.model.parameters() if weight.requires_grad]
        total = torch.nn.utils.get_total_norm(trained).detach() + self.trainer.step_sums.loss
        self.trainer.step_sums.loss = 0.0
        if not self.trainer.accelerator.gather(total[None]).isfinite().all():
            raise UserError(
                f"Training diverged by step {step}: the loss or the weights are not finite, and "
                "were not saved. Try a lower training.learning_rate, in a new folder."
            )
