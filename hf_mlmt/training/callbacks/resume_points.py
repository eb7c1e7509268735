"""Saving a checkpoint with all that exact resuming needs, whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from transformers import TrainerCallback, TrainerControl
from transformers.trainer import TRAINER_STATE_NAME

from hf_mlmt.checkpoints.low_rank import LowRank
from hf_mlmt.storage import resume_points
from hf_mlmt.training.callbacks.average import WeightAverage
from hf_mlmt.training.callbacks.interruption import SaveOnSignal
from hf_mlmt.training.callbacks.progress import Tally
from hf_mlmt.training.protocol import Trainer
from hf_mlmt.training.schedule import Schedule


class ResumePoints(TrainerCallback):
    """Transformers has no event around the writing of a checkpoint, so the trainer calls `saving` itself."""

    def __init__(
        self, trainer: Trainer, schedule: Schedule, tally: Tally, average: WeightAverage | None, signals: SaveOnSignal
    ) -> None:
        self.trainer = trainer
        self.schedule = schedule
        self.tally = tally
        self.average = average
        self.signals = signals

    @contextmanager
    def saving(self, control: TrainerControl) -> Iterator[None]:
        """Complete the checkpoint that Transformers writes into the staging folder inside the block, and name it."""
        setup = self.trainer.setup
        with resume_points.staging(setup.out, cleans=setup.args.should_save):
            self.trainer.accelerator.wait_for_everyone()
            yield
            self.trainer.state.best_model_checkpoint = None  # It would name the staging folder.
            self.trainer.accelerator.wait_for_everyone()
            if setup.args.should_save:
                self._publish(is_final=control.should_training_stop)

    def _publish(self, is_final: bool) -> None:
        setup = self.trainer.setup
        state = self.trainer.state
        staged = resume_points.staging_folder(setup.out) / resume_points.name_of(state.global_step)
        state.save_to_json(str(staged / TRAINER_STATE_NAME))
        if self.average:
            self.average.save(staged)
        low_rank = LowRank.of(setup.model)
        if low_rank:
            low_rank.save_trained(staged / resume_points.LOW_RANK)
        self.schedule.clock.read()
        progress = {
            "step": state.global_step,
            "finished": is_final,
            "tally": asdict(self.tally),
            "clock": asdict(self.schedule.clock),
            "replanned": self.schedule.changes,
        }
        if self.signals.unfinished:
            progress["unfinished"] = self.signals.unfinished
        resume_points.publish(staged, setup.out, setup.args.save_total_limit, progress)
