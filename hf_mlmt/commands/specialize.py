"""`mlmt specialize`: give a model's languages weights of their own, and fine-tune it if there is data."""

from pathlib import Path
from typing import Any

from hf_mlmt.analysis.folder import AnalysisFolder
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.checkpoints.plans import uniform_plan
from hf_mlmt.checkpoints.recipes import stored_recipe
from hf_mlmt.checkpoints.specialize import specialize as split_model
from hf_mlmt.commands.train import train
from hf_mlmt.errors import UserError
from hf_mlmt.publish.derived import save_derived
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.training.recipes import check_split


def specialize(recipe: Recipe, out: Path, analysis: Path | None) -> dict[str, Any] | None:
    """Split the model in `training.init_from`, and return the summary of the fine-tuning, if any."""
    if analysis is not None:
        if recipe.model.groups:
            raise UserError("Give --groups or --analysis, not both.")
        groups = AnalysisFolder(analysis).recommended_groups()
        if groups is None:
            raise UserError(f"The analysis in {analysis} found no clear clusters. To choose your own, use --groups.")
        recipe = recipe.updated(model={"groups": groups})
    asked = recipe.model.model_fields_set
    if "sharing" not in asked and ("groups" in asked or not asked & {"plan", "budget"}):
        recipe = recipe.updated(model={"sharing": "key_query"})
    if recipe.data.source:
        return train(recipe, out)
    if recipe.data.model_fields_set or recipe.training.model_fields_set != {"init_from"}:
        raise UserError("Pairs and settings are for fine-tuning, which needs --data.")
    check_split(settings := recipe.model)
    model, tokenizer = open_transformer(parent := str(recipe.training.init_from))
    plan = settings.plan
    if settings.budget:  # with no text to measure on
        plan = uniform_plan(model.config, model.config.offered_targets(), settings.budget)
    split = split_model(
        model, settings.groups, settings.sharing if "sharing" in settings.model_fields_set else None, plan
    )
    # The weights are still the parent's, and so is how they were made and how their text is read.
    inherited, config = stored_recipe(parent), split.config
    sharing = {"sharing": config.sharing, "groups": config.language_groups, "plan": config.plan}
    save_derived(
        Checkpoint(split, tokenizer), out, Provenance.of(inherited and inherited.updated(model=sharing), parent)
    )
    return None
