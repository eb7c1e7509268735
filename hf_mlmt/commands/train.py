"""`mlmt train`: from a recipe to a folder with a model."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list
from transformers import set_seed

from hf_mlmt.analysis.interference import measure_interference, obstacle_to_probing
from hf_mlmt.analysis.run_summary import summarize
from hf_mlmt.checkpoints.building import new_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import fingerprint_of, open_model, open_transformer
from hf_mlmt.checkpoints.specialize import refuse_if_nothing_is_split, specialize
from hf_mlmt.checkpoints.transfer import SIDES, freeze_part, from_parent, ready_for
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.inspection import warn_before_training
from hf_mlmt.data.monolingual import monolingual_files
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.model.sharing.plan import plan_sharing
from hf_mlmt.publish.hub import destination_of, push_once
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.publish.trainer import MlmtTrainer
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.training import BUDGETS
from hf_mlmt.storage.digests import digest, file_digest
from hf_mlmt.storage.run_folder import MONOLINGUAL, PARENT, REQUEST, SENTENCES, RunFolder, different_run
from hf_mlmt.training import resume_points
from hf_mlmt.training.corpora import back_translation
from hf_mlmt.training.corpora.back_translation import BackTranslation
from hf_mlmt.training.corpora.parent_data import with_parent_data
from hf_mlmt.training.corpora.reading import as_recorded, corpus_to_train_on
from hf_mlmt.training.defaults import Scale
from hf_mlmt.training.prior import start_from_frequencies
from hf_mlmt.training.recipes import check_recipe, processes_for, resolve, training_arguments
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)


def train(request: Recipe, out: Path, may_extend: bool = True, keeps_parent: bool = True) -> dict[str, Any]:
    """Train, resume, or find the run done, and upload it if asked. Returns its summary.

    With `may_extend`, a finished run goes on if the request differs from its own only by a larger budget. Without
    `keeps_parent`, a fine-tuning gets only the data of the request, as an experiment needs.
    """
    check_recipe(request)
    destination = destination_of(request, out)
    if keeps_parent:
        with processes_for(request).main_process_first():
            request = with_parent_data(request, out)
    summary = _train(request, out, may_extend)
    if destination and processes().is_main_process:
        push_once(out, destination)
    return summary


def _train(request: Recipe, out: Path, may_extend: bool = False) -> dict[str, Any]:
    state, folder = processes_for(request), RunFolder(out)
    with state.main_process_first():
        corpus = corpus_to_train_on(request, out)
        inputs = {SENTENCES: corpus.fingerprint()}
    if files := monolingual_files(request.data, corpus.targets):
        back_translation.check_languages(files, corpus)
        inputs[MONOLINGUAL] = digest({language: list(map(file_digest, own)) for language, own in files.items()})
    parent = None
    if (name := request.training.init_from) is None and folder.begun_with() is None:
        _check_sharing(request, corpus)
    elif name is not None:
        parent = open_transformer(name)
        inputs[PARENT] = fingerprint_of(name, parent.model).as_recorded(folder.inputs().get(PARENT))
    scale = Scale.of(corpus["train"], request.training, state.device, state.num_processes)

    with claim_for_all(out, back_translation.MARKER if files and not (out / REQUEST).exists() else REQUEST):
        state.wait_for_everyone()
        extends = may_extend and folder.differs_only_in_budget(request) and resume_points.has_ended(out / "checkpoints")
        recorded = folder.recorded(request, inputs, scale.batches_per_step, any_budget=extends)
        if recorded is not None and not extends and (summary := folder.summary()) is not None:
            if state.is_main_process:
                step = summary["steps"] if summary["best_step"] is None else summary["best_step"]
                resume_points.restore_result(out, step, summary.get("search"))
            log.info(f"The run in {out} is done already.")
            return summary
        if state.is_main_process:
            warn_before_training(corpus)
        spent = BackTranslation(request, corpus, out).run(inputs, _train) if files else 0.0
        recipe = _with_budget_left(request, recorded, spent, extends)
        if recorded is None:
            scale = Scale.of(corpus["train"], request.training, state.device, state.num_processes) if files else scale
            recipe = resolve(recipe, parent, scale, state.device.type == "cpu")
        if parent and recipe.model.budget:
            recipe = _with_measured_plan(recipe, parent := ready_for(parent, corpus), corpus)
        recipe = broadcast_object_list([as_recorded(recipe, corpus)])[0]
        checkpoint, parent = _starting_model(recipe, corpus, parent, out), None  # which frees what is not used of it
        trainer = _trainer(recipe, corpus, checkpoint, out)
        trainer.parent = name

        def record(planned: Recipe) -> None:
            folder.reopen()
            folder.record(request, inputs, planned, scale.batches_per_step, keeps_request=not extends)
            folder.write_recipe(planned)

        return _run(trainer, recipe, corpus, record, may_extend, extends)


def _with_budget_left(request: Recipe, recorded: Recipe | None, spent: float, extends: bool) -> Recipe:
    """Return the recorded recipe, or else the request, with the budget that is left after so many minutes."""
    budget = request.training.model_dump(include=set(BUDGETS))
    budget["minutes"] = budget["minutes"] and max(budget["minutes"] - spent, budget["minutes"] / 2)
    if recorded is None:
        return request.updated(training=budget)
    return recorded.updated(training=budget | {"replanned": None}) if extends or budget["minutes"] else recorded


def _run(
    trainer: MlmtTrainer,
    recipe: Recipe,
    corpus: Corpus,
    record: Callable[[Recipe], None],
    may_extend: bool,
    extends: bool,
) -> dict[str, Any]:
    """Train in the claimed folder, and finish it."""
    state, out = processes(), Path(trainer.args.output_dir)

    def record_steps() -> None:
        """The steps are known only once the trainer has planned them, and may change until the end."""
        steps = {key: getattr(trainer.args, key) for key in ("max_steps", "replanned", "eval_steps", "save_steps")}
        planned = recipe.updated(training=steps | {"epochs": None, "minutes": None})
        trainer.provenance = Provenance.of(planned, planned.training.init_from)
        state.wait_for_everyone()
        if state.is_main_process:
            record(planned)

    def begin() -> None:
        if extends:
            _check_extension(trainer, out)
        record_steps()
        log.info(_announcement(trainer))

    summary = summarize(trainer, trainer.train_in_claimed_folder(True, may_extend, begin).metrics, corpus["dev"])
    record_steps()
    if state.is_main_process:
        if trainer.args.replanned:  # the card has the recipe
            trainer.write_card(out, out, trainer.dev_scores_at(trainer.result_step))
        _warn_if_unchanged(summary)
        RunFolder(out).finish(summary)
    state.wait_for_everyone()
    return summary


def _check_extension(trainer: MlmtTrainer, out: Path) -> None:
    if (done := trainer.state.global_step) < trainer.state.max_steps:
        raise different_run(out, "it had another budget, and stopped early, so more time would not help it")
    if trainer.args.max_steps <= done:
        raise different_run(out, f"it had another budget, and this one allows no more than its {done:,} steps")


def _check_sharing(recipe: Recipe, corpus: Corpus) -> None:
    if recipe.model.sharing != "full" or recipe.model.groups:
        plan = plan_sharing(recipe.model.sharing, corpus.targets, recipe.model.groups)
        refuse_if_nothing_is_split(plan, corpus.targets)


def _with_measured_plan(recipe: Recipe, parent: Checkpoint, corpus: Corpus) -> Recipe:
    """Return the recipe with a plan in place of its budget."""
    if obstacle := obstacle_to_probing(parent.config, corpus):
        raise UserError(f"No plan can be measured: {obstacle}.")
    parent.model.to(processes().device)
    found = measure_interference(Translator(parent), corpus["train"], corpus["dev"], None, recipe.training.seed)
    if found.is_undertrained:
        log.warning(
            "This model is too little trained on this text for a plan to be sure. Training it on may gain as much."
        )
    return recipe.updated(model={"plan": found.plan(parent.config, recipe.model.budget or 0), "budget": None})


def _starting_model(recipe: Recipe, corpus: Corpus, parent: Checkpoint | None, out: Path) -> Checkpoint:
    """A resumed run keeps its own model and vocabulary, whatever would be made of the recipe today."""
    if resumed := resume_points.latest(out / "checkpoints", quiet=True):
        return open_model(resumed)
    if parent is not None:
        return from_parent(parent, recipe, corpus)
    size, temperature = recipe.model.vocab_size or 0, recipe.data.temperature
    tokenizer = corpus.train_tokenizer(size, temperature) if processes().is_main_process else None
    set_seed(recipe.training.seed)
    model, tokenizer = new_model(recipe, corpus.targets, broadcast_object_list([tokenizer])[0])
    return Checkpoint(specialize(model, plan=recipe.model.plan) if recipe.model.plan else model, tokenizer)


def _trainer(recipe: Recipe, corpus: Corpus, checkpoint: Checkpoint, out: Path) -> MlmtTrainer:
    args, settings, (model, tokenizer) = training_arguments(recipe, out), recipe.training, checkpoint
    loaded = SIDES[settings.load] if settings.init_from else ()
    args.eval_on_start = len(loaded) == 2 if args.eval_on_start is None else args.eval_on_start
    freeze_part(model, settings.freeze, settings.frozen_precision or "float32")
    trainer = MlmtTrainer(
        model, args, train_dataset=corpus["train"], eval_dataset=corpus["dev"], processing_class=tokenizer
    )
    if "decoder" not in loaded:
        start_from_frequencies(model, trainer.batch_plan())
    return trainer


def _announcement(trainer: MlmtTrainer) -> str:
    config, args = trainer.model.config, trainer.args
    precision = "bfloat16" if args.bf16 else "float16" if args.fp16 else "float32"
    return (
        f"Training {trainer.model.num_parameters():,} weights ({config.d_model} wide, "
        f"{config.encoder_layers}+{config.decoder_layers} layers, {config.vocab_size:,} pieces) on "
        f"{trainer.batch_plan().sentences:,} sentence pairs for {args.max_steps:,} steps, "
        f"in {precision} on {args.world_size} x {args.device.type}."
    )


def _warn_if_unchanged(summary: dict[str, Any]) -> None:
    if summary["best_step"] == 0:
        log.warning(
            "Fine-tuning never improved the dev score, so the model is saved with the weights that it started with. "
            "Try a lower training.learning_rate or model.dropout, in a new folder."
        )
