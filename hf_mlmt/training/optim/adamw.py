"""AdamW for weights that each have a rate of their own. torch's takes one rate at a time."""

from typing import Any

import torch
from torch import Tensor

from hf_mlmt.training.optim import stacks


class AdamWithManyRates(torch.optim.AdamW):
    """Fused AdamW without weight decay, whose groups differ only in their rates. A step uses the gradients up."""

    def __init__(self, groups: list[dict[str, Any]], lr: float, **adamw: Any) -> None:
        super().__init__(groups, lr, weight_decay=0.0, fused=True, **adamw)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        rates = {
            weight: group["lr"] for group in self.param_groups for weight in group["params"] if weight.grad is not None
        }
        if not rates:
            return
        torch._foreach_add_([self._counted(weight)["step"] for weight in rates], 1)
        together = {}
        for weight, rate in rates.items():
            if stacks.is_on_cpu(weight):  # One pass over a weight's memory is fastest there.
                self._fused_step([weight], rate)
            else:
                together[weight] = rate
        if together:
            self._fused_step(list(together), rate=0.0)  # This updates only the moments.
            self._move(together)

    def _counted(self, weight: Tensor) -> dict[str, Any]:
        """Return a weight's state, which is AdamW's with a copy of `step` on the host, after counting this step."""
        state = self.state[weight]
        if not state:
            step = torch.zeros((), dtype=torch.float32, device=weight.device)
            state.update(step=step, count=0, exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
        if "count" not in state:  # torch's AdamW saved this state.
            state["count"] = int(state["step"])
        state["count"] += 1
        return state

    def _fused_step(self, weights: list[Tensor], rate: float) -> None:
        states = [self.state[weight] for weight in weights]
        beta1, beta2 = self.param_groups[0]["betas"]
        torch._fused_adamw_(
            weights,
            stacks.gradients_of(weights),
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["step"] for state in states],
            lr=rate,
            beta1=beta1,
            beta2=beta2,
            weight_decay=0.0,
            eps=self.param_groups[0]["eps"],
            amsgrad=False,
            maximize=False,
        )

    def _move(self, rates: dict[Tensor, float]) -> None:
        """Move each weight at its rate, by moments that are up to date."""
        weights = list(rates)
        states = [self.state[weight] for weight in weights]
        beta1, beta2 = self.param_groups[0]["betas"]
        denominators = stacks.gradients_of(weights)  # Their memory is reused.
        torch._foreach_copy_(denominators, [state["exp_avg_sq"] for state in states])
        torch._foreach_sqrt_(denominators)
        torch._foreach_div_(denominators, [(1 - beta2 ** state["count"]) ** 0.5 for state in states])
        torch._foreach_add_(denominators, self.param_groups[0]["eps"])
        factors = [-rate / (1 - beta1 ** state["count"]) for rate, state in zip(rates.values(), states, strict=True)]
        torch._foreach_addcdiv_(weights, [state["exp_avg"] for state in states], denominators, factors)
