"""Muon for the hidden matrices with AdamW for the other weights."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hf_mlmt.checkpoints.text_encoder.freezing import owned_weights
from hf_mlmt.model.sharing.owned import LearnedMask
from hf_mlmt.model.sharing.routed import Routed
from hf_mlmt.training.optim import stacks

MOMENTUM = 0.88
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 4
# The copies of a part are updated in rotation, so that Muon's cost does not grow with their number.
COPIES_PER_STEP = 3
LONGEST_WAIT = 8  # in steps, which is about as long as the momentum remembers
EVERY_STEP = (1, 0)  # the period and the turn of a matrix that is not in a rotation
NEGLIGIBLE = 1e-9  # of a matrix's norm
IS_PRETRAINED = "is_pretrained"  # the entry that marks a group of a text encoder's weights


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of each of `[n, rows, columns]` matrices towards 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    # An idle unit's momentum decays into subnormal numbers, which Intel's CPUs multiply some 25 times slower.
    x = nn.functional.hardshrink(x, NEGLIGIBLE).to(dtype)
    a, b, c = NEWTON_SCHULZ
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = torch.bmm(x, x.mT)
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


class MuonAdamW(torch.optim.AdamW):
    """AdamW, but Muon for the groups marked `muon`. A parameter with no gradient gets no update and no decay.

    `torch.optim.Muon` takes one matrix at a time and always in bfloat16, which many CPUs only emulate.
    A Muon group's momentum takes in every gradient. Its weights move at every `period`-th, by as much as in that
    many steps.
    """

    def __init__(self, groups: list[dict[str, Any]], muon_dtype: torch.dtype, **adamw: Any) -> None:
        super().__init__(groups, **adamw)
        self.muon_dtype = muon_dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        groups = {
            weight: group
            for group in self.param_groups
            for weight in group["params"]
            if group["muon"] and weight.grad is not None
        }
        due = self._remember(groups) if groups else []
        for weights in stacks.of_one_shape(due):
            self._move(weights, [groups[weight] for weight in weights])
        for weight in groups:
            weight.grad = None  # AdamW then passes it over.
        return super().step(closure)

    def _remember(self, groups: dict[Tensor, dict[str, Any]]) -> list[Tensor]:
        """Take each weight's gradient into its momentum, and return the weights whose turn it is."""
        due = []
        for weight, group in groups.items():
            state = self.state[weight]
            if not state:
                # AdamW wants a `step` in every state that it loads, and moves it to the device; `count` stays here.
                state.update(step=torch.zeros(()), count=0, momentum=torch.zeros_like(weight))
            if state["count"] % group["period"] == group["turn"]:
                due.append(weight)
            state["count"] += 1
        momenta = [self.state[weight]["momentum"] for weight in groups]
        torch._foreach_lerp_(momenta, stacks.gradients_of(groups), 1 - MOMENTUM)
        return due

    def _move(self, weights: list[Tensor], groups: list[dict[str, Any]]) -> None:
        """Move matrices of one shape along their orthogonalized Nesterov momenta, which replace their gradients."""
        nesterov = stacks.gradients_of(weights)
        torch._foreach_lerp_(nesterov, [self.state[weight]["momentum"] for weight in weights], MOMENTUM)
        updates = orthogonalize(torch.stack(nesterov), self.muon_dtype)
        if not stacks.is_on_cpu(updates):
            # With another type or layout than the weights have, a GPU would get a kernel for each weight.
            updates = updates.contiguous().to(weights[0].dtype)
        by_rate: dict[tuple[float, float], dict[Tensor, Tensor]] = defaultdict(dict)
        for weight, group, update in zip(weights, groups, updates.unbind(), strict=True):
            by_rate[group["lr"] * group["period"], group["weight_decay"]][weight] = update
        for (rate, decay), moving in by_rate.items():
            torch._foreach_mul_(list(moving), 1 - rate * decay)
            # Scaled to the size of an AdamW update, so that one rate serves both.
            torch._foreach_add_(list(moving), list(moving.values()), alpha=-rate * 0.2 * max(weights[0].shape) ** 0.5)


def build_optimizer(
    model: nn.Module,
    kind: str,
    bfloat16: bool,
    weight_decay: float,
    copy_rate: float | None = None,
    embedding_rate: float | None = None,
    pretrained_rates: Mapping[Tensor, float] | None = None,
    **adamw: Any,
) -> torch.optim.Optimizer:
    """Build `muon` or `adamw`.

    Args:
        copy_rate: Replaces `lr` for the parts that have several copies.
        embedding_rate: Replaces `lr` for the other subword tables.
        pretrained_rates: Weights that AdamW moves at rates of their own, and that do not decay.
    """
    pretrained_rates = pretrained_rates or {}
    uses_muon = kind == "muon"
    layers = [module for module in model.modules() if isinstance(module, nn.Linear | nn.LSTM)]
    hidden = {weight for layer in layers for weight in layer.parameters() if weight.dim() == 2 and len(weight) > 1}
    masks = {module.factors for module in model.modules() if isinstance(module, LearnedMask)}
    trained = [weight for weight in model.parameters() if weight.requires_grad and weight not in pretrained_rates]
    slots = _update_slots(model) if uses_muon else {}
    matrices_by_slot = defaultdict(list)
    embeddings = []
    vectors = []
    for parameter in trained:
        if parameter in hidden:
            matrices_by_slot[slots.get(parameter, EVERY_STEP)].append(parameter)
        elif parameter.dim() == 1 or parameter in masks:
            vectors.append(parameter)
        else:
            embeddings.append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": parameters, "muon": uses_muon, "weight_decay": weight_decay, "period": period, "turn": turn}
        for (period, turn), parameters in matrices_by_slot.items()
    ]
    own_rate = {} if embedding_rate is None else {"lr": embedding_rate}
    groups.append({"params": embeddings, "muon": False, "weight_decay": weight_decay} | own_rate)
    groups.append({"params": vectors, "muon": False, "weight_decay": 0.0})
    if copy_rate is not None:
        groups = _with_copies_apart(groups, model, copy_rate)
    for weight, rate in pretrained_rates.items():
        groups.append({"params": [weight], "muon": False, "weight_decay": 0.0, "lr": rate, IS_PRETRAINED: True})
    return MuonAdamW(groups, torch.bfloat16 if bfloat16 else torch.float32, fused=True, **adamw)


def _with_copies_apart(groups: list[dict[str, Any]], model: nn.Module, rate: float) -> list[dict[str, Any]]:
    """The shared weights come first, since the first group's rate is the one that is logged."""
    copies = owned_weights(model)
    shared = [group | {"params": [weight for weight in group["params"] if weight not in copies]} for group in groups]
    own = [
        group | {"params": [weight for weight in group["params"] if weight in copies], "lr": rate} for group in groups
    ]
    return [group for group in shared + own if group["params"]]


def _update_slots(model: nn.Module) -> dict[Tensor, tuple[int, int]]:
    """Return the period of each trained copy's weights, and their turn in it."""
    slots: dict[Tensor, tuple[int, int]] = {}
    for routed in (module for module in model.modules() if isinstance(module, Routed)):
        copies = [copy for copy in routed if any(weight.requires_grad for weight in copy.parameters())]
        period = min(LONGEST_WAIT, math.ceil(len(copies) / COPIES_PER_STEP))
        for number, copy in enumerate(copies):
            slots |= dict.fromkeys(copy.parameters(), (period, number % period))
    return slots
