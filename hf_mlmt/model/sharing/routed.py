"""Whole copies of a module for groups of languages."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Generic, TypeVar, cast

import torch
from torch import Tensor, nn

from .packing import Layout

Copy = TypeVar("Copy", bound=nn.Module)
SHARED = (0,)  # the owners of a module that has one copy


class Routed(nn.ModuleList, Generic[Copy]):
    """The copies of a module. `owners` has the number of each group's, and each token goes through that."""

    def __init__(self, owners: Sequence[int], build: Callable[[], Copy]) -> None:
        super().__init__(build() for _ in range(max(owners) + 1))
        self.owners = tuple(owners)

    def of(self, group: int) -> Copy:
        """Return the copy that a group uses."""
        return cast(Copy, self[self.owners[group] if len(self) > 1 else 0])

    def slices(self, packed: Tensor, layout: Layout) -> Iterator[tuple[Copy, Tensor, Layout]]:
        """Yield each copy in use, with its tokens and their groups."""
        if len(self) == 1 or len(layout.groups) == 1:
            yield self.of(layout.groups[0]), packed, layout
            return
        runs = groupby(zip(layout.groups, layout.sizes, strict=True), lambda one: self.owners[one[0]])
        parts = [Layout(layout.rows, layout.length, layout.index, *zip(*run, strict=True)) for _, run in runs]
        for part, tokens in zip(parts, packed.split([sum(part.sizes) for part in parts]), strict=True):
            yield self.of(part.groups[0]), tokens, part

    def forward(self, packed: Tensor, layout: Layout) -> Tensor:
        return join([module(tokens) for module, tokens, _ in self.slices(packed, layout)])


def join(slices: list[Tensor]) -> Tensor:
    """Join the groups' tokens again, with no copy if there is one group."""
    return slices[0] if len(slices) == 1 else torch.cat(slices)
