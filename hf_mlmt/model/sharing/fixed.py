"""A layout whose shapes do not depend on the batch, so that a training step can be compiled and replayed.

The matrix of tokens is filled up to a fixed size. Attention's grid has several sentences in each row, which a mask
keeps apart. Each token's route is in a tensor, and a module's copies are stacked and indexed with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .packing import Layout

FILLER = -1  # the sentence number of a place in the grid that holds no token of the batch
GROUPED_WIDTH = 8  # The grouped product needs each row of a matrix to be a multiple of 16 bytes.


@dataclass(frozen=True)
class FixedLayout(Layout):
    """Here `routes` has all the routes of a run, whether the batch has them or not, and `sizes` is empty."""

    sentences: Tensor  # [rows, length], the number of the sentence at each place of the grid
    positions: Tensor  # [tokens], each token's position in its sentence
    position_table: Tensor | None  # what the stack's `position_table` returns
    token_routes: Tensor  # [tokens], each token's index into `routes`, in rising order
    route_ends: Tensor | None  # [routes], where each route's tokens end, if the device has a grouped product
    tiles: Layout  # for other devices, a grid in which each row has the tokens of only one route
    tile_routes: Tensor  # [tiles], each of those rows' index into `routes`

    def constant(self, numbers: Sequence[Any], device: torch.device) -> Tensor:
        return torch.tensor(numbers, device=device)  # It becomes a part of the compiled graph.

    def for_each_token(self, numbers: Sequence[int], device: torch.device) -> Tensor:
        return self.constant(numbers, device)[self.token_routes]

    def mask_over(self, keys: "FixedLayout", is_causal: bool = False) -> Tensor:
        """Return `[rows, 1, queries, keys]`, true where a token may look. Filler looks anywhere, to stay finite."""
        own = self.sentences[:, None, :, None]
        mask = (own == keys.sentences[:, None, None, :]) | (own == FILLER)
        return mask.tril() if is_causal else mask


def through_copies(copies: Sequence[Any], x: Tensor, layout: FixedLayout) -> Tensor:
    """Send each token through its route's copy of a projection, a norm or an embedding. Each route has an entry."""
    first = copies[0]
    if all(copy is first for copy in copies):
        return first(x)
    if isinstance(first, nn.Embedding):
        tables, numbers = distinct_copies(copies)
        token_tables = layout.for_each_token(numbers, x.device)[:, None]
        vectors = first(x)
        for number, table in enumerate(tables[1:], 1):
            vectors = table(x).where(token_tables == number, vectors)
        return vectors

    weights = torch.stack([copy.weight for copy in copies])
    if isinstance(first, nn.Linear):
        output = _product_by_route(x, weights, layout)
    else:
        normalize = F.rms_norm if isinstance(first, nn.RMSNorm) else F.layer_norm
        output = normalize(x, first.normalized_shape, eps=first.eps) * weights[layout.token_routes]
    if getattr(first, "bias", None) is None:
        return output
    biases = torch.stack([copy.bias for copy in copies])
    return output + biases[layout.token_routes].to(output.dtype)


def distinct_copies(copies: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """Return each of the modules once, and for each entry its index among those."""
    firsts = [min(index for index, other in enumerate(copies) if other is copy) for copy in copies]
    kept = sorted(set(firsts))
    return [copies[index] for index in kept], [kept.index(first) for first in firsts]


def _product_by_route(x: Tensor, weights: Tensor, layout: FixedLayout) -> Tensor:
    """Multiply each of `[tokens, in]` by its route's matrix in `[routes, out, in]`."""
    is_aligned = weights.shape[1] % GROUPED_WIDTH == 0 and weights.shape[2] % GROUPED_WIDTH == 0
    if layout.route_ends is not None and is_aligned:
        return F.grouped_mm(x.bfloat16(), weights.bfloat16().mT, offs=layout.route_ends)
    tiles = layout.tiles
    return tiles.pack(torch.bmm(tiles.pad(x), weights[layout.tile_routes].to(x.dtype).mT))
