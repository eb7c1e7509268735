"""The modules that hold weights. A frozen matrix may be stored in bfloat16 while the model computes in float32."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import MlmtConfig
from .routed import Routed


class _FrozenProduct(torch.autograd.Function):
    """Converts the matrix again for the backward pass, so that no float32 copy of it is kept."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return F.linear(x, weight.to(x.dtype))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return upstream @ ctx.saved_tensors[0].to(upstream.dtype), None


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.dtype == x.dtype or weight.requires_grad or torch.is_autocast_enabled(x.device.type):
        return F.linear(x, weight, bias)
    return _FrozenProduct.apply(x, weight) + (0 if bias is None else bias)


class Projection(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.weight, self.bias)


class ResidualProjection(Projection):
    """The last projection of a block, whose output is added to the residual stream. It starts small."""


class PieceTable(nn.Embedding):
    """A vector for each piece, which embeds ids and turns hidden states into logits.

    Both go through `forward`, because offloaded weights are only there while their module runs.
    """

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return _linear(x, self.weight, bias) if x.is_floating_point() else super().forward(x)


class OutputBias(nn.Module):
    def __init__(self, vocab_size: int, is_used: bool = True) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(vocab_size)) if is_used else None

    def forward(self) -> Tensor | None:
        return self.bias


def norms(config: MlmtConfig, owners: Sequence[int]) -> Routed:
    """Build the copies of one norm."""
    return Routed(
        owners, partial(nn.RMSNorm if config.norm == "rms" else nn.LayerNorm, config.d_model, config.norm_eps)
    )


def piece_tables(config: MlmtConfig, owners: Sequence[int]) -> Routed[PieceTable]:
    """Build the copies of an embedding or of an output projection."""
    return Routed(owners, partial(PieceTable, config.vocab_size, config.d_model))
