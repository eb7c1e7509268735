"""A model's loss as one compiled graph, whose gradients reach the weights as those of the eager model do."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_mlmt.data.batching.encoded import Batch, Example, collate
from hf_mlmt.model.modeling import MlmtForConditionalGeneration


class CompiledLoss:
    """Compiles the model's own `forward` as a whole, once for each shape of its inputs.

    Args:
        routes: All the routes that the batches may have.
        options: Those of `torch.compile`.
    """

    def __init__(self, model: MlmtForConditionalGeneration, routes: Sequence[int], **options: Any) -> None:
        self.model = model
        self.weights: list[Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
        self._is_used = {route: _used_on(route, model, self.weights) for route in routes}
        # torch allows a function's code eight graphs in a process, so each run compiles a copy of that code.
        function = FunctionType(_summed_loss.__code__.replace(), globals())
        self._compiled = torch.compile(function, fullgraph=True, dynamic=False, **options)

    def __call__(self, inputs: dict[str, Any], routes: Sequence[int]) -> Tensor:
        """Return the summed loss of a packed batch. Only the weights of the batch's own routes get a gradient."""
        is_used = np.any([self._is_used[route] for route in routes], axis=0)
        return _Replay.apply(partial(self._compiled, self.model, inputs), *compress(self.weights, is_used))


def _summed_loss(model: MlmtForConditionalGeneration, inputs: dict[str, Any]) -> Any:
    # The instance's `forward` is Accelerate's wrapper, or the trainer's way in here.
    return type(model).forward(model, **inputs, num_items_in_batch=1).loss  # type: ignore[union-attr]


class _Replay(torch.autograd.Function):
    """Stands between the compiled graph and the weights that a batch uses.

    The graph gives every copy a gradient, if only of zeros, with which an optimizer would still decay and move it.
    And a CUDA graph writes its results into the same memory each time, so they must be copied to be accumulated.
    """

    @staticmethod
    def forward(ctx: Any, compute_loss: Callable[[], Tensor], *weights: Tensor) -> Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        with torch.enable_grad():
            ctx.loss = compute_loss()
        ctx.weights = weights
        return ctx.loss.detach().clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradients = torch.autograd.grad(ctx.loss, ctx.weights, upstream)
        del ctx.loss
        return None, *torch._foreach_mul(gradients, 1.0)  # This copies them all with a few kernels.


def _used_on(route: int, model: MlmtForConditionalGeneration, weights: list[Tensor]) -> np.ndarray:
    """Return for each weight whether the eager model gives it a gradient for a sentence on this route."""
    was_training = model.training
    with torch.enable_grad():
        loss = model.eval()(**model.packed_inputs(**shortest_batch(model, route))).loss
    model.train(was_training)
    if not loss.requires_grad:
        return np.zeros(len(weights), dtype=bool)
    return np.array([gradient is not None for gradient in torch.autograd.grad(loss, weights, allow_unused=True)])


def shortest_batch(model: MlmtForConditionalGeneration, route: int) -> Batch:
    """Return a batch with one empty sentence pair on a route."""
    config = model.config
    language_id = config.sharing_plan().route_by_language_id.index(route)
    return collate([Example([config.eos_token_id], [config.eos_token_id], language_id)], config.pad_token_id)
