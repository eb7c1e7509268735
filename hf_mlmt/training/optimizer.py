"""Muon for the hidden matrices, AdamW for the rest; and the Noam schedule."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of each of `[n, rows, columns]` matrices towards 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = (x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(dtype)
    a, b, c = NEWTON_SCHULZ
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


class MuonAdamW(torch.optim.AdamW):
    """AdamW, but Muon for the groups marked `muon`. A parameter with no gradient gets no update and no decay.

    `torch.optim.Muon` takes one matrix at a time and always in bfloat16, which many CPUs only emulate.
    """

    def __init__(self, groups: list[dict[str, Any]], muon_dtype: torch.dtype, **adamw: Any) -> None:
        super().__init__(groups, **adamw)
        self.muon_dtype = muon_dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            if group["muon"]:
                self._muon_step(group)
        return super().step(closure)

    def _muon_step(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            if parameter.grad is not None:
                by_shape[parameter.shape].append(parameter)
        for shape, parameters in by_shape.items():
            updates = orthogonalize(torch.stack([self._nesterov(p) for p in parameters]), self.muon_dtype)
            # Scaled to the size of an AdamW update, so that one rate serves both.
            rate = group["lr"] * 0.2 * max(shape) ** 0.5
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.mul_(1 - group["lr"] * group["weight_decay"]).add_(update, alpha=-rate)
                parameter.grad = None  # AdamW then passes it over

    def _nesterov(self, parameter: Any) -> Tensor:
        state = self.state[parameter]
        if not state:
            # AdamW looks for `step` in every state that it loads.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(parameter))
        return parameter.grad.lerp(state["momentum"].lerp_(parameter.grad, 1 - MOMENTUM), MOMENTUM)


def build_optimizer(model: nn.Module, muon: bool, bfloat16: bool, weight_decay: float, **adamw: Any) -> MuonAdamW:
    hidden = {id(module.weight) for module in model.modules() if isinstance(module, nn.Linear)}
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    matrices = [p for p in trained if id(p) in hidden]
    embeddings = [p for p in trained if id(p) not in hidden and p.dim() > 1]
    groups = [
        {"params": matrices, "muon": muon, "weight_decay": weight_decay},
        {"params": embeddings, "muon": False, "weight_decay": weight_decay},
        {"params": [p for p in trained if p.dim() == 1], "muon": False, "weight_decay": 0.0},
    ]
    return MuonAdamW(groups, torch.bfloat16 if bfloat16 else torch.float32, fused=True, **adamw)


def noam(step: int, width: int, warmup: int) -> float:
    """The rate of Vaswani et al. (2017), from step 1."""
    return width**-0.5 * min(step**-0.5, step * max(1, warmup) ** -1.5)
