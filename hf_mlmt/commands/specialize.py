"""`mlmt specialize`: split a model into per-group modules, and fine-tune it if there is data."""

from pathlib import Path
from typing import Any

from hf_mlmt.analysis.folder import AnalysisFolder
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.checkpoints.recipes import stored_recipe
from hf_mlmt.checkpoints.specialize import specialize as split_model
from hf_mlmt.commands.train import train
from hf_mlmt.errors import UserError
from hf_mlmt.publish.derived import save_derived
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.settings.recipe import Recipe


def specialize(recipe: Recipe, out: Path, analysis: Path | None) -> dict[str, Any] | None:
    """Split the model in `training.init_from`, and return the summary of the fine-tuning, if any."""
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
    model, tokenizer = open_model(recipe.training.init_from)
    split = split_model(model, recipe.model.groups, recipe.model.sharing)
    # The weights are still the parent's, and so is how they were made and how their text is read.
    inherited = stored_recipe(recipe.training.init_from)
    sharing = {"sharing": split.config.sharing, "groups": split.config.language_groups}
    provenance = Provenance.of(inherited and inherited.updated(model=sharing), recipe.training.init_from)
    save_derived(Checkpoint(split, tokenizer), out, provenance)
    return None
