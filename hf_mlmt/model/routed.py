"""The one mechanism behind every sharing strategy."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar, cast

import torch
from torch import Tensor, nn

from .packing import Layout

Copy = TypeVar("Copy", bound=nn.Module)


class Routed(nn.ModuleList, Generic[Copy]):
    """One copy of a module, or one for each language group. Each token goes through its group's."""

    def __init__(self, copies: int, build: Callable[[], Copy]) -> None:
        super().__init__(build() for _ in range(copies))

    def of(self, group: int) -> Copy:
        """Return the copy that a group uses."""
        return cast(Copy, self[group if len(self) > 1 else 0])

    def slices(self, packed: Tensor, layout: Layout) -> Iterator[tuple[Copy, Tensor]]:
        """Yield each copy in use, with its tokens."""
        if len(self) == 1 or len(layout.groups) == 1:
            yield self.of(layout.groups[0]), packed
        else:
            yield from zip(map(self.of, layout.groups), packed.split(list(layout.sizes)), strict=True)

    def forward(self, packed: Tensor, layout: Layout) -> Tensor:
        return join([module(tokens) for module, tokens in self.slices(packed, layout)])


def join(slices: list[Tensor]) -> Tensor:
    """Join the groups' tokens again, with no copy if there is one group."""
    return slices[0] if len(slices) == 1 else torch.cat(slices)
