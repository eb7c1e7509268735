"""`mlmt specialize`: split a model into per-group modules, and fine-tune it if there is data."""

from pathlib import Path
from typing import Any

from hf_mlmt.analysis.folder import AnalysisFolder
from hf_mlmt.errors import UserError
from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.publish.provenance import Provenance, stored_recipe
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.surgery.specialize import specialize as split_model
from hf_mlmt.workflows.saving import save_model
from hf_mlmt.workflows.train import train


def specialize(recipe: Recipe, out: Path, analysis: Path | None) -> dict[str, Any] | None:
    """The recipe names the model in `training.init_from`. Returns the summary of the fine-tuning, if any."""
    if analysis is not None:
        if recipe.model.groups:
            raise UserError("Give --groups or --analysis, not both.")
        groups = AnalysisFolder(analysis).recommended_groups()
        if groups is None:
            raise UserError(f"The analysis in {analysis} recommends no groups. To choose your own, use --groups.")
        recipe = recipe.updated(model={"groups": groups})
    if recipe.data.source:
        return train(recipe, out)
    if recipe.data.model_fields_set or recipe.training.model_fields_set != {"init_from"}:
        raise UserError("Pairs and settings are for fine-tuning, which needs --data.")
    assert recipe.training.init_from is not None
    model, tokenizer = load_checkpoint(recipe.training.init_from)
    split = split_model(model, recipe.model.groups, recipe.model.sharing)
    # The weights are still the parent's, and so is how they were made and how their text is read.
    inherited = stored_recipe(recipe.training.init_from)
    sharing = {"sharing": split.config.sharing, "groups": split.config.language_groups}
    provenance = Provenance.of(inherited and inherited.updated(model=sharing), recipe.training.init_from)
    save_model(split, tokenizer, out, provenance)
    return None
