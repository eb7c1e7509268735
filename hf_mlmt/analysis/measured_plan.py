"""The plan of a run that has `model.budget`, measured on its parent before it starts."""

import logging

from hf_mlmt.analysis.interference import measure_interference, obstacle_to_probing
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import processes
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)


def with_measured_plan(recipe: Recipe, parent: Checkpoint, corpus: Corpus) -> Recipe:
    """Return the recipe with a plan in place of its budget."""
    obstacle = obstacle_to_probing(parent.config, corpus)
    if obstacle:
        raise UserError(f"No plan can be measured: {obstacle}.")
    parent.model.to(processes().device)
    interference = measure_interference(Translator(parent), corpus["train"], corpus["dev"], None, recipe.training.seed)
    if interference.is_undertrained:
        log.warning(
            "This model is too little trained on this text for a plan to be sure. Training it on may gain as much."
        )
    plan = interference.plan(parent.config, recipe.model.budget or 0)
    return recipe.updated(model={"plan": plan, "budget": None})
