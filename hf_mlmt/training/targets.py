"""Which target languages a training leaves behind."""

from collections.abc import Collection

from hf_mlmt.model.base import MlmtPreTrainedModel
from hf_mlmt.model.owned import Owned
from hf_mlmt.model.routed import Routed


def untrained_targets(model: MlmtPreTrainedModel, trained: Collection[str]) -> list[str] | None:
    """Return the targets that cannot be relied on afterwards: those left out while weights that they use were moved."""
    config, plan = model.config, model.config.sharing_plan()
    used = {plan.group_of(language) for language in trained if language in config.target_languages()}
    moved = set(used)
    for name, module in model.named_modules():
        if isinstance(module, Routed) and ".added_" not in name:  # which are an added language's own
            moving = {one for one in map(module.of, used) if any(weight.requires_grad for weight in one.parameters())}
            moved |= {group for group in range(len(plan.groups)) if module.of(group) in moving}
        elif isinstance(module, Owned) and any(weight.requires_grad for weight in module.parameters()):
            moved |= {group for group, rows in enumerate(module.rows) if rows}
    return [
        language
        for language in config.target_languages()
        if language not in trained
        and (plan.group_of(language) in moved or language in (config.untrained_targets or ()))
    ] or None
