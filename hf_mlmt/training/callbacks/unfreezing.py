"""The first phase of a run on a text encoder, in which only the decoder learns."""

from transformers import TrainerCallback, TrainerControl, TrainerState

from hf_mlmt.model.network.stacks import Encoder
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.schedule import Schedule


class Unfreezing(TrainerCallback):
    """Spares that phase the backward pass through the encoder, whose learning rate is still 0."""

    def __init__(self, encoder: Encoder, schedule: Schedule) -> None:
        self.encoder = encoder
        self.schedule = schedule

    def on_step_begin(  # type: ignore[override]
        self, args: MlmtTrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        self.encoder.takes_gradients = state.global_step >= self.schedule.unfreezing_step(args)

    def on_step_end(self, args: object, state: TrainerState, control: TrainerControl, **_: object) -> None:
        self.encoder.takes_gradients = True
