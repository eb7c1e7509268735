"""Dropout that is fast on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor
from torch.nn import functional as F

_generator: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)


@contextmanager
def drawing_from(generator: torch.Generator) -> Iterator[None]:
    """Make this thread draw from its own generator inside the block, and leave the global one alone."""
    token = _generator.set(generator)
    try:
        yield
    finally:
        _generator.reset(token)


def own_generator() -> torch.Generator | None:
    """Return the generator that this thread draws from, unless it is the global one."""
    return None if torch.compiler.is_compiling() else _generator.get()


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Apply dropout. On a CPU, one random byte decides each element, so the rate is rounded to 256ths.

    torch draws a whole random number for each element there, on one thread.
    """
    if not training or rate == 0:
        return x
    if x.device.type != "cpu" or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    threshold = min(max(round(rate * 256), 1), 255)
    # Each 64-bit number gives eight bytes.
    numbers = torch.empty((x.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None, generator=own_generator())
    random_bytes = numbers.view(torch.uint8)[: x.numel()].view(x.shape)
    keep = random_bytes.ge_(threshold).to(x.dtype)
    return x * keep.mul_(256 / (256 - threshold))
