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
from hf_mlmt.model.sharing.plan import SharingPlan
from hf_mlmt.model.sharing.routed import Routed

Origins = list[list[int]]  # for each of the child's routes, the parent's routes that its languages take


def copy_weights(
    parent: MlmtForConditionalGeneration,
    child: MlmtForConditionalGeneration,
    sides: Sequence[str] = ("encoder", "decoder"),
    like: Mapping[str, str] | None = None,
    clone: bool = True,
) -> list[str]:
    """Give each of the child's routes the weights that its languages have in the parent.

    Args:
        like: For a target that the parent lacks, the one to copy.
        clone: If false, the child holds the parent's own tensors.

    Returns:
        The modules in which some language did not get its own weights, because it now shares them or has no room.
    """
    origins = _origins(parent.config.sharing_plan(), child.config.sharing_plan(), like or {})
    originals = _weight_holders(parent, sides)
    receivers = _weight_holders(child, sides)
    merged = [name for name, module in originals.items() if isinstance(module, Owned) and name not in receivers]
    originals.setdefault("decoder.embedding", parent.encoder.embedding)  # for a child that unties the two
    generator = torch.Generator().manual_seed(0)
    for name, module in receivers.items():
        original = originals.get(name)
        is_kept = True
        if isinstance(module, Owned):
            initial = module.initial_weights(generator)
            module.load_state_dict({key: x.to(parent.device, parent.dtype) for key, x in initial.items()}, assign=True)
            if isinstance(original, Owned):
                is_kept = _copy_rows(original, module, origins)
        elif isinstance(original, Routed):
            is_kept = _copy_modules(original, module, origins, clone)
        if not is_kept:
            merged.append(name)
    child.generation_config = copy.deepcopy(parent.generation_config)
    child.name_or_path = parent.name_or_path
    return merged


def rebuilt(
    parent: MlmtForConditionalGeneration, config: MlmtConfig, like: Mapping[str, str] | None = None, clone: bool = True
) -> MlmtForConditionalGeneration:
    """Return a new model with this config, in which every language has the weights that it has in the parent."""
    child = empty_model(config)
    merged = copy_weights(parent, child, like=like, clone=clone)
    if merged:
        raise UserError(
            f"That would merge modules that this model has apart ({merged[0]}), and change its output. "
            "Groups can only be split further, parts only unshared, and ranks only raised."
        )
    return child.train(parent.training)


def _origins(before: SharingPlan, after: SharingPlan, like: Mapping[str, str]) -> Origins:
    # The first group of sources is all that own nothing, and so also those that owned something before.
    unnamed = [None, *(source for source in before.named_sources if source not in after.named_sources)]
    origins = []
    for sources in after.source_groups:
        for group in after.groups:
            targets: Sequence[str | None] = [like.get(target, target) for target in group] or [None]
            routes = (before.route_of(source, target) for source in sources or unnamed for target in targets)
            origins.append(list(dict.fromkeys(routes)))
    return origins


def _weight_holders(model: MlmtForConditionalGeneration, sides: Sequence[str]) -> dict[str, Routed | Owned]:
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, Routed | Owned) and name.partition(".")[0] in sides
    }


def _copy_modules(original: Routed, receiver: Routed, origins: Origins, clone: bool) -> bool:
    """Return whether every language has kept its weights. Where they now share a copy, it is the first one's."""
    wanted: dict[nn.Module, list[nn.Module]] = {}
    for route, parent_routes in enumerate(origins):
        wanted.setdefault(receiver.of(route), []).extend(map(original.of, parent_routes))
    for module, candidates in wanted.items():
        weights = candidates[0].state_dict()
        module.load_state_dict({key: x.clone() if clone else x for key, x in weights.items()}, assign=True)
    return all(len(set(candidates)) == 1 for candidates in wanted.values())


@torch.no_grad()
def _copy_rows(original: Owned, receiver: Owned, origins: Origins) -> bool:
    """Return whether every language has kept its rows. Further rows keep their initial weights."""
    wanted: dict[range, set[range]] = {}
    for rows, parent_routes in zip(receiver.rows, origins, strict=True):
        wanted.setdefault(rows, set()).update(original.rows[route] for route in parent_routes)
    for rows, (old_rows, *other_rows) in wanted.items():
        if other_rows or len(old_rows) > len(rows):
            return False
        for name, weight in receiver.named_parameters():
            kept = original.get_parameter(name)[old_rows.start : old_rows.stop]
            weight[rows.start : rows.start + len(kept)] = kept
    return True
