"""Folding one group's differences and head masks into plain weights, for the formats that have neither."""

import copy

import torch
from torch import nn

from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.layers import Attention


@torch.no_grad()
def folded(model: MlmtForConditionalGeneration, group: int) -> MlmtForConditionalGeneration:
    """Return a model whose copies for this group hold all that it owns. It is only for reading those from."""
    if not model.config.plan:
        return model
    model = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})  # the modules alone
    for difference, matrix in model.differences(group):
        matrix.weight = nn.Parameter(matrix.weight + difference.matrix(group))
    for attention in (module for module in model.modules() if isinstance(module, Attention)):
        if attention.learned_mask is not None:
            out = attention.out.of(group)
            factors = attention.learned_mask.of(group).repeat_interleave(out.in_features // attention.heads)
            out.weight = nn.Parameter(out.weight * factors)
    return model
