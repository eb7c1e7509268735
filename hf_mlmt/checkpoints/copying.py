"""Giving one model the weights of another of the same shape, whose sharing or ties may differ."""

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import nn

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.sharing.owned import Owned
from hf_mlmt.model.sharing.routed import Routed


def copy_weights(
    parent: MlmtForConditionalGeneration,
    child: MlmtForConditionalGeneration,
    sides: Sequence[str] = ("encoder", "decoder"),
    like: Mapping[str, str] | None = None,
    clone: bool = True,
) -> list[str]:
    """Give each of the child's groups the weights that its languages have in the parent.

    Returns the modules in which some language did not get its own, because it now shares them or has no room for them.

    Args:
        like: For a language that the parent lacks, the one to copy.
        clone: If false, the child holds the parent's own tensors.
    """
    before, after, like = parent.config.sharing_plan(), child.config.sharing_plan(), like or {}
    origins = [[before.group_of(like.get(one, one)) for one in group] or [0] for group in after.groups]
    sources, targets = (_weight_holders(model, sides) for model in (parent, child))
    merged = [name for name, module in sources.items() if isinstance(module, Owned) and name not in targets]
    sources.setdefault("decoder.embedding", parent.encoder.embedding)
    generator = torch.Generator().manual_seed(0)
    for name, module in targets.items():
        source = sources.get(name)
        if isinstance(module, Owned):
            start = {key: x.to(parent.device, parent.dtype) for key, x in module.neutral(generator).items()}
            module.load_state_dict(start, assign=True)
            merged += [name] * (isinstance(source, Owned) and not _copy_rows(source, module, origins))
        elif isinstance(source, Routed):
            merged += [name] * (not _copy_modules(source, module, origins, clone))
    child.generation_config, child.name_or_path = copy.deepcopy(parent.generation_config), parent.name_or_path
    return merged


def rebuilt(
    parent: MlmtForConditionalGeneration, config: MlmtConfig, like: Mapping[str, str] | None = None, clone: bool = True
) -> MlmtForConditionalGeneration:
    """Return a new model with this config, in which every language has the weights that it has in the parent."""
    if merged := copy_weights(parent, child := empty_model(config), like=like, clone=clone):
        raise UserError(
            f"That would merge modules that this model has apart ({merged[0]}), and change its output. "
            "Groups can only be split further, parts only unshared, and ranks only raised."
        )
    return child.train(parent.training)


def _weight_holders(model: MlmtForConditionalGeneration, sides: Sequence[str]) -> dict[str, Routed | Owned]:
    named = ((name, module) for name, module in model.named_modules() if name.partition(".")[0] in sides)
    return {name: module for name, module in named if isinstance(module, Routed | Owned)}


def _copy_modules(source: Routed, target: Routed, origins: list[list[int]], clone: bool) -> bool:
    """Return whether every language has kept its weights. Where they now share a copy, it is the first one's."""
    originals: dict[nn.Module, list[nn.Module]] = {}
    for group, own in enumerate(origins):
        originals.setdefault(target.of(group), []).extend(map(source.of, own))
    for module, (first, *_) in originals.items():
        module.load_state_dict({key: x.clone() if clone else x for key, x in first.state_dict().items()}, assign=True)
    return all(len(set(modules)) == 1 for modules in originals.values())


@torch.no_grad()
def _copy_rows(source: Owned, target: Owned, origins: list[list[int]]) -> bool:
    """Return whether every language has kept its rows. Further rows stay neutral."""
    originals: dict[range, set[range]] = {}
    for rows, own in zip(target.rows, origins, strict=True):
        originals.setdefault(rows, set()).update(source.rows[group] for group in own)
    for rows, (old, *others) in originals.items():
        if others or len(old) > len(rows):
            return False
        for name, weight in target.named_parameters():
            weight[rows.start : rows.start + len(old)] = source.get_parameter(name)[old.start : old.stop]
    return True
