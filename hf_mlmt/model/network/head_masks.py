"""Head masks as users pass them, and as the gates that each layer takes."""

from torch import Tensor

from ..errors import UserError
from ..shapes import StackShape

HeadMask = Tensor | tuple[Tensor, ...] | None


def gates_by_layer(name: str, mask: Tensor, shape: StackShape, rows: int) -> tuple[Tensor, ...]:
    """Return a head mask as one `[rows or 1, heads]` tensor per layer. `name` is the argument's, for the error."""
    layers = len(shape.layers)
    heads = shape.heads
    if mask.shape not in [(layers, heads), (layers, rows, heads)]:
        raise UserError(
            f"{name} must have shape [{layers}, {heads}] or [{layers}, {rows}, {heads}]; got {list(mask.shape)}."
        )
    return tuple(mask.reshape(layers, -1, heads))


def gates_for_rows(name: str, mask: HeadMask, shape: StackShape, batch: Tensor) -> list[Tensor | None]:
    """Return each layer's gates, with a row for each row of the batch.

    `generate` passes `gates_by_layer` of its input rows, and those are repeated here for the beams.
    """
    if mask is None:
        return [None] * len(shape.layers)
    by_layer = gates_by_layer(name, mask, shape, len(batch)) if isinstance(mask, Tensor) else mask
    return [gates.to(batch.device).repeat_interleave(len(batch) // len(gates), dim=0) for gates in by_layer]
