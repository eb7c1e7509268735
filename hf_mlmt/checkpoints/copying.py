"""Giving one model the weights of another of the same shape, whose sharing or ties may differ."""

import copy
from collections.abc import Mapping, Sequence

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.routed import Routed


def copy_weights(
    parent: MlmtForConditionalGeneration,
    child: MlmtForConditionalGeneration,
    sides: Sequence[str] = ("encoder", "decoder"),
    like: Mapping[str, str] | None = None,
) -> list[str]:
    """Give each of the child's copies the weights that its languages have in the parent.

    `like` gives, for a language that the parent lacks, the one to copy. Returns the modules in which languages that
    now share one copy had different ones; those take the first language's.
    """
    before, after, like = parent.config.sharing_plan(), child.config.sharing_plan(), like or {}
    sources = {name: module for name, module in parent.named_modules() if isinstance(module, Routed)}
    sources.setdefault("decoder.embedding", sources["encoder.embedding"])
    merged = []
    for name, module in child.named_modules():
        if isinstance(module, Routed) and name in sources and name.partition(".")[0] in sides:
            users = after.groups if len(module) > 1 else [child.config.target_languages()]
            for own, languages in zip(module, users, strict=True):
                originals = [sources[name].of(before.group_of(like.get(one, one))) for one in languages]
                weights = (originals or sources[name])[0].state_dict()
                own.load_state_dict({key: weight.clone() for key, weight in weights.items()}, assign=True)
                if len(set(originals)) > 1:
                    merged.append(name)
    child.generation_config, child.name_or_path = copy.deepcopy(parent.generation_config), parent.name_or_path
    return merged


def rebuilt(
    parent: MlmtForConditionalGeneration, config: MlmtConfig, like: Mapping[str, str] | None = None
) -> MlmtForConditionalGeneration:
    """Return a new model with this config, in which every language has the weights that it has in the parent."""
    if merged := copy_weights(parent, child := empty_model(config), like=like):
        raise UserError(
            f"That would merge modules that this model has apart ({merged[0]}), and change its output. "
            "Groups can only be split further, and parts only unshared."
        )
    return child.train(parent.training)
