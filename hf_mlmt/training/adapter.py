"""Training the new pieces of a model beside a PEFT adapter, which would leave them frozen and unsaved."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

WEIGHTS = "adapter_model.safetensors"


def train_new_pieces(network: Any) -> list[torch.Tensor]:
    """Unfreeze and return the frozen tables, if pieces were added to them since the last training."""
    if not network.config.untrained_pieces:
        return []
    tables = [getattr(module, name) for module, name in network.vocabulary_weights()]
    return [table.requires_grad_(True) for table in tables if not table.requires_grad]


def keep_old_pieces(tables: list[torch.Tensor], new_pieces: list[int]) -> None:
    """Clear the gradients of all but the new rows. A hook would miss those that shards add by hand."""
    start, end = new_pieces
    for gradient in (table.grad for table in tables if table.grad is not None):
        gradient[:start] = 0
        gradient[end:] = 0


def save_adapter(model: Any, tables: list[torch.Tensor], folder: Path) -> None:
    """Save the adapter with these tables, which PEFT then loads with it."""
    model.save_pretrained(folder)
    if tables:
        own = {name: weight.detach().cpu() for name, weight in model.named_parameters() if weight in set(tables)}
        save_file(load_file(folder / WEIGHTS) | own, folder / WEIGHTS, {"format": "pt"})
