"""Taking a run from where it stands to its result. The command and `MlmtTrainer.train` both do it in this way."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback, TrainerState
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import TrainOutput

from hf_mlmt.checkpoints.low_rank import LowRank
from hf_mlmt.data.filters.noise import listed
from hf_mlmt.model.checking.confidence import CONFIDENCE, Calibration
from hf_mlmt.model.decoding.tuned_search import TUNED_SEARCH
from hf_mlmt.storage import resume_points
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training import planning, result
from hf_mlmt.training.callbacks.average import WeightAverage
from hf_mlmt.training.callbacks.best_model import BestModel
from hf_mlmt.training.callbacks.divergence import StopOnDivergence
from hf_mlmt.training.callbacks.interruption import SaveOnSignal
from hf_mlmt.training.callbacks.pace import EvaluationTimer, Pace
from hf_mlmt.training.callbacks.progress import Progress, Tally
from hf_mlmt.training.callbacks.resume_points import ResumePoints
from hf_mlmt.training.corpora.trained_sentences import record_trained
from hf_mlmt.training.dev.calibration import calibration_on
from hf_mlmt.training.dev.entries import store_entries
from hf_mlmt.training.dev.scores import FEWEST_DEV_SENTENCES
from hf_mlmt.training.dev.search_tuning import Search, choose_search
from hf_mlmt.training.inputs.targets import what_is_forgotten
from hf_mlmt.training.protocol import Trainer
from hf_mlmt.training.run import Run, Status, different_run
from hf_mlmt.training.schedule import Schedule
from hf_mlmt.training.setup import Setup

log = logging.getLogger(__name__)

DROPPED = "dropped.json"


@dataclass(frozen=True)
class Outcome:
    output: TrainOutput  # Its metrics also have the tally, and the step that the run was resumed from.
    schedule: Schedule
    search: Search  # the settings of the beam search that were chosen on dev, if any were
    calibration: Calibration | None = None  # the confidence that was fitted on dev, if one was


def schedule_of(run: Run, trainer: Trainer) -> Schedule:
    """Return the schedule that a run follows from now on. Another budget is refused unless it gives more steps."""
    checkpoint = run.origin.resume_point
    if checkpoint is None:
        return planning.new_schedule(trainer)
    schedule = planning.stored_schedule(checkpoint, trainer)
    step = resume_points.step_of(checkpoint)
    if run.status is Status.EXTEND and step < schedule.steps:
        raise different_run(run.path, "it had another budget, and stopped early, so more time would not help it")
    # A run that was killed just after it was extended has the new budget in its record, but not in its checkpoint.
    if run.request.may_extend and run.status is not Status.DONE and step == schedule.steps:
        planning.extend(schedule, trainer.setup)
    if run.status is Status.EXTEND and step == schedule.steps:
        raise different_run(run.path, f"it had another budget, and this one allows no more than its {step:,} steps")
    return schedule


def conduct(run: Run, trainer: Trainer, schedule: Schedule, parent: str | None, **options: Any) -> Outcome:
    """Make the steps that are left, and leave the result in the run's folder and in the trainer's model.

    Args:
        parent: The name of the model that the run started from.
        options: Go to `Trainer.train`.
    """
    setup = trainer.setup
    checkpoint = run.origin.resume_point
    first_step = 0
    tally = Tally()
    if checkpoint:
        first_step = resume_points.step_of(checkpoint)
        tally = Tally(**read_json(checkpoint / resume_points.MANIFEST)["tally"])
        log.info(f"Resuming from step {first_step}.")
    elif setup.args.should_save:
        _warn_of_risks(setup)
        _record_data(setup, parent)

    if checkpoint and resume_points.is_final(checkpoint) and schedule.last_ending != first_step:
        trainer.state = TrainerState.load_from_json(str(checkpoint / TRAINER_STATE_NAME))
        output = TrainOutput(first_step, 0.0, {})
        if setup.args.should_save and not setup.has_adapter:
            result.restore_result(run.path, result.result_step(trainer.state))
    else:
        output = _fit(trainer, schedule, tally, checkpoint, **options)

    trainer.accelerator.wait_for_everyone()
    result.load_result(setup.model, run.path)
    low_rank = LowRank.of(setup.model)
    if low_rank:
        low_rank.remove()
    setup.before.write_to(setup.checkpoint.model, result.result_step(trainer.state), setup.data.train)
    setup.model.eval()
    output.metrics.update(asdict(tally), resumed_from_step=first_step)
    search = _tune_search(trainer, schedule)
    return Outcome(output, schedule, search, _fit_confidence(trainer, tally))


def _fit(trainer: Trainer, schedule: Schedule, tally: Tally, checkpoint: Path | None, **options: Any) -> TrainOutput:
    setup = trainer.setup
    average = WeightAverage(setup.model, setup.args.ema_decay) if setup.args.ema_decay else None
    if average and checkpoint:
        average.load(checkpoint)
    progress = Progress(tally, trainer.step_sums)
    divergence = StopOnDivergence(trainer)
    unfinished = resume_points.unfinished_at(checkpoint) if checkpoint else None
    signals = SaveOnSignal(trainer, progress, divergence, unfinished)
    # Each callback may rely on what those before it have done at the same step.
    callbacks: list[TrainerCallback | None] = [
        average,
        progress,
        Pace(schedule, tally, trainer.accelerator),
        divergence,
        BestModel(trainer, schedule, average),
        EvaluationTimer(schedule.clock, progress),
        signals,
        ResumePoints(trainer, schedule, tally, average, signals),
    ]
    trainer.compiled_step()  # Compiling takes minutes and leaves nothing to save, so no signal should wait for it.
    try:
        with signals.listening():
            return trainer.fit(schedule, list(filter(None, callbacks)), checkpoint, **options)
    finally:
        progress.close()


def _warn_of_risks(setup: Setup) -> None:
    """Say at the start what a fine-tuning puts at risk."""
    if not setup.before.is_trained or setup.data.train is None:
        return
    forgotten = what_is_forgotten(setup.checkpoint.model, setup.data.train)
    if forgotten:
        log.warning(forgotten)
    dev_sentences = sum(map(len, setup.data.dev_set.values()))
    if 0 < dev_sentences < FEWEST_DEV_SENTENCES:
        log.warning(
            f"Dev is too small, at {dev_sentences}, to tell whether the model gets better or worse on other text. Add "
            "the data that it was trained on, or a dev file."
        )


def _record_data(setup: Setup, parent: str | None) -> None:
    """Record the sentences that the model is trained on, and those that were dropped as noise."""
    train = setup.data.train
    record_trained(setup.out, train.split if train else None, parent)
    dropped = listed(train.noise) if train else None
    if dropped:
        write_json(setup.out / DROPPED, {"pairs": dropped})
        log.warning(f"{setup.out / DROPPED} lists what seems to be no translation. data.keep_noisy=true keeps it.")
    else:
        (setup.out / DROPPED).unlink(missing_ok=True)  # A start that was given up may have left one.


def _tune_search(trainer: Trainer, schedule: Schedule) -> Search:
    setup = trainer.setup
    if not setup.args.tuning_sentences or not setup.data.dev_set:
        return {}
    dev = setup.data.dev_sample(setup.args.tuning_sentences)
    with trainer.states.in_use(setup, schedule.clock.most_steps):
        search = choose_search(setup.checkpoint, dev, trainer.accelerator)
    if search:
        _keep_entry(setup, TUNED_SEARCH, search)
    trainer.accelerator.wait_for_everyone()
    return search


def _fit_confidence(trainer: Trainer, tally: Tally) -> Calibration | None:
    setup = trainer.setup
    dev = setup.data.dev.split if setup.data.dev else None
    calibration = None
    if dev is not None and trainer.accelerator.is_main_process:
        calibration = calibration_on(dev, setup.checkpoint, tally.target_tokens)
    [calibration] = broadcast_object_list([calibration])
    if calibration:
        _keep_entry(setup, CONFIDENCE, asdict(calibration))
    trainer.accelerator.wait_for_everyone()
    return calibration


def _keep_entry(setup: Setup, name: str, entry: object) -> None:
    """Put an entry into the generation config of the model in memory, and of the one in the run's folder."""
    setattr(setup.checkpoint.model.generation_config, name, entry)
    if setup.args.should_save and not setup.has_adapter:
        store_entries({name: entry}, setup.out)
