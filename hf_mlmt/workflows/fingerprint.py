"""Recognising a model by its weights, wherever it is stored."""

import hashlib

import torch
from torch import nn


def weights_fingerprint(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]
