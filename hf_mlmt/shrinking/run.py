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
from hf_mlmt.shrinking.choosing import check_size
from hf_mlmt.shrinking.distilling import Translations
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
from hf_mlmt.translation.translator import Translator

CUT = "cut.json"
PAIRS = "pairs"  # the name of an input


def cut_and_heal(request: Recipe, out: Path, may_extend: bool) -> dict[str, Any]:
    """Shrink the model in `training.init_from`, or resume that, or find it done. Return the run's summary."""
    folder = RunFolder(out)
    state = processes_for(request)
    whole = open_transformer(str(request.training.init_from))
    check_size(whole.config, request.model.keep or 1)
    translations = Translations(out / SHRINKING)
    request = translations.taken_from(request)
    _translate_once(whole, request, folder, translations)
    request = translations.added_to(request)
    with state.main_process_first():
        corpus = corpus_to_train_on(request, out)

    # An ordinary run would take the monolingual text for one to back-translate.
    parallel_request = request.updated(data={"monolingual": None})
    with Run.open(folder, recipe_run.request_for(parallel_request, corpus, whole, folder, may_extend)) as run:
        if run.status is Status.DONE:
            return recipe_run.finished_summary(run)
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
        minutes_spent = cut["minutes"] + translations.minutes()

        recipe, reasons = recipe_run.settings_of(run, request, corpus, small, minutes_spent)
        recipe = recipe_run.agreed(recipe, corpus)
        trainer = recipe_run.build_trainer(run, recipe, corpus, small)
        outcome = recipe_run.train_by_recipe(run, trainer, recipe, reasons)
        summary = summarize(trainer, outcome, corpus["dev"]) | {"cut": cut}
        run.finish(summary)
        return summary


def _translate_once(whole: Checkpoint, request: Recipe, folder: RunFolder, translations: Translations) -> None:
    """Mark the folder and have the whole model translate, unless a run has begun with these translations already."""
    with processes().main_process_first():
        pairs = source_text.pairs_of(request.data)
    check_translates(whole.config, pairs, str(request.training.init_from))
    files = source_text.files_of(request.data, pairs)
    inputs = {PARENT: weights_fingerprint(whole.model), PAIRS: digest(pairs)}
    if files:
        inputs[MONOLINGUAL] = digest({language: list(map(file_digest, paths)) for language, paths in files.items()})

    with claimed(folder, refuses_progress=False):
        has_begun = folder.record() is not None
        record = folder.shrinking_record()
        processes().wait_for_everyone()  # No process writes before all have read.
        if has_begun:  # `Run.open` compares the settings and the parallel text.
            change = record.changed_input(inputs) if record else "it was no shrinking"
            if change:
                raise different_run(folder.path, change)
        elif processes().is_main_process:
            corpus = source_text.parallel_text(request, pairs, files, folder.path)
            texts = source_text.source_texts(request, pairs, files, corpus)
            if corpus and all(corpus.available("train").of(pair) for pair in corpus.pairs):
                warn_before_training(corpus)
            translator = Translator(whole)
            translator.prepare_for(pairs)
            settings = without_defaults(request.flat())
            RunFolder(translations.folder).write(RunRecord(settings, settings, inputs))
            translations.write(translator, inputs[PARENT], texts, request)
        processes().wait_for_everyone()
