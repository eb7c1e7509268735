"""Dropout that is quick on a CPU."""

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
    return _generator.get()


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Apply dropout. On a CPU, one random byte decides each element, so the rate is rounded to 256ths.

    torch draws a whole random number for each element there, on one thread.
    """
    if not training or rate == 0:
        return x
    if x.device.type != "cpu":
        return F.dropout(x, rate)
    threshold = min(max(round(rate * 256), 1), 255)
    words = torch.empty((x.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None, generator=own_generator())
    noise = words.view(torch.uint8)[: x.numel()].view(x.shape)
    return x * noise.ge_(threshold).to(x.dtype).mul_(256 / (256 - threshold))
