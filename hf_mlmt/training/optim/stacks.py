"""Which weights an optimizer updates together, so that its number of operations does not grow with the depth.

An accelerator waits for the host to launch each operation, so it gets few and large ones. A CPU waits for its memory
instead, so a weight keeps its own operations there if sharing them would take another pass over its values.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

# This bounds the memory of a stack. So many values keep an accelerator busy for longer than a launch takes.
MOST_STACKED_VALUES = 2**27


def is_on_cpu(tensor: Tensor) -> bool:
    """Return whether a pass over a tensor's memory costs more than launching an operation."""
    return tensor.is_cpu


def of_one_shape(weights: Iterable[Tensor], most_on_cpu: int | None = None) -> Iterator[list[Tensor]]:
    """Yield every weight once, in lists that make a stack of a bounded size, or that hold a single weight.

    Args:
        most_on_cpu: The most values in a stack on a CPU, if that should be fewer.
    """
    alike = defaultdict(list)
    for weight in weights:
        alike[weight.shape, weight.dtype, weight.device].append(weight)
    for members in alike.values():
        most_values = most_on_cpu if most_on_cpu and is_on_cpu(members[0]) else MOST_STACKED_VALUES
        count = max(1, most_values // max(1, members[0].numel()))
        for start in range(0, len(members), count):
            yield members[start : start + count]


def stacked(tensors: Sequence[Tensor]) -> Tensor:
    """Return `[tensors, ...]`, which for a single tensor is a view and no copy."""
    return tensors[0].unsqueeze(0) if len(tensors) == 1 else torch.stack(list(tensors))


def gradients_of(weights: Iterable[Tensor]) -> list[Tensor]:
    """Return the gradients of weights that all have one."""
    return [weight.grad for weight in weights if weight.grad is not None]
