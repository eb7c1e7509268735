"""Keeping the best model on dev as the run's result, and stopping when no better one comes.

On little text, the dev loss rises while the translations still improve, because the model grows too sure of itself.
So before a run ends with an earlier model for its lower loss, both models translate some of dev.
"""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import inf

from transformers import TrainerCallback, TrainerControl, TrainerState

from hf_mlmt.errors import UserError
from hf_mlmt.storage.resume_points import CHECKPOINTS
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training import result
from hf_mlmt.training.callbacks.average import WeightAverage
from hf_mlmt.training.dev.scores import OwnDevMetrics
from hf_mlmt.training.dev.search_tuning import LEAST_GAIN, translation_quality
from hf_mlmt.training.protocol import Trainer
from hf_mlmt.training.schedule import Schedule

log = logging.getLogger(__name__)

# The quality of each model that was kept, by its step. A run that is killed after replacing one needs it to resume.
QUALITIES = f"{CHECKPOINTS}/qualities.json"


class BestModel(TrainerCallback):
    def __init__(self, trainer: Trainer, schedule: Schedule, average: WeightAverage | None) -> None:
        self.trainer = trainer
        self.setup = trainer.setup
        self.schedule = schedule
        self.average = average
        self.metric = f"eval_{self.setup.args.metric_for_best_model}"
        self.sign = 1 if self.setup.args.greater_is_better else -1

    def on_step_end(self, args: object, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if not control.should_training_stop:
            return
        if state.best_global_step == 0:
            control.should_evaluate = True  # Otherwise no trained model might ever compete with the first.
        if state.best_metric is None and not control.should_evaluate:
            self._keep_model(state)  # With no dev score to choose by, the last model is the result.

    def on_evaluate(
        self, args: object, state: TrainerState, control: TrainerControl, metrics: object = None, **_: object
    ) -> None:
        if not isinstance(metrics, OwnDevMetrics):
            return
        if self.metric not in metrics:
            raise UserError(f"metric_for_best_model is not among the metrics, which are: {', '.join(metrics)}.")
        score = metrics[self.metric]
        best = -inf if state.best_metric is None else self.sign * state.best_metric
        is_last_step = state.global_step >= state.max_steps
        would_end = is_last_step or self._is_out_of_patience(state)
        if self.sign * score > best or (would_end and self._translates_better(state.best_global_step)):
            state.best_metric = score
            state.best_global_step = state.global_step
            self._keep_model(state)
        elif would_end and not is_last_step:
            log.info(f"Stopping early: the dev score has not improved in {self.setup.args.patience} evaluations.")
            control.should_save = True
            control.should_training_stop = True

    def _keep_model(self, state: TrainerState) -> None:
        scores = result.dev_scores_at(self.trainer, state.global_step)
        with self._with_scored_weights():
            result.save(self.trainer, self.setup.out, state.global_step, scores)

    def _is_out_of_patience(self, state: TrainerState) -> bool:
        """Return whether the last `patience` evaluations brought nothing better."""
        # Step 0 does not count: fine-tuning often gets worse while the learning rate is high, and better afterwards.
        # For the same reason, a run that was given a larger budget starts counting again.
        first_step = max(self.schedule.last_ending + 1, state.best_global_step or 0)
        scores = {
            entry["step"]: self.sign * entry[self.metric]
            for entry in state.log_history
            if self.metric in entry and entry["step"] >= first_step
        }
        best_step = max(scores, key=scores.__getitem__, default=0)
        evaluations_since = sum(step > best_step for step in scores)
        return 0 < self.setup.args.patience <= evaluations_since

    def _translates_better(self, kept_step: int | None) -> bool:
        """Return whether the model clearly beats the one that is kept. All processes call this."""
        args = self.setup.args
        if kept_step is None or not args.selection_sentences or self.metric != "eval_loss" or self.setup.has_adapter:
            return False
        accelerator = self.trainer.accelerator
        dev = self.setup.data.dev_sample(args.selection_sentences)
        file = self.setup.out / QUALITIES
        qualities = read_json(file) if file.exists() else {}
        if str(kept_step) not in qualities:
            with self._with_kept_weights():
                qualities[str(kept_step)] = translation_quality(self.setup.checkpoint, dev, accelerator, num_beams=1)
            if accelerator.is_main_process:
                write_json(file, qualities)
        with self._with_scored_weights():
            quality = translation_quality(self.setup.checkpoint, dev, accelerator, num_beams=1)
        return quality >= qualities[str(kept_step)] + LEAST_GAIN

    def _with_scored_weights(self) -> AbstractContextManager[None]:
        return self.average.applied() if self.average else nullcontext()

    @contextmanager
    def _with_kept_weights(self) -> Iterator[None]:
        model = self.setup.checkpoint.model
        trained = {name: weight.to("cpu", copy=True) for name, weight in model.state_dict().items()}
        try:
            result.load_result(model, self.setup.out)
            yield
        finally:
            model.load_state_dict(trained)
