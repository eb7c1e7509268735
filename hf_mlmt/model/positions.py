"""The two ways of telling the model where a token stands."""

from functools import lru_cache

import torch
from torch import Tensor

KINDS = ("rotary", "sinusoids")
ROTARY_BASE = 1000.0  # sentences are short, and so are heads


def _angles(length: int, width: int, base: float) -> Tensor:
    rates = base ** (-torch.arange(0, width, 2, dtype=torch.float64, device="cpu") / width)
    return torch.arange(length, dtype=torch.float64, device="cpu")[:, None] * rates


# The tables are no buffers, so that loading cannot leave them unset.


@lru_cache(maxsize=8)
def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    """Marian's table, which is added to the embeddings: all sines, then all cosines."""
    angles = _angles(length, width, 10000.0)
    return torch.cat([angles.sin(), angles[:, : width // 2].cos()], dim=1).float().to(device)


@lru_cache(maxsize=8)
@torch.inference_mode(False)  # training may use the table that decoding made
def rotations(length: int, head_width: int, device: torch.device) -> Tensor:
    """`[length, head_width / 2]` complex numbers of size 1 (Su et al., 2021)."""
    angles = _angles(length, head_width, ROTARY_BASE)
    return torch.polar(torch.ones_like(angles), angles).to(torch.complex64).to(device)


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    """Turn each two neighbouring features of every head. `x` is `[tokens, d]`, `turns` each token's `rotations`."""
    pairs = x.to(torch.promote_types(x.dtype, torch.float32)).view(len(x), -1, turns.shape[1], 2)
    turned = torch.view_as_real(torch.view_as_complex(pairs) * turns[:, None]).flatten(1)
    # Under autocast, attention picks its own precision.
    return turned if torch.is_autocast_enabled("cpu") else turned.to(x.dtype)
