"""`mlmt run` for a recipe with a study."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hf_mlmt.analysis.report.heat_maps import titled_agreement_maps
from hf_mlmt.analysis.report.svg import draw
from hf_mlmt.checkpoints.recipes import recorded_model, recorded_source
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.sources import is_on_hub
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import claim_for_all
from hf_mlmt.model.sharing.plan import shared_parts
from hf_mlmt.publish.provenance import public_recipe
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.loading import explain
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import as_source
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.versions import is_ours, read_json, write_json
from hf_mlmt.studies import plot, tables
from hf_mlmt.studies.agreement import agreement
from hf_mlmt.studies.clusters import clusters
from hf_mlmt.studies.dry_run import DryRun
from hf_mlmt.studies.helpers import helpers
from hf_mlmt.studies.related import related
from hf_mlmt.studies.runner import StudyRunner
from hf_mlmt.studies.sharing import sharing
from hf_mlmt.studies.specialize import specialize
from hf_mlmt.studies.study import Run, Study
from hf_mlmt.studies.transfer import transfer
from hf_mlmt.training.corpora.reading import read_like
from hf_mlmt.training.recipes import check_recipe, processes_for

STUDIES: dict[str, Callable[[Study], None]] = {
    study.__name__: study for study in (transfer, agreement, related, clusters, sharing, specialize, helpers)
}
MARKER, STORE = "study.json", "study-runs"


def plan_study(recipe: Recipe) -> DryRun:
    """Check the settings, and list the runs without reading any data."""
    plan = DryRun(recipe)
    if (recipe.training.model_extra or {}).get("push_to_hub"):
        raise UserError("A study uploads nothing: leave out training.push_to_hub.")
    if recipe.training.init_from and plan.settings.name not in ("specialize", "helpers"):
        raise UserError(f"The {plan.settings.name} study trains from nothing: leave out training.init_from.")
    shared_parts(plan.settings.sharing)
    parent = Run("", plan.into(), 0)
    for run in (parent, Run("", plan.into(), 0, parent)):
        try:
            check_recipe(Recipe.model_validate({"data": {"source": "any", "pairs": run.pairs}, **plan.sections(run)}))
        except ValidationError as error:
            raise UserError(f"In study.tuning: {explain(error)}") from None
    STUDIES[plan.settings.name](plan)
    return plan


def run_study(recipe: Recipe, out: Path) -> str:
    """Carry a study out, write its results, and return its tables as Markdown."""
    assert recipe.study is not None
    planned, state = plan_study(recipe), processes_for(recipe)
    if not recipe.data.source:
        raise UserError("This study needs a corpus. Name it as in data.source=my-corpus.")
    store = Path(recipe.study.store or out.parent / STORE)
    lasting = _lasting_data(out, recipe.data)
    data = read_like(recipe.data, lasting).model_dump(exclude_unset=True) | {"reader_version": lasting.reader_version}
    study = StudyRunner(recipe.updated(data=data), store, len(planned.runs) if planned.is_exact else None)
    with claim_for_all(out, MARKER):
        if state.is_main_process:
            if (out / MARKER).exists() and (before := read_json(out / MARKER)["name"]) != study.settings.name:
                raise UserError(f"{out} holds the study '{before}'. Use a new folder.")
            write_json(out / MARKER, {"name": study.settings.name, "data": lasting.model_dump(exclude_defaults=True)})
        study.scored_languages()  # a wrong one fails before the first run
        STUDIES[study.settings.name](study)
        return _write(study, recipe, out) if state.is_main_process else ""


def _lasting_data(out: Path, data: DataSettings) -> DataSettings:
    """Return what a study keeps of its data settings, since it finds its finished runs by their sentences.

    That is the commit of each dataset on the Hub, and the rules of format version 1 if it began then.
    """
    before = read_json(out / MARKER) if is_ours(out / MARKER) else {}
    if before or not any(is_on_hub(as_source(source)) for source in data.source):
        return DataSettings.model_validate(before.get("data", {}))
    commits = Corpus(data).inventory.revisions
    return DataSettings(source=[recorded_source(data.source[position], commit) for position, commit in commits.items()])


def _write(study: StudyRunner, recipe: Recipe, out: Path) -> str:
    recorded = recipe.updated(data={"source": [recorded_source(source) for source in recipe.data.source]})
    if parent := recipe.training.init_from:
        recorded = recorded.updated(training={"init_from": recorded_model(parent)})
    settings = public_recipe(recorded).model_dump(exclude_none=True)
    results: dict[str, Any] = {"study": study.settings.name, "split": study.settings.split, "recipe": settings}
    results["comparable"] = (
        study.settings.comparable and recipe.data.detokenize is False and study.settings.split == "test"
    )
    results |= {"rows": study.rows(), "agreement": study.agreements, "notes": study.notes}
    found = tables.all_tables(results)
    write_json(out / "results.json", results)
    write_text(out / "results.md", markdown := tables.to_markdown(found, study.notes))
    write_text(out / "results.tex", tables.to_latex(found))
    write_text(out / "results.svg", plot.to_svg(results["rows"]))
    for condition, figure in titled_agreement_maps(study.heat_maps).items():
        name = re.sub(r"[^\w+]+", "-", condition)
        write_text(out / "agreement" / f"{name}.svg", draw(figure))
    return markdown
