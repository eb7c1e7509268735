"""The subwords over which training estimates the softmax (Jean et al., 2015), which is half a small model's work.

They are drawn by priority sampling (Duffield et al., 2007). It gives a fixed number of distinct subwords, each with
a weight that makes a sum over them an unbiased estimate of the sum over all.
"""

import torch
from torch import Tensor

from .dropout import own_generator


def chances_of(bias: Tensor) -> Tensor:
    """Return how much each subword should be favoured. A new model's output bias starts as its log-frequency.

    The square root of the frequency gives the least variance, if each subword is likely in only a few places.
    """
    return torch.softmax(bias.amax(0).float() / 2, 0).clamp(min=torch.finfo(torch.float32).tiny)


def sample_pieces(chances: Tensor, gold: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return `count` subwords, the weight of each, and where `gold` is among them. All of `gold` must fit."""
    uniform = 1 - torch.rand(len(chances), device=chances.device, generator=own_generator())
    chances = chances.index_fill(0, gold.flatten(), torch.inf)  # the labels are always drawn
    priorities, pieces = (chances / uniform).topk(count + 1)
    threshold = priorities[count]  # the priority of the first subword that is left out
    pieces = pieces[:count]
    places = torch.zeros_like(chances, dtype=torch.long).scatter_(0, pieces, torch.arange(count, device=pieces.device))
    return pieces, (threshold / chances[pieces]).clamp(min=1), places[gold]
