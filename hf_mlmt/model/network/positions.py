"""The ways of telling the model where a token stands."""

import math
from functools import lru_cache

import torch
from torch import Tensor

LEARNED_OFFSET = 2  # BART leaves the first rows of its table unused
ROTARY_BASE = 1000.0  # sentences are short, and so are heads


def _angles(length: int, width: int, base: float) -> Tensor:
    rates = base ** (-torch.arange(0, width, 2, dtype=torch.float64, device="cpu") / width)
    return torch.arange(length, dtype=torch.float64, device="cpu")[:, None] * rates


# The tables are cached here and are not buffers of the model, which `from_pretrained` could leave unset.


@lru_cache(maxsize=8)
def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    """Return Marian's table, which is added to the embeddings: all sines, then all cosines."""
    angles = _angles(length, width, 10000.0)
    return torch.cat([angles.sin(), angles[:, : width // 2].cos()], dim=1).float().to(device)


@lru_cache(maxsize=8)
def fairseq_sinusoids(length: int, width: int, pad_id: int, device: torch.device) -> Tensor:
    """Return M2M-100's table, which counts from the id after the padding's, and is computed in float32."""
    rates = torch.exp(torch.arange(width // 2, device="cpu").float() * -(math.log(10000) / (width // 2 - 1)))
    angles = torch.arange(pad_id + 1, pad_id + 1 + length, device="cpu").float()[:, None] * rates
    return torch.cat([angles.sin(), angles.cos(), angles.new_zeros(length, width % 2)], dim=1).to(device)


def relative_buckets(distances: Tensor, buckets: int, max_distance: int, both_ways: bool) -> Tensor:
    """Return T5's bucket for each key's position minus its query's: exact nearby, and logarithmic further off."""
    if not both_ways:
        return _bucket_of((-distances).clamp(min=0), buckets, max_distance)
    half = buckets // 2  # the upper half is for the keys that lie ahead
    return half * (distances > 0) + _bucket_of(distances.abs(), half, max_distance)


def _bucket_of(distances: Tensor, buckets: int, max_distance: int) -> Tensor:
    exact = buckets // 2
    share_of_range = torch.log(distances.float() / exact) / math.log(max_distance / exact)
    far = exact + (share_of_range * (buckets - exact)).long()
    return distances.where(distances < exact, far.clamp(max=buckets - 1))


@lru_cache(maxsize=8)
@torch.inference_mode(False)  # training may use the table that decoding made
def rotations(length: int, head_width: int, device: torch.device) -> Tensor:
    """Return `[length, head_width / 2]` complex numbers of size 1 (Su et al., 2021)."""
    angles = _angles(length, head_width, ROTARY_BASE)
    return torch.polar(torch.ones_like(angles), angles).to(torch.complex64).to(device)


def rotate(x: Tensor, rotation: Tensor) -> Tensor:
    """Rotate each two neighbouring features of every head. `x` is `[tokens, d]`, with a row of `rotations` each."""
    pairs = x.to(torch.promote_types(x.dtype, torch.float32)).view(len(x), -1, rotation.shape[1], 2)
    if rotation.is_complex():
        turned = torch.view_as_real(torch.view_as_complex(pairs) * rotation[:, None]).flatten(1)
    else:  # A compiled step has each number as its two parts, because the compiler cannot fuse complex products.
        real, imaginary = pairs.unbind(3)
        cos, sin = rotation[:, None].unbind(3)
        turned = torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], dim=3).flatten(1)
    # Under autocast, attention picks its own precision.
    return turned if torch.is_autocast_enabled("cpu") else turned.to(x.dtype)
