"""Checking a study's recipe and listing its runs, without reading any data."""

from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from hf_mlmt.errors import UserError
from hf_mlmt.model.sharing.strategies import shared_parts
from hf_mlmt.settings.loading import explain, load_plan
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.studies.dry_run import DryRun
from hf_mlmt.studies.experiments.agreement import agreement
from hf_mlmt.studies.experiments.clusters import clusters
from hf_mlmt.studies.experiments.helpers import helpers
from hf_mlmt.studies.experiments.related import related
from hf_mlmt.studies.experiments.sharing import sharing
from hf_mlmt.studies.experiments.shrink import shrink
from hf_mlmt.studies.experiments.specialize import specialize
from hf_mlmt.studies.experiments.transfer import transfer
from hf_mlmt.studies.study import Study, StudyRun
from hf_mlmt.training.recipes import check_recipe

STUDIES: dict[str, Callable[[Study], None]] = {
    "transfer": transfer,
    "agreement": agreement,
    "related": related,
    "clusters": clusters,
    "sharing": sharing,
    "specialize": specialize,
    "helpers": helpers,
    "shrink": shrink,
}
_WITH_PARENT = ("transfer", "related", "clusters", "specialize", "shrink")
_WITH_CUSTOM_CONDITIONS = ("sharing", "specialize")


def plan_study(recipe: Recipe) -> DryRun:
    """Check the settings, and list the runs."""
    study = DryRun(with_plans_read(recipe))
    if (recipe.training.model_extra or {}).get("push_to_hub"):
        raise UserError("A study uploads nothing: leave out training.push_to_hub.")
    shared_parts(study.settings.sharing)
    _check_parent(study)
    _check_encoder(study)
    _check_run_settings(study)
    _check_custom_conditions(study)
    STUDIES[study.settings.name](study)
    return study


def with_plans_read(recipe: Recipe) -> Recipe:
    """Return the recipe with each custom condition's plan in place of the name of its file."""
    assert recipe.study is not None
    if not recipe.study.custom:
        return recipe
    custom = {}
    for name, condition in recipe.study.custom.items():
        custom[name] = condition.given()
        if isinstance(condition.plan, str):
            if not Path(condition.plan).is_file():
                raise UserError(f"In study.custom, the plan of '{name}' is no file: {condition.plan}.")
            custom[name]["plan"] = load_plan(Path(condition.plan))
    return recipe.updated(study={"custom": custom})


def _check_parent(study: Study) -> None:
    if not study.settings.parent:
        return
    if study.settings.name not in _WITH_PARENT:
        raise UserError(
            f"The {study.settings.name} study has no parent. To start each of its runs from a pretrained model, "
            "use training.init_from in place of study.parent."
        )
    if study.base.training.init_from:
        raise UserError(
            "study.parent uses a model as it is, and training.init_from first fine-tunes one on all the study's pairs. "
            "Leave one of them out."
        )


def _check_encoder(study: Study) -> None:
    settings = study.settings
    if not settings.encoder:
        return
    if settings.name != "transfer":
        raise UserError(
            f"study.encoder is for the transfer study. To start {settings.name} from a text encoder, use "
            "training.init_from."
        )
    if settings.trained_layers >= settings.encoder_layers:
        raise UserError("study.trained_layers must be fewer than study.encoder_layers.")


def _check_run_settings(study: Study) -> None:
    """Check the settings of a run without a parent, and of one with."""
    parent = StudyRun("parent", study.pairs("into"), seed=0)
    _check_run(study, parent)
    try:
        _check_run(study, StudyRun("child", parent.pairs, seed=0, parent=parent))
    except ValidationError as error:
        raise UserError(f"In study.tuning: {explain(error)}") from None


def _check_custom_conditions(study: Study) -> None:
    settings = study.settings
    if settings.name not in _WITH_CUSTOM_CONDITIONS and (settings.custom or settings.owners == "sources"):
        key = "study.custom" if settings.custom else "study.owners"
        raise UserError(f"{key} is for the studies sharing and specialize, and not for {settings.name}.")
    if settings.owners == "sources" and not settings.custom:
        raise UserError(
            "study.owners=sources needs a plan to compare, as in "
            "'study.custom={own_ffn: {plan: {encoder.*.ffn: {each_source: 8}}}}'."
        )
    for name, model in study.custom_conditions().items():
        try:
            _check_run(study, StudyRun(name, study.pairs("out_of"), seed=0, model=model))
        except UserError as error:
            raise UserError(f"In study.custom, '{name}': {error}") from None


def _check_run(study: Study, run: StudyRun) -> None:
    check_recipe(Recipe.model_validate({"data": {"source": "any", "pairs": run.pairs}, **study.sections(run)}))
