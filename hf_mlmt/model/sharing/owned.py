"""What a group of languages can own beside whole copies: a low-rank difference from a matrix, or a head mask.

All groups' rows are stacked in one tensor, so the number of operations does not grow with the number of groups.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .packing import Layout
from .plan import SharingPlan

ROUND_RANK = 16  # a CPU compiles its bfloat16 products for each new shape
# A group is known by its first row. These two marks equal no group, and not each other.
_TOKEN_WITHOUT_ROWS = -1
_PADDING_ROW = -2


class Owned(nn.Module):
    """Weights with rows for some of the routes. `rows` has each route's, and `part` is the name in the plan."""

    def __init__(self, plan: SharingPlan, part: str) -> None:
        super().__init__()
        self.part = part
        self.rows = plan.rows(part)
        self.size = max(rows.stop for rows in self.rows)

    def initial_weights(self, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """Return starting weights, with which the module changes nothing."""
        raise NotImplementedError


class Difference(Owned):
    """A route's matrix is the shared one plus `up[rows].T @ down[rows]`."""

    def __init__(self, plan: SharingPlan, part: str, matrix: nn.Linear) -> None:
        super().__init__(plan, part)
        self.down = nn.Parameter(torch.empty(self.size, matrix.in_features))
        self.up = nn.Parameter(torch.empty(self.size, matrix.out_features))

    def initial_weights(self, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        down = torch.randn(self.down.shape, generator=generator, device="cpu") * self.down.shape[1] ** -0.5
        return {"down": down, "up": torch.zeros(self.up.shape, device="cpu")}

    def matrix(self, route: int) -> Tensor:
        """Return what a route adds to the shared matrix."""
        rows = list(self.rows[route])
        return self.up[rows].T @ self.down[rows]

    def forward(self, x: Tensor, shared: Tensor, layout: Layout) -> Tensor:
        """Add each token's difference, in place, to `shared`, which is what the shared matrix made of `x`."""
        rows_by_route = [self.rows[route] for route in layout.routes]
        distinct = list(dict.fromkeys(rows_by_route))
        if not any(distinct):
            return shared
        if len(distinct) == 1:
            own = slice(distinct[0].start, distinct[0].stop)
            return shared.addmm_(F.linear(x, self.down[own]), self.up[own].to(shared.dtype))

        # Every token goes through the rows of all groups in the batch, and those of the other groups are then zeroed.
        picks = [(row, rows.start) for rows in distinct for row in rows]
        picks += [(0, _PADDING_ROW)] * (-len(picks) % ROUND_RANK)
        picked_rows, row_groups = layout.constant(picks, x.device).unbind(1)
        first_rows = [rows.start if rows else _TOKEN_WITHOUT_ROWS for rows in rows_by_route]
        token_groups = layout.for_each_token(first_rows, x.device)
        hidden = F.linear(x, self.down.index_select(0, picked_rows)) * (token_groups[:, None] == row_groups)
        return shared.addmm_(hidden, self.up.index_select(0, picked_rows).to(shared.dtype))


class Differences(nn.ModuleDict):
    """The differences of a block, by the names of their matrices."""

    @staticmethod
    def of(plan: SharingPlan, matrices: Mapping[str, tuple[str, nn.Linear]]) -> "Differences":
        """Build a difference for each matrix, given with its part, in which some route has rows."""
        return Differences(
            {name: Difference(plan, part, matrix) for name, (part, matrix) in matrices.items() if any(plan.rows(part))}
        )

    def project(self, layout: Layout, name: str, matrix: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Apply the matrix `name`, with each token's difference if there is any."""
        if name not in self:
            return matrix(x)
        device = x.device.type
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            x = x.to(torch.get_autocast_dtype(device))  # once for both products
        return self[name](x, matrix(x), layout)


class LearnedMask(Owned):
    """A factor for each head's output."""

    def __init__(self, plan: SharingPlan, part: str, heads: int) -> None:
        super().__init__(plan, part)
        self.factors = nn.Parameter(torch.empty(self.size, heads))

    def initial_weights(self, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        return {"factors": torch.ones(self.factors.shape, device="cpu")}

    def of(self, route: int) -> Tensor:
        """Return a route's factors."""
        rows = self.rows[route]
        return self.factors[rows.start] if rows else torch.ones_like(self.factors[0])

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        """Scale the heads in `[tokens, heads * width]`."""
        with_ones = F.pad(self.factors, (0, 0, 0, 1), value=1.0)  # the last row is for the routes that have no mask
        rows = [self.rows[route].start if self.rows[route] else self.size for route in layout.routes]
        factors = with_ones.index_select(0, layout.for_each_token(rows, x.device))
        by_head = x.unflatten(1, (factors.shape[1], -1))
        return (by_head * factors[:, :, None].to(x.dtype)).flatten(1)
