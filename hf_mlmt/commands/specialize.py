"""`mlmt specialize`: give a model's languages weights of their own, and fine-tune it if there is data."""

from pathlib import Path
from typing import Any

from hf_mlmt.analysis.folder import AnalysisFolder
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.checkpoints.plans import uniform_plan
from hf_mlmt.checkpoints.recipes import stored_recipe
from hf_mlmt.checkpoints.specialize import DEFAULT_SHARING
from hf_mlmt.checkpoints.specialize import specialize as split_model
from hf_mlmt.commands.train import train
from hf_mlmt.errors import UserError
from hf_mlmt.publish.derived import save_derived
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.settings.model import ModelSettings
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.training.recipes import check_split


def specialize(recipe: Recipe, out: Path, analysis: Path | None) -> dict[str, Any] | None:
    """Split the model in `training.init_from`, and return the summary of the fine-tuning, if there is any."""
    if analysis is not None:
        recipe = _with_groups_of(analysis, recipe)
    asked = recipe.model.model_fields_set
    asks_only_for_plan = "groups" not in asked and not asked.isdisjoint({"plan", "budget"})
    if "sharing" not in asked and not asks_only_for_plan:
        recipe = recipe.updated(model={"sharing": DEFAULT_SHARING})
    if recipe.data.source:
        return train(recipe, out)
    if recipe.data.model_fields_set or recipe.training.model_fields_set != {"init_from"}:
        raise UserError("Pairs and settings are for fine-tuning, which needs --data.")
    _split_without_training(recipe.model, str(recipe.training.init_from), out)
    return None


def _with_groups_of(analysis: Path, recipe: Recipe) -> Recipe:
    if recipe.model.groups:
        raise UserError("Give --groups or --analysis, not both.")
    groups = AnalysisFolder(analysis).recommended_groups()
    if groups is None:
        raise UserError(f"The analysis in {analysis} found no clear clusters. To choose your own, use --groups.")
    return recipe.updated(model={"groups": groups})


def _split_without_training(settings: ModelSettings, parent: str, out: Path) -> None:
    check_split(settings)
    model, tokenizer = open_transformer(parent)
    plan = settings.plan
    if settings.budget:  # there is no text to measure a plan on
        plan = uniform_plan(model.config, model.config.offered_targets(), settings.budget)
    sharing = settings.sharing if "sharing" in settings.model_fields_set else None
    split = split_model(model, settings.groups, sharing, plan)

    # The weights are still the parent's, and so is how they were made and how their text is read.
    recipe = stored_recipe(parent)
    if recipe is not None:
        config = split.config
        changes = {"sharing": config.sharing, "groups": config.language_groups, "plan": config.plan}
        recipe = recipe.updated(model=changes)
    save_derived(Checkpoint(split, tokenizer), out, Provenance.of(recipe, parent))
