"""The steps of a run with `model.keep`. Once the model is cut, it is an ordinary fine-tuning."""

from pathlib import Path
from time import perf_counter
from typing import Any

from hf_mlmt.analysis.run_summary import summarize
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.data.inspection import warn_before_training
from hf_mlmt.hardware import processes
from hf_mlmt.settings.recipe import Recipe, without_defaults
from hf_mlmt.shrinking import source_text
from hf_mlmt.shrinking.narrowing import check_translates, narrowed
from hf_mlmt.shrinking.pruning import pruned
from hf_mlmt.storage.digests import digest, file_digest
from hf_mlmt.storage.fingerprints import weights_fingerprint
from hf_mlmt.storage.run_folder import SHRINKING, RunFolder
from hf_mlmt.storage.run_record import MONOLINGUAL, PARENT, RunRecord
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training import recipe_run
from hf_mlmt.training.corpora.reading import corpus_to_train_on
from hf_mlmt.training.recipes import processes_for
from hf_mlmt.training.run import Run, Status, claimed, different_run

CUT = "cut.json"
TRANSLATED = "translated.json"


def cut_and_heal(request: Recipe, out: Path, may_extend: bool) -> dict[str, Any]:
    """Shrink the model in `training.init_from`, or resume that, or find it done. Return the run's summary."""
    folder = RunFolder(out)
    state = processes_for(request)
    whole = open_transformer(str(request.training.init_from))
    request = _with_translated_text(request, whole, folder)
    with state.main_process_first():
        corpus = corpus_to_train_on(request, out)

    with Run.open(folder, recipe_run.request_for(request, corpus, whole, folder, may_extend)) as run:
        if run.status is Status.DONE:
            return recipe_run.finished_summary(run)
        if state.is_main_process:
            warn_before_training(corpus)
        small = None
        if run.origin.resume_point is None:
            started = perf_counter()
            whole = narrowed(whole, corpus, request.model.keep or 1)
            small, cut = pruned(whole, corpus["train"], request)
            if state.is_main_process:
                write_json(out / SHRINKING / CUT, cut | {"minutes": (perf_counter() - started) / 60})
            state.wait_for_everyone()
        del whole
        cut = read_json(out / SHRINKING / CUT)
        minutes_spent = cut["minutes"] + read_json(out / SHRINKING / TRANSLATED)["minutes"]

        recipe, reasons = recipe_run.settings_of(run, request, corpus, small, minutes_spent)
        recipe = recipe_run.agreed(recipe, corpus)
        trainer = recipe_run.build_trainer(run, recipe, corpus, small)
        outcome = recipe_run.train_by_recipe(run, trainer, recipe, reasons)
        summary = summarize(trainer, outcome, corpus["dev"]) | {"cut": cut}
        run.finish(summary)
        return summary


def _with_translated_text(request: Recipe, whole: Checkpoint, folder: RunFolder) -> Recipe:
    """Mark the folder, and have the whole model translate any source text, unless the run has begun with it already."""
    with processes().main_process_first():
        pairs = source_text.pairs_of(request.data)
    check_translates(whole.config, pairs, str(request.training.init_from))
    files = source_text.files_by_pair(request.data, pairs)
    inputs = {PARENT: weights_fingerprint(whole.model)}
    if files:
        inputs[MONOLINGUAL] = digest({str(pair): list(map(file_digest, paths)) for pair, paths in files.items()})
    subfolder = folder.path / SHRINKING

    with claimed(folder, refuses_progress=False):
        has_begun = folder.record() is not None
        record = folder.shrinking_record()
        processes().wait_for_everyone()  # No process writes before all have read.
        if has_begun and files:
            # Without monolingual text, `Run.open` compares all that there is.
            change = record.changed_input(inputs) if record else "it was no shrinking"
            if change:
                raise different_run(folder.path, change)
        if not has_begun and processes().is_main_process:
            settings = without_defaults(request.flat())
            RunFolder(subfolder).write(RunRecord(settings, settings, inputs))
            minutes = source_text.write_translations(whole, inputs[PARENT], request, files, subfolder) if files else 0
            write_json(subfolder / TRANSLATED, {"minutes": minutes})
        processes().wait_for_everyone()
    return source_text.with_translations(request, list(files), subfolder) if files else request
