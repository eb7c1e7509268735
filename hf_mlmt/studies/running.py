"""`mlmt run` for a recipe with a study."""

from pathlib import Path

from hf_mlmt.checkpoints.opening import check_model, is_text_encoder
from hf_mlmt.checkpoints.recipes import recorded_source
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.sources import is_on_hub
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import claim_for_all
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import as_source
from hf_mlmt.storage.study_folder import MARKER, StudyFolder, with_reading_rules
from hf_mlmt.studies.planning import STUDIES, plan_study, with_plans_read
from hf_mlmt.studies.results import write_results
from hf_mlmt.studies.runner import StudyRunner
from hf_mlmt.studies.study import Study
from hf_mlmt.training.corpora.reading import read_like, trained_with
from hf_mlmt.training.recipes import processes_for

DEFAULT_STORE = "study-runs"  # beside the study's folder


def run_study(recipe: Recipe, out: Path) -> str:
    """Carry a study out, and write its results into `out`. The first process gets them as Markdown."""
    recipe = with_plans_read(recipe)
    planned = plan_study(recipe)
    settings = planned.settings
    state = processes_for(recipe)
    if not recipe.data.source:
        raise UserError("This study needs a corpus. Name it as in data.source=my-corpus.")

    _check_text_encoders(planned)

    folder = StudyFolder(out)
    data = recipe.data
    if settings.parent:
        check_model(settings.parent)
        data = read_like(data, trained_with(settings.parent))
    kept = folder.kept_data() or _hub_commits(data)
    data = with_reading_rules(read_like(data, kept), kept)

    store = Path(settings.store or out.parent / DEFAULT_STORE)
    run_count = len(planned.runs) if planned.is_exact else None
    study = StudyRunner(recipe.model_copy(update={"data": data}), store, run_count)
    with claim_for_all(out, MARKER):
        if state.is_main_process:
            folder.begin(settings.name, kept)
        study.scored_languages()  # A wrong language fails here, before the first run.
        STUDIES[settings.name](study)
        return write_results(study, recipe, out) if state.is_main_process else ""


def _check_text_encoders(study: Study) -> None:
    """Refuse a model of the wrong kind before the first run. Only its config is read."""
    settings = study.settings
    if settings.encoder and not is_text_encoder(settings.encoder):
        raise UserError(f"{settings.encoder} has a decoder, so name it in study.parent and not in study.encoder.")
    # The conditions that start a side from nothing would give these parents a random text encoder.
    start = settings.parent or study.base.training.init_from
    if settings.name == "transfer" and start and is_text_encoder(start):
        raise UserError(f"{start} is a text encoder, which the transfer study takes as study.encoder.")


def _hub_commits(data: DataSettings) -> DataSettings:
    """Return the sources that are on the Hub, each with the commit that it has now."""
    if not any(is_on_hub(as_source(source)) for source in data.source):
        return DataSettings()
    commits = Corpus(data).inventory.revisions
    return DataSettings(source=[recorded_source(data.source[position], commit) for position, commit in commits.items()])
