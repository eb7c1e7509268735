"""Whole copies of a module for groups of languages."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Generic, TypeVar, cast

import torch
from torch import Tensor, nn

from .fixed import FixedLayout, through_copies
from .packing import Layout

Copy = TypeVar("Copy", bound=nn.Module)
SHARED = (0,)  # the owners of a module that has one copy


class Routed(nn.ModuleList, Generic[Copy]):
    """The copies of a module. `owners` has the number of each route's copy, and each token goes through that."""

    def __init__(self, owners: Sequence[int], build: Callable[[], Copy]) -> None:
        super().__init__(build() for _ in range(max(owners) + 1))
        self.owners = tuple(owners)

    def of(self, route: int) -> Copy:
        """Return the copy that a route uses."""
        return cast(Copy, self[self.owners[route] if len(self) > 1 else 0])

    def slices(self, packed: Tensor, layout: Layout) -> Iterator[tuple[Copy, Tensor, Layout]]:
        """Yield each copy in use, with its tokens and their layout. Neighbouring routes with one copy go together."""
        if len(self) == 1 or len(layout.routes) == 1:
            yield self.of(layout.routes[0]), packed, layout
            return
        layouts = []
        for _, run in groupby(zip(layout.routes, layout.sizes, strict=True), lambda entry: self.owners[entry[0]]):
            routes, sizes = zip(*run, strict=True)
            layouts.append(Layout(layout.rows, layout.length, layout.index, routes, sizes))
        for part, tokens in zip(layouts, packed.split([sum(part.sizes) for part in layouts]), strict=True):
            yield self.of(part.routes[0]), tokens, part

    def forward(self, packed: Tensor, layout: Layout) -> Tensor:
        if isinstance(layout, FixedLayout) and len(self) > 1:
            return through_copies([self.of(route) for route in layout.routes], packed, layout)
        return join([module(tokens) for module, tokens, _ in self.slices(packed, layout)])


def join(slices: list[Tensor]) -> Tensor:
    """Join the slices' tokens again. A single slice is not copied."""
    return slices[0] if len(slices) == 1 else torch.cat(slices)
