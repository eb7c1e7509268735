"""Folding one route's differences and head masks into plain weights, for the formats that have neither."""

import copy

import torch
from torch import nn

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.attention import Attention
from hf_mlmt.model.sharing.routed import Routed


def for_one_route(model: MlmtForConditionalGeneration, route: int) -> MlmtForConditionalGeneration:
    """Return a fully shared model in which every language has this route's weights. It holds the same tensors."""
    weights: dict[str, torch.Tensor] = {}
    for name, module in folded(model, route).named_modules():
        if isinstance(module, Routed):
            weights |= module.of(route).state_dict(prefix=f"{name}.0.")
    shared = empty_model(model.config.changed(sharing="full", language_groups=None, plan=None))
    shared.load_state_dict(weights, assign=True)
    shared.generation_config = model.generation_config
    return shared.train(model.training)


@torch.no_grad()
def folded(model: MlmtForConditionalGeneration, route: int) -> MlmtForConditionalGeneration:
    """Return a model whose copies for this route hold all that it owns. It is only for reading those from."""
    if not model.config.sharing_plan().owned_rows:
        return model
    # With this memo, the modules are copied and their weights are not.
    model = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
    for difference, matrix in model.differences(route):
        matrix.weight = nn.Parameter(matrix.weight + difference.matrix(route))
    for module in model.modules():
        if isinstance(module, Attention) and module.learned_mask is not None:
            out = module.out.of(route)
            factors = module.learned_mask.of(route).repeat_interleave(out.in_features // module.heads)
            out.weight = nn.Parameter(out.weight * factors)
    return model
