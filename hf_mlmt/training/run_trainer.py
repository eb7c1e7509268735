"""The trainer with its folder: the best model, checkpoints that are whole or absent, and exact resuming."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback, TrainerControl, TrainerState
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import TrainOutput

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.checkpoints.saving import write_model
from hf_mlmt.data.filters.noise import listed
from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import atomic_files
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.run_folder import SENTENCES
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training import resume_points
from hf_mlmt.training.adapter import save_adapter
from hf_mlmt.training.batch_trainer import BatchTrainer, Data
from hf_mlmt.training.callbacks.average import WeightAverage
from hf_mlmt.training.callbacks.interruption import Interrupted, SaveOnSignal
from hf_mlmt.training.callbacks.pace import Clock
from hf_mlmt.training.callbacks.progress import Tally, reports
from hf_mlmt.training.corpora.trained_sentences import record_trained
from hf_mlmt.training.defaults import PLAIN_TRAINING
from hf_mlmt.training.dev.scores import FEWEST_DEV_SENTENCES, DevScores, DevSet, dev_set, scores_in
from hf_mlmt.training.dev.search_tuning import Search, choose_search, store_search
from hf_mlmt.training.inputs.targets import untrained_targets, what_is_forgotten, with_trained_pairs
from hf_mlmt.training.selection import is_new_best, is_out_of_patience, translates_better
from hf_mlmt.training.trainer_folder import TrainerFolder, decisive_settings

log = logging.getLogger(__name__)

DROPPED = "dropped.json"
# What the arguments were in format version 1, where they are now left to the trainer.
_DEFAULTS_IN_VERSION_1 = {"batch_tokens": 1536, "optimizer": "muon", "warmup_steps": 0.03} | PLAIN_TRAINING


class _AfterStep(TrainerCallback):
    def __init__(self, action: Callable[[TrainerControl], None]) -> None:
        self.action = action

    def on_step_end(self, args: object, state: object, control: TrainerControl, **_: object) -> None:
        self.action(control)


class RunTrainer(BatchTrainer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        config = self.network.config
        self.parent: str | None = config.name_or_path or None  # the model that this one was loaded from
        self.search: Search = {}  # the settings of the beam search that were chosen on dev, once they are
        self._requested = decisive_settings(self.args, config)
        self._untrained_before = config.untrained_targets, config.untrained_pieces, config.trained_pairs
        self._signals = SaveOnSignal(self.accelerator)
        self._average = WeightAverage(self.model, self.args.ema_decay) if self.args.ema_decay else None
        self._is_staging = self._holds_result = False
        for callback in filter(
            None, [self._average, self._signals, self.progress, self.pace, _AfterStep(self._after_step)]
        ):
            self.add_callback(callback)

    def train(self, resume_from_checkpoint: str | bool | None = None, **kwargs: Any) -> TrainOutput:  # type: ignore[override]
        """Train. With `resume_from_checkpoint=True`, go on from the last whole checkpoint if there is one.

        `output_dir` is locked. It is refused if it has other files, a run with other settings or data, or, without
        `resume_from_checkpoint`, any earlier run.
        """
        folder, resume = TrainerFolder(Path(self.args.output_dir)), resume_from_checkpoint
        origin = TrainerFolder(Path(resume).parent.parent) if resume and resume is not True else folder
        self.batch_plan()
        with folder.claimed():
            if resume and origin.is_version_1():
                self._load_as_version_1(origin.path)
            elif resume and origin.has_progress() and origin.sentences() not in (None, self._sentences()):
                self._load_as_version_2(origin.sentences())
            if not resume or origin.path.resolve() != folder.path.resolve():
                folder.check_unused()
            inputs = {SENTENCES: self._sentences()}
            inputs["pieces"] = digest(sorted(self.processing_class.get_vocab().items()))
            if resume and origin.has_progress():
                origin.check(self._requested, inputs)
            self.accelerator.wait_for_everyone()
            folder.begin(self._requested, inputs)
            try:
                output = self.train_in_claimed_folder(resume, **kwargs)
            finally:  # the arguments now have the budget in steps, and may be used again
                folder.record(resolved=decisive_settings(self.args, self.network.config))
            folder.record(finished=True)
        return output

    def train_in_claimed_folder(
        self,
        resume: str | Path | bool | None,
        may_extend: bool = False,
        when_planned: Callable[[], None] | None = None,
        **kwargs: Any,
    ) -> TrainOutput:
        """Train, for a caller that holds the lock on `output_dir` and has checked what is in it.

        Args:
            may_extend: Whether a finished run goes on, if the arguments have a larger budget.
            when_planned: Is called once the number of steps is known, before anything is written.
        """
        out, self._holds_result = Path(self.args.output_dir), False
        resume = resume_points.latest(self._resume_points) if resume is True else resume
        facts = self._restore(Path(resume), may_extend) if resume else {}
        if not resume and not self.pace.clock.minutes:
            self.pace.start(Clock())
        self.resolve_budget()
        if when_planned:
            when_planned()
        if self.args.should_save and not resume:
            self._warn_of_losses()
            record_trained(out, self._train.split if self._train else None, self.parent)
            if self._train and (dropped := listed(self._train.noise)):
                write_json(out / DROPPED, {"pairs": dropped})
                log.warning(f"{out / DROPPED} lists what seems to be no translation. data.keep_noisy=true keeps it.")
        if facts.get("finished"):
            output = TrainOutput(self.state.global_step, 0.0, {})
            if self.args.should_save and not self.has_adapter:
                resume_points.restore_result(out, self.result_step)
        else:
            try:
                with self._signals.listening():
                    output = super().train(str(resume) if resume else None, **kwargs)
            finally:
                self.progress.close()
            if self._signals.stopped_by:
                raise Interrupted(self._signals.stopped_by, self.state.global_step)
        self.accelerator.wait_for_everyone()
        resume_points.load_result(self.model, out)
        self._mark_untrained(self.result_step)
        self._holds_result = True
        self.model.eval()
        self._tune_search()
        output.metrics.update(asdict(self.progress.tally), resumed_from_step=facts.get("step", 0))
        return output

    @property
    def result_step(self) -> int:
        """The step whose weights are the result: the best on dev, or without dev the last."""
        return self.state.global_step if self.state.best_global_step is None else self.state.best_global_step

    def dev_scores_at(self, step: int) -> DevScores:
        """Return each pair's scores at a step, or none if it was not evaluated."""
        logged = {
            key: value for entry in self.state.log_history if entry["step"] == step for key, value in entry.items()
        }
        return scores_in(logged, self._dev_set)

    def write_card(self, staging: Path, out: Path, scores: DevScores) -> None:
        """Write the card that goes from `staging` to `out` with a model. This class writes none."""

    # Resuming

    def _load_as_version_1(self, run: Path) -> None:
        """Take the splits, the vocabulary and the defaults that the run began with, in place of today's."""
        self.train_dataset, self.eval_dataset = self._splits_in_version(1)
        vars(self.args).update(
            {name: value for name, value in _DEFAULTS_IN_VERSION_1.items() if name in self.defaulted}
        )
        self.args.keep_noisy = True
        if checkpoint := resume_points.latest(run / "checkpoints", quiet=True):
            self.processing_class = open_model(checkpoint).tokenizer
        self._load_data()

    def _load_as_version_2(self, recorded: str | None) -> None:
        """Take the splits as format version 2 read them, if those are the sentences that the run began with."""
        todays = self.train_dataset, self.eval_dataset, self._train, self._dev, self._dev_set
        self.train_dataset, self.eval_dataset = self._splits_in_version(2)
        self._load_data()
        if self._sentences() != recorded:
            self.train_dataset, self.eval_dataset, self._train, self._dev, self._dev_set = todays

    def _splits_in_version(self, version: int) -> list[Any]:
        splits = self.train_dataset, self.eval_dataset
        return [split.in_version(version) if getattr(split, "in_version", None) else split for split in splits]

    def _sentences(self) -> str:
        return digest(*(data and data.fingerprint for data in (self._train, self._dev)))

    def _restore(self, checkpoint: Path, may_extend: bool) -> dict[str, Any]:
        facts = read_json(checkpoint / resume_points.MANIFEST)
        self.state = TrainerState.load_from_json(str(checkpoint / TRAINER_STATE_NAME))
        self.progress.tally, self.args.eval_on_start = Tally(**facts["tally"]), False
        args, step = self.args, facts["step"]
        self.pace.start(Clock(**facts.get("clock", {"seconds": self.progress.tally.train_seconds})))
        args.replanned = facts.get("replanned")
        if may_extend and facts["finished"] and step == self.state.max_steps and (steps := self._longer(step)) > step:
            args.replanned, facts["finished"] = [*(args.replanned or []), [step, step]], False
            args.max_steps, args.epochs, args.minutes = steps, None, None
        elif args.minutes or args.replanned or facts["finished"]:  # timing it again would change the schedule
            args.max_steps, args.epochs, args.minutes = self.state.max_steps, None, None
        if self._average:
            self._average.load(checkpoint)
        log.info(f"Resuming from step {facts['step']}.")
        return facts

    def _longer(self, step: int) -> int:
        """Return the length for which the arguments' budget is enough, if a run has ended at this step."""
        limits, clock, minutes = self._step_limits(), self.pace.clock, self.args.minutes
        if minutes and minutes <= (clock.minutes or 0):
            return step
        clock.minutes, clock.most_steps = minutes, min(limits, default=None)
        if minutes:
            limits.append(int(step * 60 * minutes / clock.seconds))
        return min(limits)

    # The best model

    def evaluate(self, eval_dataset: Data | None = None, *args: Any, **kwargs: Any) -> dict[str, float]:
        """Score the model, and during training keep it if it is the best so far."""
        started, metrics = self.pace.read().seconds, super().evaluate(eval_dataset, *args, **kwargs)
        if self.is_in_train and eval_dataset is None:
            self._keep_if_best(metrics)
            self.progress.restart_clock()
            self.pace.clock.seconds_per_evaluation = self.pace.read().seconds - started
        return metrics

    def _dev_sample(self, sentences: int) -> DevSet:
        """Return about so many dev sentences in all, of the pairs that decide."""
        deciding = [one for one in self._dev.bitexts if one.pair in self._dev_set] if self._dev else []
        return dev_set(deciding, -(-sentences // len(self._dev_set)))

    def _tune_search(self) -> None:
        if not (self.args.tuning_sentences and self._dev_set):
            return
        self.search = choose_search(self.checkpoint, self._dev_sample(self.args.tuning_sentences), self.accelerator)
        if self.search:
            self.network.generation_config.tuned_search = self.search
        if self.search and self.args.should_save and not self.has_adapter:
            store_search(self.search, Path(self.args.output_dir))
        self.accelerator.wait_for_everyone()

    def _weights_to_score(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return self._average.applied() if self._average and self.is_in_train else nullcontext()

    def _keep_if_best(self, metrics: dict[str, float]) -> None:
        name, state, args = f"eval_{self.args.metric_for_best_model}", self.state, self.args
        if name not in metrics:
            raise UserError(f"metric_for_best_model is not among the metrics, which are: {', '.join(metrics)}.")
        is_last = state.global_step >= state.max_steps
        would_end = is_last or is_out_of_patience(state, args)
        if is_new_best(metrics[name], state, args) or (would_end and self._translates_better()):
            state.best_metric, state.best_global_step = metrics[name], state.global_step
            self._keep_model()
        elif would_end and not is_last:
            log.info(f"Stopping early: the dev score has not improved in {args.patience} evaluations.")
            self._signals.stopped_by = 0
            self.control.should_save = self.control.should_training_stop = True

    def _translates_better(self) -> bool:
        sentences, kept = self.args.selection_sentences, self.state.best_global_step
        if not sentences or kept is None or self.args.metric_for_best_model != "loss" or self.has_adapter:
            return False
        with self._weights_to_score():
            dev = self._dev_sample(sentences)
            return translates_better(self.checkpoint, Path(self.args.output_dir), kept, dev, self.accelerator)

    def _after_step(self, control: TrainerControl) -> None:
        if reports(control):
            self._check_finite()
        is_last = control.should_training_stop and not self._signals.stopped_by
        control.should_evaluate |= is_last and self.state.best_global_step == 0  # or nothing might compete with it
        if is_last and self.state.best_metric is None and not control.should_evaluate:
            self._keep_model()  # with no dev score to choose by, the last model is the result

    def _check_finite(self) -> None:
        total = self._loss_sum + torch.nn.utils.get_total_norm([w for w in self.model.parameters() if w.requires_grad])
        self._loss_sum.zero_()
        if not self.accelerator.gather(total.detach()[None]).isfinite().all():
            raise UserError(
                f"Training diverged by step {self.state.global_step}: the loss or the weights are not finite, and "
                "were not saved. Try a lower training.learning_rate, in a new folder."
            )

    def _keep_model(self) -> None:
        with self._weights_to_score():
            self._write(Path(self.args.output_dir))

    def _mark_untrained(self, step: int) -> None:
        """Have the config say which targets and pieces the weights of this step are not trained for."""
        config = self.network.config
        config.untrained_targets, config.untrained_pieces, config.trained_pairs = self._untrained_before
        if step > 0 and self._train:
            config.untrained_targets, config.untrained_pieces = untrained_targets(self.network, self._train), None
            if config.trained_pairs or not self.was_trained:  # or else what the parent knows is not known
                config.trained_pairs = with_trained_pairs(config, self._train)

    def _warn_of_losses(self) -> None:
        """Say at the start what a fine-tuning puts at risk."""
        if not (self.was_trained and self._train):
            return
        if forgotten := what_is_forgotten(self.network, self._train):
            log.warning(forgotten)
        if 0 < (sentences := sum(map(len, self._dev_set.values()))) < FEWEST_DEV_SENTENCES:
            log.warning(
                f"Dev is too small, at {sentences}, to tell whether the model gets better or worse on other text. Add "
                "the data that it was trained on, or a dev file."
            )

    # Saving

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model whole or not at all, and with no pickle. The trainer's own folder is checked and locked."""
        folder, out = TrainerFolder(Path(self.args.output_dir)), Path(output_dir or self.args.output_dir)
        if self.is_in_train or out.resolve() != folder.path.resolve():
            return self._write(out)
        with folder.claimed():
            if not self.state.global_step:
                folder.check_unused()
            folder.record()
            return self._write(out)

    def _write(self, out: Path) -> None:
        if not self.args.should_save:
            return
        step = self.result_step if self._holds_result else self.state.global_step
        self._mark_untrained(step)
        with atomic_files(out, last="config.json") as folder:
            if self.has_adapter:
                save_adapter(self.model, self.adapter_tables, folder)
                self.processing_class.save_pretrained(folder)
            else:
                write_model(Checkpoint(self.model, self.processing_class), folder)
                # With a moving average, the weights of a checkpoint are not those that were scored.
                self.write_card(folder, out, {} if self._average and self._is_staging else self.dev_scores_at(step))

    # Transformers has no public hook for where a checkpoint is written, nor for the moment when it is complete.

    @property
    def _resume_points(self) -> Path:
        return Path(self.args.output_dir, "checkpoints")

    def _get_output_dir(self, trial: object) -> str:
        return str(resume_points.staging(self._resume_points) if self._is_staging else self._resume_points)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        step, staging = self.state.global_step, resume_points.staging(self._resume_points)
        with resume_points.saving(self._resume_points, cleans=self.args.should_save):
            self.accelerator.wait_for_everyone()
            self._is_staging = True
            try:
                super()._save_checkpoint(model, trial)
            finally:
                self._is_staging = False
            self.state.best_model_checkpoint = None  # it would name the staging folder
            self.accelerator.wait_for_everyone()
            if self.args.should_save:
                staged = staging / f"checkpoint-{step}"
                self.state.save_to_json(str(staged / TRAINER_STATE_NAME))
                if self._average:
                    self._average.save(staged)
                finished = self.control.should_training_stop and not self._signals.stopped_by
                facts = {"step": step, "finished": finished, "tally": asdict(self.progress.tally)}
                facts |= {"clock": asdict(self.pace.read()), "replanned": self.args.replanned}
                resume_points.publish(staged, self._resume_points, self.args.save_total_limit, **facts)
