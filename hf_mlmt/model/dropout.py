"""Dropout that is quick on a CPU."""

import torch
from torch import Tensor
from torch.nn import functional as F


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """On a CPU, one random byte decides each element, so the rate is rounded to 256ths.

    torch draws a whole random number for each element there, on one thread.
    """
    if not training or rate == 0:
        return x
    threshold = round(rate * 256)
    if x.device.type != "cpu" or not 0 < threshold < 256:
        return F.dropout(x, rate)
    words = torch.empty((x.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
    noise = words.view(torch.uint8)[: x.numel()].view(x.shape)
    return x * noise.ge_(threshold).to(x.dtype).mul_(256 / (256 - threshold))
