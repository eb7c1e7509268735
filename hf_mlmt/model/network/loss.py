"""The output projection and the label-smoothed loss in one pass, so that the full logits never exist."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from ..sharing.packing import upload
from .sampled_softmax import chances_of, sample_pieces

# On a CPU a chunk's logits should stay in the cache; on a GPU, launches cost more than memory.
CPU_CHUNK = 256
GPU_CHUNK = 4096
MOST_GPU_LOGITS = 2**27  # in one chunk. At 256,000 subwords, a whole `GPU_CHUNK` would take 12 GiB.


def tokens_per_chunk(device: torch.device, subwords: int) -> int:
    """Return the number of tokens whose logits exist at once."""
    if device.type == "cpu":
        return CPU_CHUNK
    return min(GPU_CHUNK, max(1, MOST_GPU_LOGITS // subwords // CPU_CHUNK) * CPU_CHUNK)


def summed_loss(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    smoothing: float,
    sizes: Sequence[int] | Tensor = (),
    samples: int = 0,
    new_vectors: Tensor | None = None,
    first_new: int = 0,
) -> Tensor:
    """Return the cross-entropy of `F.linear(hidden, weight, bias)` with this label smoothing, summed over tokens.

    `bias` may have several rows. `sizes` then says how many consecutive tokens each is for, or as a tensor it has each
    token's row. With `samples`, the loss is an estimate: each chunk's softmax is over its own labels and at least so
    many other subwords.
    `new_vectors` are added to the rows of a frozen `weight` from `first_new` on, and the softmax is then exact.
    """
    if new_vectors is not None:
        new_vectors = new_vectors[: max(0, len(weight) - first_new)]
        samples = 0
    bias = hidden.new_zeros(1, len(weight)) if bias is None else bias.reshape(-1, len(weight))
    rows = None
    if len(bias) > 1 and isinstance(sizes, Tensor):
        rows = sizes
    elif len(bias) > 1:
        rows = upload(torch.repeat_interleave(torch.tensor(sizes, device="cpu")), hidden.device)
    tensors = (hidden, weight, bias, new_vectors)
    wanted = [torch.is_grad_enabled() and tensor is not None and tensor.requires_grad for tensor in tensors]
    device = hidden.device.type
    autocast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    dtype = torch.get_autocast_dtype(device) if autocast else hidden.dtype
    with torch.autocast(device, enabled=False) if autocast else nullcontext():
        return _FusedLoss.apply(
            hidden, weight, bias, new_vectors, labels, smoothing, dtype, wanted, rows, samples, first_new
        )


class _FusedLoss(torch.autograd.Function):
    """Takes the gradients in the forward pass, while each chunk's probabilities are at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor,
        new_vectors: Tensor | None,
        labels: Tensor,
        smoothing: float,
        dtype: torch.dtype,
        wanted: list[bool],
        bias_rows: Tensor | None,
        samples: int,
        first_new: int,
    ) -> Tensor:
        """`dtype` is that of the products, and `wanted` says which of the first four tensors need a gradient."""
        exact = torch.promote_types(dtype, torch.float32)
        d_hidden = torch.zeros_like(hidden) if wanted[0] else None
        d_weight = torch.zeros_like(weight) if wanted[1] else None
        d_bias = torch.zeros_like(bias) if wanted[2] else None
        d_new = None
        if new_vectors is not None:
            d_new = torch.zeros_like(new_vectors) if wanted[3] else None
            new_vectors = new_vectors.to(dtype)
            new_ids = slice(first_new, first_new + len(new_vectors))
        chunk_size = tokens_per_chunk(hidden.device, len(weight))
        is_sampled = samples and chunk_size + samples < len(weight)
        chances = chances_of(bias) if is_sampled else None
        hidden = hidden.to(dtype)
        weight = weight.to(dtype)
        bias = bias.to(dtype)

        # The subwords in the softmax, with their vectors and biases. Without sampling they are all.
        pieces = None
        table = weight
        offsets = bias
        smoothing_shares = torch.full_like(bias[0], 1 / len(weight), dtype=exact)
        loss = hidden.new_zeros((), dtype=exact)
        for start in range(0, len(hidden), chunk_size):
            tokens = slice(start, start + chunk_size)
            chunk = hidden[tokens]  # [tokens, d]
            gold = labels[tokens, None]
            counted = (gold >= 0).to(exact)
            gold = gold.clamp(min=0)
            if chances is not None:
                # A subword counts as often as its weight says, in the softmax's sum and in the smoothing.
                pieces, counts, gold = sample_pieces(chances, gold, chunk_size + samples)
                table = weight.index_select(0, pieces)
                offsets = bias.index_select(1, pieces) + counts.log().to(dtype)
                smoothing_shares = (counts / counts.sum()).to(exact)
                loss += smoothing * (smoothing_shares @ counts.log().to(exact)) * counted.sum()

            rows = None if bias_rows is None else bias_rows[tokens]
            chunk_bias = offsets[0] if rows is None else offsets.index_select(0, rows)
            logits = torch.addmm(chunk_bias, chunk, table.T).to(exact)  # [tokens, subwords]
            if new_vectors is not None:
                logits[:, new_ids] += chunk @ new_vectors.T
            target_logit = (1 - smoothing) * logits.gather(1, gold) + smoothing * (logits @ smoothing_shares)[:, None]
            largest_logit = logits.amax(1, True)
            probabilities = torch.softmax(logits, 1, out=logits)
            # Taking the softmax's denominator from its largest term is faster than a second exponential.
            log_denominator = largest_logit - probabilities.amax(1, True).log()
            loss += ((log_denominator - target_logit) * counted).sum()
            if not any(wanted):
                continue

            d_logits = probabilities.sub_(smoothing * smoothing_shares).mul_(counted)
            d_logits.scatter_add_(1, gold, (smoothing - 1) * counted)
            if d_bias is not None:
                _add_to_bias(d_bias, d_logits, rows, pieces)
            d_logits = d_logits.to(dtype)
            if d_hidden is not None:
                d_hidden[tokens] = d_logits @ table
            if d_hidden is not None and new_vectors is not None:
                d_hidden[tokens] += d_logits[:, new_ids] @ new_vectors
            if d_new is not None:
                d_new += d_logits[:, new_ids].T @ chunk
            if d_weight is not None:
                _add_to_weight(d_weight, d_logits, chunk, pieces)
        ctx.gradients = (d_hidden, d_weight, d_bias, d_new)
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [None if gradient is None else gradient * upstream for gradient in ctx.gradients]
        return *gradients, None, None, None, None, None, None, None  # the other arguments have none


def _add_to_bias(d_bias: Tensor, d_logits: Tensor, rows: Tensor | None, pieces: Tensor | None) -> None:
    if rows is None:
        sums = d_logits.sum(0, True)
    else:
        sums = d_logits.new_zeros(len(d_bias), d_logits.shape[1]).index_add_(0, rows, d_logits)
    if pieces is None:
        d_bias += sums
    else:
        d_bias.index_add_(1, pieces, sums.to(d_bias.dtype))


def _add_to_weight(d_weight: Tensor, d_logits: Tensor, chunk: Tensor, pieces: Tensor | None) -> None:
    if pieces is not None:
        d_weight.index_add_(0, pieces, (d_logits.T @ chunk).to(d_weight.dtype))
    elif d_weight.dtype == chunk.dtype:
        d_weight.addmm_(d_logits.T, chunk)
    else:
        d_weight += d_logits.T @ chunk
