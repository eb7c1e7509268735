"""The steps of a run that is given as a recipe, as in `mlmt train`."""

import logging
from collections.abc import Mapping
from typing import Any

from accelerate.utils import broadcast_object_list

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.low_rank import LowRank, unmerge
from hf_mlmt.checkpoints.opening import fingerprint_of, open_model
from hf_mlmt.checkpoints.specialize import refuse_if_nothing_is_split
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.monolingual import monolingual_files
from hf_mlmt.hardware import processes
from hf_mlmt.model.checking.confidence import CONFIDENCE
from hf_mlmt.model.decoding.tuned_search import TUNED_SEARCH
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.recipe import RECIPE, Recipe, without_defaults
from hf_mlmt.settings.resolving import Resolved
from hf_mlmt.settings.training import BUDGETS
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.digests import digest, file_digest
from hf_mlmt.storage.resume_points import LOW_RANK
from hf_mlmt.storage.run_folder import SUMMARY, RunFolder
from hf_mlmt.storage.run_record import MONOLINGUAL, PARENT, SENTENCES
from hf_mlmt.storage.versions import read_json
from hf_mlmt.training import result
from hf_mlmt.training.conducting import Outcome, conduct, schedule_of
from hf_mlmt.training.corpora.back_translation import check_languages
from hf_mlmt.training.corpora.reading import as_recorded
from hf_mlmt.training.defaults import facts_of, resolve
from hf_mlmt.training.recipes import batches_per_step
from hf_mlmt.training.run import Request, Run, Status
from hf_mlmt.training.schedule import Schedule
from hf_mlmt.training.start import starting_model, trainer_for
from hf_mlmt.training.trainer import MlmtTrainer

log = logging.getLogger(__name__)


def request_for(
    recipe: Recipe, corpus: Corpus, parent: Checkpoint | None, folder: RunFolder, may_extend: bool
) -> Request:
    """Check a recipe against its data, and return it with the fingerprints of its inputs."""
    with processes().main_process_first():
        inputs = {SENTENCES: corpus.fingerprint()}
    monolingual = monolingual_files(recipe.data, corpus.targets)
    if monolingual:
        check_languages(monolingual, corpus)
        digests = {language: list(map(file_digest, files)) for language, files in monolingual.items()}
        inputs[MONOLINGUAL] = digest(digests)
    if parent is not None:
        fingerprint = fingerprint_of(str(recipe.training.init_from), parent.model)
        inputs[PARENT] = fingerprint.as_recorded(folder.inputs().get(PARENT))
    elif folder.record() is None and (recipe.model.sharing != "full" or recipe.model.groups):
        refuse_if_nothing_is_split(recipe.model.sharing, recipe.model.groups, corpus.targets)
    return Request(without_defaults(recipe.flat()), inputs, batches_per_step(recipe), may_extend)


def finished_summary(run: Run) -> dict[str, Any]:
    """Return the summary of a run that is done, after making sure that it still has its model."""
    summary = read_json(run.path / SUMMARY)
    if processes().is_main_process:
        step = summary["steps"] if summary["best_step"] is None else summary["best_step"]
        entries = {TUNED_SEARCH: summary.get("search"), CONFIDENCE: summary.get("confidence")}
        result.restore_result(run.path, step, {name: entry for name, entry in entries.items() if entry})
    log.info(f"The run in {run.path} is done already.")
    return summary


def settings_of(run: Run, request: Recipe, corpus: Corpus, parent: Checkpoint | None, minutes_spent: float) -> Resolved:
    """Return a new run's resolved recipe, or the one that the run has recorded, with the budget that is left."""
    budget = request.training.model_dump(include=set(BUDGETS))
    if budget["minutes"]:
        budget["minutes"] = max(budget["minutes"] - minutes_spent, budget["minutes"] / 2)
    record = run.origin.record
    if record is None:
        return resolve(request.updated(training=budget), parent, facts_of(request, corpus["train"], parent))
    recipe = record.continued_by(request)
    if run.status is Status.EXTEND or budget["minutes"]:
        recipe = recipe.updated(training=budget | {"replanned": None})
    return Resolved(recipe, dict(record.reasons))


def build_trainer(run: Run, recipe: Recipe, corpus: Corpus, parent: Checkpoint | None) -> MlmtTrainer:
    """Build the run's model and trainer. The parent is used up."""
    if run.origin.resume_point:
        # A resumed run keeps its own model and vocabulary, whatever would be made of its recipe today.
        checkpoint = open_model(run.origin.resume_point)
        if recipe.training.lora_rank:
            start = starting_model(recipe, corpus, parent)
            unmerge(checkpoint.model, start.model, run.origin.resume_point / LOW_RANK)
    else:
        checkpoint = starting_model(recipe, corpus, parent)
    return trainer_for(recipe, checkpoint, corpus["train"], corpus["dev"], run.path)


def agreed(recipe: Recipe, corpus: Corpus) -> Recipe:
    """Return the first process's recipe, in the form that is recorded. The processes may have measured differently."""
    return broadcast_object_list([as_recorded(recipe, corpus)])[0]


def train_by_recipe(run: Run, trainer: MlmtTrainer, recipe: Recipe, reasons: Mapping[str, str]) -> Outcome:
    """Train to the end, and keep the run's record, recipe and card up to date with its schedule."""
    schedule = schedule_of(run, trainer)
    _record(run, trainer, recipe, reasons, schedule)
    log.info(_announcement(trainer, schedule))
    outcome = conduct(run, trainer, schedule, recipe.training.init_from)
    if schedule.changes:
        _record(run, trainer, recipe, reasons, schedule)
        if processes().is_main_process:
            scores = result.dev_scores_at(trainer, result.result_step(trainer.state))
            result.write_card(trainer, trainer.setup.checkpoint.model, run.path, run.path, scores)
    if trainer.state.best_global_step == 0 and processes().is_main_process:
        log.warning(
            "Fine-tuning never improved the dev score, so the model is saved with the weights that it started with. "
            "Try a lower training.learning_rate or model.dropout, in a new folder."
        )
    return outcome


def _record(run: Run, trainer: MlmtTrainer, recipe: Recipe, reasons: Mapping[str, str], schedule: Schedule) -> None:
    planned = recipe.with_settings(schedule.as_settings() | trainer.states.as_settings())
    if trainer.states.lacks_room:
        reasons = {**reasons, "training.cache_states": "The disk had no room for the states."}
    if recipe.training.max_steps is None:
        reasons = {**reasons, "training.max_steps": _reason_for_steps(recipe, reasons)}
    elif run.status is Status.EXTEND:
        reasons = {key: reason for key, reason in reasons.items() if key != "training.max_steps"}
    trainer.publisher.describe(planned)
    run.record(planned.flat(), reasons)
    if processes().is_main_process:
        write_text(run.path / RECIPE, dump_recipe(planned, reasons=reasons))


def _reason_for_steps(recipe: Recipe, reasons: Mapping[str, str]) -> str:
    budgets = recipe.training.model_dump(include={"epochs", "minutes"}, exclude_none=True)
    described = " and ".join(f"{name}={value:g}" for name, value in budgets.items())
    why_epochs = reasons.get("training.epochs", "") if "epochs" in budgets else ""
    return f"So many steps fit into {described}. {why_epochs}".strip()


def _announcement(trainer: MlmtTrainer, schedule: Schedule) -> str:
    config = trainer.model.config
    args = trainer.args
    steps = "1 step" if schedule.steps == 1 else f"{schedule.steps:,} steps"
    weights = f"{trainer.model.num_parameters():,}"
    if LowRank.of(trainer.model) or config.has_text_encoder:
        weights = f"{trainer.model.num_parameters(only_trainable=True):,} of {weights}"
    return (
        f"Training {weights} weights ({config.d_model} wide, "
        f"{config.encoder_layers}+{config.decoder_layers} layers, {config.vocab_size:,} subwords) on "
        f"{trainer.setup.batch_plan().sentences:,} sentence pairs for {steps}, "
        f"in {args.chosen_precision} on {args.world_size} x {args.device.type}."
    )
