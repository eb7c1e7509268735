"""`mlmt train`: from a recipe to a folder with a model."""

import logging
from pathlib import Path
from typing import Any

from hf_mlmt.analysis.encoder_advice import MINUTES_WORTH_A_NOTICE, encoder_advice, with_command
from hf_mlmt.analysis.measured_plan import with_measured_plan
from hf_mlmt.analysis.run_summary import summarize
from hf_mlmt.checkpoints.opening import open_parent
from hf_mlmt.checkpoints.transfer import ready_for
from hf_mlmt.data.inspection import warn_before_training
from hf_mlmt.hardware import processes
from hf_mlmt.publish.hub import destination_of, push_once
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.shrinking.run import cut_and_heal
from hf_mlmt.storage.run_folder import RunFolder
from hf_mlmt.training import recipe_run
from hf_mlmt.training.corpora.back_translation import back_translate
from hf_mlmt.training.corpora.parent_data import with_parent_data
from hf_mlmt.training.corpora.reading import corpus_to_train_on
from hf_mlmt.training.recipes import check_recipe, processes_for
from hf_mlmt.training.run import Run, Status

log = logging.getLogger(__name__)


def train(request: Recipe, out: Path, may_extend: bool = True, keeps_parent: bool = True) -> dict[str, Any]:
    """Train, resume, or find the run done, and upload its model if the recipe says so.

    Args:
        request: The settings that the user chose. With `model.keep`, the parent is shrunk.
        out: The run's folder.
        may_extend: Whether a finished run goes on if the request differs from its own only by a larger budget.
        keeps_parent: Whether a fine-tuning may also train on its parent's data, and a text encoder may be advised.
            An experiment wants neither.

    Returns:
        The run's summary.
    """
    check_recipe(request)
    destination = destination_of(request, out)
    if request.model.keep:
        summary = cut_and_heal(request, out, may_extend)
    else:
        if keeps_parent:
            with processes_for(request).main_process_first():
                request = with_parent_data(request, out)
        summary = _train(request, out, may_extend, gives_advice=keeps_parent)
    if destination and processes().is_main_process:
        push_once(out, destination)
    return summary


def _train(request: Recipe, out: Path, may_extend: bool = False, gives_advice: bool = False) -> dict[str, Any]:
    with processes_for(request).main_process_first():
        corpus = corpus_to_train_on(request, out)
    parent = open_parent(request.training.init_from) if request.training.init_from else None
    folder = RunFolder(out)

    with Run.open(folder, recipe_run.request_for(request, corpus, parent, folder, may_extend)) as run:
        if run.status is Status.DONE:
            return recipe_run.finished_summary(run)
        sizes = {pair: len(corpus["train"].of(pair)) for pair in corpus.pairs}
        advice = encoder_advice(request, sizes) if gives_advice else None
        if processes().is_main_process:
            warn_before_training(corpus)
            if advice and run.status is Status.NEW and (request.training.minutes or 0) >= MINUTES_WORTH_A_NOTICE:
                log.info(with_command(advice, request, out))
        minutes_spent = back_translate(run, request, corpus, _train)

        recipe, reasons = recipe_run.settings_of(run, request, corpus, parent, minutes_spent)
        if parent and recipe.model.budget:
            parent = ready_for(parent, corpus)
            recipe = with_measured_plan(recipe, parent, corpus)
        recipe = recipe_run.agreed(recipe, corpus)

        trainer = recipe_run.build_trainer(run, recipe, corpus, parent)
        del parent  # This frees the weights that the new model does not use.
        outcome = recipe_run.train_by_recipe(run, trainer, recipe, reasons)

        summary = summarize(trainer, outcome, corpus["dev"])
        if advice:
            summary["encoder_advice"] = advice._asdict()
        run.finish(summary)
        return summary
