"""What a group of languages can own beside whole copies: a low-rank difference from a matrix, or a head mask.

All groups' rows are stacked in one tensor, so the number of operations does not grow with the number of groups.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .packing import Layout, upload
from .plan import SharingPlan

ROUND_RANK = 16  # a CPU compiles its bfloat16 products for each new shape


class Owned(nn.Module):
    """Weights with rows for some of the groups. `rows` has each group's, and `part` is the name in the plan."""

    def __init__(self, plan: SharingPlan, part: str) -> None:
        super().__init__()
        self.part, self.rows = part, plan.rows(part)
        self.size = max(own.stop for own in self.rows)

    def neutral(self, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """Return starting weights, with which the module changes nothing."""
        raise NotImplementedError


class Difference(Owned):
    """A group's matrix is the shared one plus `up[rows].T @ down[rows]`."""

    def __init__(self, plan: SharingPlan, part: str, matrix: nn.Linear) -> None:
        super().__init__(plan, part)
        self.down = nn.Parameter(torch.empty(self.size, matrix.in_features))
        self.up = nn.Parameter(torch.empty(self.size, matrix.out_features))

    def neutral(self, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        down = torch.randn(self.down.shape, generator=generator, device="cpu") * self.down.shape[1] ** -0.5
        return {"down": down, "up": torch.zeros(self.up.shape, device="cpu")}

    def matrix(self, group: int) -> Tensor:
        """Return what a group adds to the shared matrix."""
        return self.up[list(self.rows[group])].T @ self.down[list(self.rows[group])]

    def forward(self, x: Tensor, shared: Tensor, layout: Layout) -> Tensor:
        """Add each token's difference, in place, to `shared`, which is what the shared matrix made of `x`."""
        present = [self.rows[group] for group in layout.groups]
        if not any(distinct := list(dict.fromkeys(present))):
            return shared
        if len(distinct) == 1:
            own = slice(present[0].start, present[0].stop)
            return shared.addmm_(F.linear(x, self.down[own]), self.up[own].to(shared.dtype))
        # Every token goes through the rows of all groups in the batch, and those of the others are then zeroed.
        picks = [(row, own.start) for own in distinct for row in own]
        picks += [(0, -2)] * (-len(picks) % ROUND_RANK)
        rows, row_owners = upload(torch.tensor(picks, device="cpu"), x.device).unbind(1)
        owners = layout.for_each_token([own.start if own else -1 for own in present], x.device)
        hidden = F.linear(x, self.down.index_select(0, rows)) * (owners[:, None] == row_owners)
        return shared.addmm_(hidden, self.up.index_select(0, rows).to(shared.dtype))


class Differences(nn.ModuleDict):
    """The differences of a block, by the names of their matrices."""

    @staticmethod
    def of(plan: SharingPlan, matrices: Mapping[str, tuple[str, nn.Linear]]) -> "Differences":
        """Build one for each matrix, given with its part, in which some group has rows."""
        wanted = {name: found for name, found in matrices.items() if any(plan.rows(found[0]))}
        return Differences({name: Difference(plan, *found) for name, found in wanted.items()})

    def project(self, layout: Layout, name: str, matrix: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Apply the matrix `name`, with each token's difference if there is any."""
        if name not in self:
            return matrix(x)
        if torch.amp.is_autocast_available(device := x.device.type) and torch.is_autocast_enabled(device):
            x = x.to(torch.get_autocast_dtype(device))  # once for both products
        return self[name](x, matrix(x), layout)


class LearnedMask(Owned):
    """A factor for each head's output."""

    def __init__(self, plan: SharingPlan, part: str, heads: int) -> None:
        super().__init__(plan, part)
        self.factors = nn.Parameter(torch.empty(self.size, heads))

    def neutral(self, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        return {"factors": torch.ones(self.factors.shape, device="cpu")}

    def of(self, group: int) -> Tensor:
        """Return a group's factors."""
        return self.factors[own.start] if (own := self.rows[group]) else torch.ones_like(self.factors[0])

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        """Scale the heads in `[tokens, heads * width]`."""
        rows = [own.start if (own := self.rows[group]) else self.size for group in layout.groups]
        factors = F.pad(self.factors, (0, 0, 0, 1), value=1.0).index_select(0, layout.for_each_token(rows, x.device))
        return (x.unflatten(1, (factors.shape[1], -1)) * factors[:, :, None].to(x.dtype)).flatten(1)
