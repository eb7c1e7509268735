"""Adafactor (Shazeer and Stern, 2018), with the same updates as `torch.optim.Adafactor`.

That one makes a copy of each gradient, and sums its columns slowly: on a CPU, a sixth of a large model's step. It
also reads two values of each weight on the host, which would wait for a GPU.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hf_mlmt.training.optim import stacks

DECAY_POWER = -0.8
SMALLEST_VARIANCE = 1e-30  # A loss per token has very small gradients.
SMALLEST_SIZE = 1e-3  # so that a weight that starts at zero moves too
VALUES_PER_CHUNK = 2**18  # So many stay in a CPU's cache.


def root_mean_square(values: Tensor) -> Tensor:
    """Return the size of a tensor's typical value."""
    return values.norm() / values.numel() ** 0.5


class Adafactor(torch.optim.Optimizer):
    """The rate is a share of each weight tensor's size. A step uses the gradients up."""

    def __init__(self, groups: list[dict[str, Any]], lr: float) -> None:
        super().__init__(groups, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        groups = {weight: group for group in self.param_groups for weight in group["params"] if weight.grad is not None}
        for weights in stacks.of_one_shape(groups, most_on_cpu=VALUES_PER_CHUNK):
            self._update(weights, [groups[weight] for weight in weights])

    def _update(self, weights: list[Tensor], groups: list[dict[str, Any]]) -> None:
        """Update weights of one shape, each with its own group's rate and its own count of gradients."""
        states = [self.state[weight] for weight in weights]
        for state in states:
            state["count"] = state.get("count", 0) + 1
        updates = _normalised(stacks.stacked(stacks.gradients_of(weights)), states)
        each_update = updates.unbind()
        sizes = _sizes(weights, [group.get("least_size", SMALLEST_SIZE) for group in groups])
        torch._foreach_div_(sizes, _sizes(each_update, [1.0] * len(weights)))
        rates = [-min(group["lr"], state["count"] ** -0.5) for group, state in zip(groups, states, strict=True)]
        if stacks.is_on_cpu(updates):
            torch._foreach_addcmul_(weights, each_update, sizes, rates)
        else:
            # With factors of another shape than the weights, a GPU would get a kernel for each weight.
            torch._foreach_mul_(sizes, rates)
            updates.mul_(torch.stack(sizes).view(-1, *[1] * weights[0].dim()))
            torch._foreach_add_(weights, each_update)


def _sizes(tensors: Sequence[Tensor], least: list[float]) -> list[Tensor]:
    """Return the `root_mean_square` of each of some tensors of one shape, or its least size if that is more."""
    sizes = list(torch._foreach_norm(list(tensors)))
    torch._foreach_div_(sizes, tensors[0].numel() ** 0.5)
    torch._foreach_clamp_min_(sizes, least)
    return sizes


def _normalised(gradients: Tensor, states: list[dict[str, Any]]) -> Tensor:
    """Divide each of `[weights, ...]` gradients in place by the root of its running variance."""
    shares = [state["count"] ** DECAY_POWER for state in states]

    def running(name: str, variances: Tensor) -> Tensor:
        for state in states:
            if name not in state:
                state[name] = variances.new_zeros(variances.shape[1:])
        remembered = [state[name] for state in states]
        torch._foreach_lerp_(remembered, variances.unbind(), shares)
        return stacks.stacked(remembered).clamp(min=SMALLEST_VARIANCE)

    if gradients.dim() == 2:
        return gradients.mul_(running("variance", gradients.square()).rsqrt())
    _, height, width = gradients.shape
    rows = running("rows", gradients.norm(dim=2, keepdim=True).square() / width)  # [weights, height, 1]
    columns = running("columns", _squares_by_column(gradients) / height)  # [weights, width]
    return gradients.mul_((rows.mean(1, keepdim=True) / rows).sqrt()).mul_(columns.rsqrt().unsqueeze(1))


def _squares_by_column(matrices: Tensor) -> Tensor:
    """Sum the squares in each column of `[matrices, height, width]`, without a copy of a large matrix."""
    if not stacks.is_on_cpu(matrices):
        return matrices.norm(dim=1).square()
    chunks = matrices.split(max(1, VALUES_PER_CHUNK // matrices.shape[2]), dim=1)
    return torch.stack([chunk.square().sum(1) for chunk in chunks]).sum(0)
