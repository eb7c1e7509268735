"""Going on after running out of memory, with each micro-batch in twice as many parts.

The loss is a sum over tokens, so the parts' gradients add up to the batch's, and the updates stay the same.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.errors import UserError
from hf_mlmt.training.shards import split

log = logging.getLogger(__name__)

Backward = Callable[[Any, Any], Tensor]  # adds a model's gradient for some inputs, and returns their loss


class _MicroBatch(NamedTuple):
    batch: Batch
    inputs: Any  # what the trainer made of the whole batch


class Recovery:
    """Makes the backward passes of a trainer's steps.

    Args:
        prepare: Turns a batch, or a part of one, into what the trainer's backward pass takes.

    Attributes:
        parts: The number of parts that a micro-batch is split into. Each process has its own.
    """

    def __init__(self, prepare: Callable[[Batch], Any]) -> None:
        self.prepare = prepare
        self.parts = 1
        self._step: list[_MicroBatch] = []

    def new_step(self, batches: Iterable[Batch]) -> Iterator[Any]:
        """Yield the inputs of a step's micro-batches, and keep those in case they must be split or repeated."""
        self._step = []
        for batch in batches:
            self._step.append(_MicroBatch(batch, self.prepare(batch)))
            yield self._step[-1].inputs

    def backward(self, model: Any, inputs: Any, backward: Backward) -> Tensor:
        """Add the gradient of a micro-batch from `new_step` to the model's, and return its loss."""
        position = next((number for number, known in enumerate(self._step) if known.inputs is inputs), None)
        if position is None:
            return backward(model, inputs)  # A caller's own inputs cannot be split.
        repeated: list[_MicroBatch] = []
        while True:
            try:
                for earlier in repeated:
                    with _without_exchange(model):
                        self._in_parts(model, earlier, backward)
                return self._in_parts(model, self._step[position], backward)
            except torch.OutOfMemoryError as error:
                self._halve(max(len(known.batch["labels"]) for known in self._step), self.parts, error)
            # The failed pass may have added some gradients, so the step begins again. That is done out here, where
            # the error no longer holds the activations.
            model.zero_grad()
            repeated = self._step[:position]

    def _in_parts(self, model: Any, micro_batch: _MicroBatch, backward: Backward) -> Tensor:
        if self.parts == 1:
            return self._last_part(model, micro_batch, backward)
        *first, last = split(micro_batch.batch, self.parts)
        with _without_exchange(model):
            losses = [backward(model, self.prepare(part)) for part in first]
        return sum(losses, self._last_part(model, _MicroBatch(last, self.prepare(last)), backward))

    def _last_part(self, model: Any, part: _MicroBatch, backward: Backward) -> Tensor:
        """Make the pass in which several processes may exchange their gradients."""
        if not getattr(model, "require_backward_grad_sync", False):
            return backward(model, part.inputs)
        versions = {weight: _version_of_gradient(weight) for weight in model.parameters() if weight.requires_grad}
        begun_exchanges = []
        try:
            with model.register_forward_hook(lambda *_: begun_exchanges.append(True)):
                return backward(model, part.inputs)
        except torch.OutOfMemoryError as error:
            if not begun_exchanges:
                raise
            self._halve(len(part.batch["labels"]), 1, error)
        waiting = {weight for weight, version in versions.items() if _version_of_gradient(weight) == version}
        return self._finish_exchange(model.module, waiting, part.batch, backward)

    def _finish_exchange(self, network: nn.Module, waiting: set[Tensor], batch: Batch, backward: Backward) -> Tensor:
        """Give a batch's gradient to the weights that a failed pass did not reach.

        The step cannot begin again, because the other gradients may have been sent, and the other processes wait for
        the rest. Each weight must get its gradient just once, so the parts' gradients are first summed elsewhere.
        """
        count = 2
        while True:
            try:
                with _standing_in(network, waiting) as stand_ins:
                    losses = [backward(network, self.prepare(part)) for part in split(batch, count)]
                break
            except torch.OutOfMemoryError as error:
                self._halve(len(batch["labels"]), count, error)
            count *= 2
        gradients = {weight: stand_in.grad for weight, stand_in in stand_ins.items() if stand_in.grad is not None}
        torch.autograd.backward(list(gradients), list(gradients.values()))
        return torch.stack(losses).sum()

    def _halve(self, sentences: int, failed_parts: int, error: Exception) -> None:
        """Double the number of parts, unless a batch has failed with as many as it has sentences."""
        if failed_parts >= sentences:
            raise UserError(
                "The device ran out of memory, even with one sentence at a time. Stop other programs that use it, or "
                "start a new run with training.lora_rank=16, training.activation_checkpointing=true or a smaller model."
            ) from error
        self.parts *= 2
        log.warning(f"The device ran out of memory, so each batch is now split into {self.parts} parts.")


def _without_exchange(model: Any) -> AbstractContextManager[None]:
    return model.no_sync() if hasattr(model, "no_sync") else nullcontext()


def _version_of_gradient(weight: Tensor) -> int | None:
    """Return a value that changes when autograd adds to a weight's gradient."""
    return None if weight.grad is None else weight.grad._version


@contextmanager
def _standing_in(network: nn.Module, trained: set[Tensor]) -> Iterator[dict[Tensor, nn.Parameter]]:
    """Replace each weight by another with the same memory, of which only those for `trained` get a gradient."""
    places = [(module, *named) for module in network.modules() for named in module.named_parameters(recurse=False)]
    stand_ins: dict[Tensor, nn.Parameter] = {
        weight: nn.Parameter(weight.detach(), weight in trained) for weight in network.parameters()
    }
    try:
        for module, name, weight in places:
            setattr(module, name, stand_ins[weight])
        yield stand_ins
    finally:
        for module, name, weight in places:
            setattr(module, name, weight)
