"""Adafactor (Shazeer and Stern, 2018), with the same updates as `torch.optim.Adafactor`.

That one makes a copy of each gradient, and sums its columns slowly: on a CPU, a sixth of a large model's step.
"""

from typing import Any

import torch
from torch import Tensor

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
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                state = self.state[weight]
                count = state.get("count", 0) + 1
                state["count"] = count
                update = _normalised(weight.grad, state, count**DECAY_POWER)
                least = group.get("least_size", SMALLEST_SIZE)
                size = root_mean_square(weight).clamp(min=least) / root_mean_square(update).clamp(min=1)
                weight.addcmul_(update, size, value=-min(group["lr"], count**-0.5))


def _normalised(gradient: Tensor, state: dict[str, Tensor], share: float) -> Tensor:
    """Divide a gradient in place by the root of its running variance, in which this one has the given share."""

    def running(name: str, variance: Tensor) -> Tensor:
        return state.setdefault(name, variance).lerp_(variance, share).clamp(min=SMALLEST_VARIANCE)

    if gradient.dim() == 1:
        return gradient.mul_(running("variance", gradient.square()).rsqrt())
    height, width = gradient.shape
    chunks = gradient.split(max(1, VALUES_PER_CHUNK // width)) if gradient.is_cpu else [gradient]
    rows = running("rows", gradient.norm(dim=1, keepdim=True).square() / width)
    columns = running("columns", torch.stack([chunk.square().sum(0) for chunk in chunks]).sum(0) / height)
    return gradient.mul_((rows.mean() / rows).sqrt()).mul_(columns.rsqrt())
