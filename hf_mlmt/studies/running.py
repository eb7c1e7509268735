"""`mlmt run` for a recipe with a study."""

from pathlib import Path

from hf_mlmt.checkpoints.opening import check_model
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


def _hub_commits(data: DataSettings) -> DataSettings:
    """Return the sources that are on the Hub, each with the commit that it has now."""
    if not any(is_on_hub(as_source(source)) for source in data.source):
        return DataSettings()
    commits = Corpus(data).inventory.revisions
    return DataSettings(source=[recorded_source(data.source[position], commit) for position, commit in commits.items()])
