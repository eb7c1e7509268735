"""Packing a padded batch into a fixed shape, on the host."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.sharing.fixed import FILLER, FixedLayout
from hf_mlmt.model.sharing.packing import IGNORE, Layout, Packing, upload
from hf_mlmt.training.compiled.shapes import BatchShape, Lengths

# Larger tiles have more padding, and smaller ones need more copies of the weights.
TILES_PER_ROUTE = 2
ROUND_TILE = 16


class _Places(NamedTuple):
    """Where the tokens of one side of a batch go. Each array has an entry for each token, in the order of routes."""

    sentences: np.ndarray
    positions: np.ndarray  # in the sentence
    cells: np.ndarray  # in the flattened grid
    routes: np.ndarray  # as indices into the side's routes


class Packer:
    """Makes the arguments with which a model's `forward` gives a batch's loss in a fixed shape.

    Args:
        routes: All the routes that the batches may have.
        is_grouped: Whether copies are applied by a grouped product in bfloat16, and not tile by tile.
    """

    def __init__(self, model: MlmtForConditionalGeneration, routes: Sequence[int], is_grouped: bool = False) -> None:
        plan = model.config.sharing_plan()
        self.model = model
        self.is_grouped = is_grouped
        self.routes = tuple(sorted(set(routes)))
        self.groups = tuple(sorted({plan.group_on(route) for route in routes}))
        self._output_sizes = tuple(model.output_size(group) for group in self.groups)
        self._route_by_language_id = np.array(plan.route_by_language_id)
        self._group_count = len(plan.groups)

    def routes_in(self, batch: Batch) -> np.ndarray:
        """Return each sentence pair's route."""
        if len(self._route_by_language_id) == 1:
            return np.zeros(len(batch["language_ids"]), dtype=np.int64)
        return self._route_by_language_id[batch["language_ids"].numpy()]

    def inputs(self, batch: Batch, lengths: Lengths, shape: BatchShape) -> dict[str, Any]:
        """Pack a batch into a shape that holds it, and upload it."""
        model = self.model
        device = model.device
        pad_id = model.config.pad_token_id
        routes = self.routes_in(batch)
        row_starts = lengths.row_starts(shape.length)
        source = _place(lengths.source, np.searchsorted(self.routes, routes), row_starts, shape)
        target = _place(lengths.target, np.searchsorted(self.groups, routes % self._group_count), row_starts, shape)
        source_layout = self._layout(source, shape, shape.source_tokens, self.routes, model.encoder, device)
        target_layout = self._layout(target, shape, shape.target_tokens, self.groups, model.decoder, device)

        def as_grid(padded: Tensor, places: _Places, filler: int) -> Tensor:
            ids = padded.numpy()[places.sentences, places.positions]
            return _uploaded(_grid(ids, places, shape, filler), device)

        return {
            "input_ids": as_grid(batch["input_ids"], source, pad_id),
            "decoder_input_ids": as_grid(model.prepare_decoder_input_ids_from_labels(batch["labels"]), target, pad_id),
            "labels": as_grid(batch["labels"], target, IGNORE),
            "loss_only": True,
            "packing": Packing(source_layout, target_layout, self._output_sizes),
        }

    def _layout(
        self, places: _Places, shape: BatchShape, tokens: int, routes: tuple[int, ...], stack: Any, device: torch.device
    ) -> FixedLayout:
        """Return one side's layout. Filler follows the batch's tokens, on the last route and in the grid's gaps."""
        sentences = _grid(places.sentences, places, shape, FILLER)
        filler = tokens - len(places.cells)
        cells = np.concatenate([places.cells, np.flatnonzero(sentences == FILLER)[:filler]])
        positions = np.concatenate([places.positions, np.zeros(filler, dtype=np.int64)])
        token_routes = np.concatenate([places.routes, np.full(filler, len(routes) - 1)])
        sizes = np.bincount(token_routes, minlength=len(routes))
        tiles, tile_routes = _tiles(sizes, device)
        return FixedLayout(
            rows=shape.rows,
            length=shape.length,
            index=_uploaded(cells, device),
            routes=routes,
            sizes=(),
            sentences=_uploaded(sentences, device),
            positions=_uploaded(positions, device),
            position_table=stack.position_table(device),
            token_routes=_uploaded(token_routes, device),
            route_ends=_uploaded(sizes.cumsum(dtype=np.int32), device) if self.is_grouped else None,
            tiles=tiles,
            tile_routes=tile_routes,
        )


def _place(lengths: np.ndarray, routes: np.ndarray, row_starts: np.ndarray, shape: BatchShape) -> _Places:
    """Put the sentences into the grid in the batch's order, and into the matrix of tokens in the order of routes."""
    before = lengths.cumsum() - lengths
    rows = np.searchsorted(row_starts, np.arange(len(lengths)), side="right") - 1
    first_cells = rows * shape.length + before - before[row_starts[rows]]
    order = routes.argsort(kind="stable")
    sentences = order.repeat(lengths[order])
    positions = _counting_within(lengths[order])
    return _Places(sentences, positions, first_cells[sentences] + positions, routes[sentences])


def _tiles(sizes: np.ndarray, device: torch.device) -> tuple[Layout, Tensor]:
    """Lay out the routes' tokens in rows of one route each, and return that layout with each row's route."""
    tokens = int(sizes.sum())
    length = math.ceil(tokens / (TILES_PER_ROUTE * len(sizes) * ROUND_TILE)) * ROUND_TILE
    rows = tokens // length + len(sizes)  # This is enough however the tokens are shared out.
    rows_by_route = -(-sizes // length)
    first_rows = rows_by_route.cumsum() - rows_by_route
    cells = (first_rows * length).repeat(sizes) + _counting_within(sizes)
    rows_by_route[-1] += rows - rows_by_route.sum()
    routes = np.arange(len(sizes)).repeat(rows_by_route)
    return Layout(rows, length, _uploaded(cells, device), (), ()), _uploaded(routes, device)


def _counting_within(sizes: np.ndarray) -> np.ndarray:
    """Count from 0 in each of several consecutive runs: the sizes 2 and 3 give 0, 1, 0, 1, 2."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)


def _grid(values: np.ndarray, places: _Places, shape: BatchShape, filler: int) -> np.ndarray:
    grid = np.full(shape.rows * shape.length, filler)
    grid[places.cells] = values
    return grid.reshape(shape.rows, shape.length)


def _uploaded(array: np.ndarray, device: torch.device) -> Tensor:
    return upload(torch.from_numpy(array), device)
