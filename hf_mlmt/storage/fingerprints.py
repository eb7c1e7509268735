"""Recognising a model by its weights, wherever it is stored and whatever they are called."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hf_mlmt.storage.digests import bytes_digest, digest


@dataclass(frozen=True)
class Fingerprint:
    current: str
    in_version_1: Callable[[], str]  # which means loading the model again

    def as_recorded(self, recorded: str | None) -> str:
        """Return what a file has recorded if that is of these weights, and else their current fingerprint."""
        return recorded if recorded and (recorded == self.current or recorded == self.in_version_1()) else self.current


def weights_fingerprint(model: nn.Module) -> str:
    """Return a hash of the weights' values, which depends on neither their names nor their order."""
    return digest(sorted(bytes_digest(_bytes_of(weight)) for weight in model.state_dict().values()))


def version_1_fingerprint(model: nn.Module) -> str:
    """Return the hash that format version 1 recorded, of the weights in the order of their stored names."""
    hashed = hashlib.sha256()
    for _, weight in sorted(model.state_dict().items()):
        hashed.update(_bytes_of(weight))
    return hashed.hexdigest()[:32]


def _bytes_of(weight: Tensor) -> memoryview:
    return weight.cpu().contiguous().flatten().view(torch.uint8).numpy().data
