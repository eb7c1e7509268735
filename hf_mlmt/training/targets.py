"""Which target languages a training leaves behind."""

from collections.abc import Collection

from hf_mlmt.model.base import MlmtPreTrainedModel
from hf_mlmt.model.routed import Routed


def untrained_targets(model: MlmtPreTrainedModel, trained: Collection[str]) -> list[str] | None:
    """Return the targets that cannot be relied on afterwards: those left out while weights that they use were moved."""
    config, plan = model.config, model.config.sharing_plan()
    copies = [module for module in model.modules() if isinstance(module, Routed) and len(module) > 1]
    per_group = {id(weight) for module in copies for weight in module.parameters()}
    moves_shared = any(
        weight.requires_grad and id(weight) not in per_group and ".added_" not in name  # an added language's own
        for name, weight in model.named_parameters()
    )
    moved_groups = {plan.group_of(language) for language in trained if language in config.target_languages()}
    return [
        language
        for language in config.target_languages()
        if language not in trained
        and (moves_shared or plan.group_of(language) in moved_groups or language in (config.untrained_targets or ()))
    ] or None
