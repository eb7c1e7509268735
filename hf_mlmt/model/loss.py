"""The output projection and the label-smoothed loss in one pass, so that the full logits never exist."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from .packing import upload

# On a CPU a chunk's logits should stay in the cache; on a GPU, launches cost more than memory.
CPU_CHUNK, GPU_CHUNK = 256, 4096


def summed_loss(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor, smoothing: float, sizes: Sequence[int] = ()
) -> Tensor:
    """Return the cross-entropy of `F.linear(hidden, weight, bias)` with this label smoothing, summed over tokens.

    `bias` may have several rows. `sizes` then says how many consecutive tokens each is for.
    """
    bias = hidden.new_zeros(1, len(weight)) if bias is None else bias.reshape(-1, len(weight))
    rows = None
    if len(bias) > 1:
        rows = upload(torch.repeat_interleave(torch.tensor(sizes, device="cpu")), hidden.device)
    wanted = [torch.is_grad_enabled() and tensor.requires_grad for tensor in (hidden, weight, bias)]
    device = hidden.device.type
    autocast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    dtype = torch.get_autocast_dtype(device) if autocast else hidden.dtype
    with torch.autocast(device, enabled=False) if autocast else nullcontext():
        return _FusedLoss.apply(hidden, weight, bias, labels, smoothing, dtype, wanted, rows)


class _FusedLoss(torch.autograd.Function):
    """Takes the gradients in the forward pass, while each chunk's probabilities are at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor,
        labels: Tensor,
        smoothing: float,
        dtype: torch.dtype,
        wanted: list[bool],
        bias_rows: Tensor | None,
    ) -> Tensor:
        exact = torch.promote_types(dtype, torch.float32)
        d_hidden, d_weight, d_bias = (
            torch.zeros_like(tensor) if want else None
            for tensor, want in zip((hidden, weight, bias), wanted, strict=True)
        )
        hidden, weight, bias = hidden.to(dtype), weight.to(dtype), bias.to(dtype)
        loss = hidden.new_zeros((), dtype=exact)
        step = CPU_CHUNK if hidden.device.type == "cpu" else GPU_CHUNK
        for start in range(0, len(hidden), step):
            chunk, gold = hidden[start : start + step], labels[start : start + step, None]
            counted = (gold >= 0).to(exact)
            gold = gold.clamp(min=0)
            rows = None if bias_rows is None else bias_rows[start : start + step]
            logits = torch.addmm(bias[0] if rows is None else bias.index_select(0, rows), chunk, weight.T).to(exact)
            expected = (1 - smoothing) * logits.gather(1, gold) + smoothing * logits.mean(1, True)
            largest, p = logits.amax(1, True), torch.softmax(logits, 1, out=logits)
            # The log of the softmax's denominator, from its largest term: quicker than a second exponential.
            loss += ((largest - p.amax(1, True).log() - expected) * counted).sum()
            if not any(wanted):
                continue
            d_logits = p.sub_(smoothing / len(weight)).mul_(counted)
            d_logits.scatter_add_(1, gold, (smoothing - 1) * counted)
            if d_bias is not None and rows is not None:
                d_bias.index_add_(0, rows, d_logits.to(d_bias.dtype))
            elif d_bias is not None:
                d_bias += d_logits.sum(0)
            d_logits = d_logits.to(dtype)
            if d_hidden is not None:
                d_hidden[start : start + step] = d_logits @ weight
            if d_weight is not None and d_weight.dtype == dtype:
                d_weight.addmm_(d_logits.T, chunk)
            elif d_weight is not None:
                d_weight += d_logits.T @ chunk
        ctx.gradients = d_hidden, d_weight, d_bias
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if gradient is None else gradient * upstream for gradient in ctx.gradients), *[None] * 5
