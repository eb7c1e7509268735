"""Training the new pieces of a model beside a PEFT adapter, which would leave them frozen and unsaved."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

WEIGHTS = "adapter_model.safetensors"


def train_new_pieces(network: Any) -> list[torch.Tensor]:
    """Unfreeze the rows of the pieces that were added since the last training, and return the tables that have them."""
    if not network.config.untrained_pieces:
        return []
    tables = [getattr(module, name) for module, name in network.vocabulary_weights()]
    for table in (table for table in tables if not table.requires_grad):
        is_new = torch.zeros(len(table), *[1] * (table.dim() - 1), dtype=torch.bool)
        is_new[slice(*network.config.untrained_pieces)] = True
        table.requires_grad_(True).register_hook(lambda gradient, is_new=is_new: gradient * is_new.to(gradient.device))
    return tables


def save_adapter(model: Any, tables: list[torch.Tensor], folder: Path) -> None:
    """Save the adapter with these tables, which PEFT then loads with it."""
    model.save_pretrained(folder)
    if tables:
        own = {name: weight.detach().cpu() for name, weight in model.named_parameters() if weight in set(tables)}
        save_file(load_file(folder / WEIGHTS) | own, folder / WEIGHTS, {"format": "pt"})
