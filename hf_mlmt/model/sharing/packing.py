"""Padded rows as one `[tokens, d]` matrix, ordered by route.

Everything but attention runs on that matrix, so padding costs nothing and each route is one slice of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

ROUND_TOKENS = 16
IGNORE = -100  # the padding of labels


@dataclass(frozen=True)
class Layout:
    rows: int
    length: int
    index: Tensor | None  # each token's place in the flattened [rows * length] grid; None is the grid itself
    routes: tuple[int, ...]  # the routes in the batch
    sizes: tuple[int, ...]  # the number of tokens on each of them

    def pack(self, padded: Tensor) -> Tensor:
        """Turn `[rows, length, ...]` into `[tokens, ...]`."""
        flat = padded.flatten(0, 1)
        return flat if self.index is None else flat.index_select(0, self.index)

    def pad(self, packed: Tensor) -> Tensor:
        """Turn `[tokens, d]` into `[rows, length, d]`, with zeros as padding."""
        if self.index is not None:
            packed = packed.new_zeros(self.rows * self.length, packed.shape[1]).index_copy_(0, self.index, packed)
        return packed.view(self.rows, self.length, -1)

    def constant(self, numbers: Sequence[Any], device: torch.device) -> Tensor:
        """Return numbers that follow from the routes, or lists of them, as a tensor on the device."""
        return upload(torch.tensor(numbers, device="cpu"), device)

    def for_each_token(self, numbers: Sequence[int], device: torch.device) -> Tensor:
        """Given a number for each route in the batch, repeat it once for each of that route's tokens."""
        values, sizes = self.constant([numbers, self.sizes], device)
        return values.repeat_interleave(sizes, output_size=sum(self.sizes))

    def to(self, device: torch.device, non_blocking: bool = False) -> "Layout":
        """Return the layout on another device. Accelerate calls this for a model that spans several."""
        return self if self.index is None else replace(self, index=upload(self.index, torch.device(device)))


@dataclass(frozen=True)
class Packing:
    """A training batch's layouts. Making them reads the batch, so for a GPU it is done beforehand, on the host."""

    source: Layout
    target: Layout
    output_sizes: tuple[int, ...] = ()  # with fixed layouts, the subwords that each of the target's routes can write


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor from the host to the device, without waiting for what the device is still doing."""
    if tensor.device.type == "cpu" and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def rounded_up(keep: Tensor, row_routes: Tensor | None) -> Tensor:
    """Return `keep` with some padding too, so that each route's tokens come to a round number if its rows have room.

    A CPU compiles its bfloat16 products for each new shape, which would take a fifth of a small model's step.
    """
    routes = torch.zeros(len(keep)) if row_routes is None else row_routes
    same_route = routes[:, None] == routes[None]  # [rows, rows]
    padding_wanted = -(same_route * keep.sum(1)).sum(1, True) % ROUND_TOKENS
    padding_above = (same_route.tril(-1) * (~keep).sum(1)).sum(1, True)
    return keep | (padding_above + (~keep).cumsum(1) <= padding_wanted)


def lay_out(shape: tuple[int, ...], keep: Tensor | None, row_routes: Tensor | None) -> Layout:
    """Work out the packing of a batch, once for all layers.

    Args:
        shape: Starts with rows and length.
        keep: `[rows, length]`, true for the tokens to compute. None keeps all.
        row_routes: `[rows]`, each row's route. None for a model that does not route.
    """
    rows, length = shape[:2]
    index = None if keep is None else keep.flatten().nonzero().squeeze(1)
    tokens = rows * length if index is None else len(index)
    routes = [0] if row_routes is None else row_routes.unique().tolist()
    if row_routes is None or len(routes) == 1:
        return Layout(rows, length, None if tokens == rows * length else index, (routes[0],), (tokens,))
    if index is None:
        index = torch.arange(tokens, device=row_routes.device)
    token_routes, order = row_routes[index // length].sort(stable=True)
    present, sizes = token_routes.unique_consecutive(return_counts=True)
    return Layout(rows, length, index[order], tuple(present.tolist()), tuple(sizes.tolist()))
