"""The modules that hold weights. A frozen matrix may be stored in bfloat16 while the model computes in float32."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..shapes import StackShape
from ..sharing.routed import Routed

ROUND_ROWS = 16
FEWEST_ONEDNN_PRODUCTS = 4_000_000
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


class _FrozenProduct(torch.autograd.Function):
    """Converts the matrix again for the backward pass, so that no float32 copy of it is kept."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return F.linear(x, weight.to(x.dtype))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return upstream @ ctx.saved_tensors[0].to(upstream.dtype), None


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    """On AMD's processors, oneDNN's float32 product is over twice as fast as MKL's, which `F.linear` takes."""
    if torch.compiler.is_compiling():
        return False
    if not (torch.is_inference_mode_enabled() and x.is_cpu and x.dim() == 2 and _HAS_ONEDNN):
        return False
    is_float32 = x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_float32 and len(x) >= ROUND_ROWS // 2 and len(x) * weight.numel() >= FEWEST_ONEDNN_PRODUCTS


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """oneDNN compiles a kernel for each new shape, so the number of rows is rounded up."""
    step = max(ROUND_ROWS, 2 ** len(x).bit_length() // 16)  # at most an eighth of the rows
    padding = -len(x) % step
    rounded = F.pad(x, (0, 0, 0, padding)) if padding else x
    return torch.ops.mkldnn._linear_pointwise(rounded, weight, bias, "none", [], "")[: len(x)]


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if _suits_onednn(x, weight):
        return _onednn_linear(x, weight, bias)
    if weight.dtype == x.dtype or weight.requires_grad or torch.is_autocast_enabled(x.device.type):
        return F.linear(x, weight, bias)
    return _FrozenProduct.apply(x, weight) + (0 if bias is None else bias)


class Projection(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.weight, self.bias)


class ResidualProjection(Projection):
    """The last projection of a block, whose output is added to the residual stream. It starts small."""


class PieceTable(nn.Embedding):
    """A vector for each subword, which embeds ids and turns hidden states into logits.

    Both go through `forward`, because offloaded weights are only there while their module runs.

    A frozen table can still learn its new subwords. Their rows, `new_ids`, are then zero, and `new_vectors` has them.
    """

    def __init__(self, vocab_size: int, width: int) -> None:
        super().__init__(vocab_size, width)
        self.new_ids = slice(0, 0)
        self.new_vectors: nn.Parameter | None = None

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return self._logits(x, bias) if x.is_floating_point() else self._vectors(x)

    def _logits(self, hidden: Tensor, bias: Tensor | None) -> Tensor:
        logits = _linear(hidden, self.weight, bias)
        if self.new_vectors is not None:
            logits[..., self.new_ids] += F.linear(hidden, self.new_vectors)
        return logits

    def _vectors(self, ids: Tensor) -> Tensor:
        vectors = super().forward(ids)
        if self.new_vectors is None:
            return vectors
        rows = ids - self.new_ids.start
        nearest_rows = rows.clamp(0, len(self.new_vectors) - 1)
        return F.embedding(nearest_rows, self.new_vectors).where((rows == nearest_rows)[..., None], vectors)


class OutputBias(nn.Module):
    def __init__(self, vocab_size: int, is_used: bool = True) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(vocab_size)) if is_used else None

    def forward(self) -> Tensor | None:
        return self.bias


class Standardization(nn.Module):
    """Gives each feature of a text encoder's states a mean of 0 and a deviation of 1. A few are far larger."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        x = (x - self.mean).div_(self.deviation).to(x.dtype)
        # Otherwise each key and each value projection of the decoder would convert these wide states again.
        return x.to(torch.get_autocast_dtype(x.device.type)) if torch.is_autocast_enabled(x.device.type) else x


def norms(shape: StackShape, owners: Sequence[int]) -> Routed:
    """Build the copies of one norm."""
    kind = nn.RMSNorm if shape.norm == "rms" else nn.LayerNorm
    return Routed(owners, partial(kind, shape.d_model, shape.norm_eps))


def piece_tables(vocab_size: int, width: int, owners: Sequence[int]) -> Routed[PieceTable]:
    """Build the copies of an embedding or of an output projection."""
    return Routed(owners, partial(PieceTable, vocab_size, width))
