"""Training the new subwords of a model beside a PEFT adapter, which would leave them frozen and unsaved."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

WEIGHTS = "adapter_model.safetensors"


def has_adapter(model: object) -> bool:
    """Return whether a model is PEFT's wrapper around another."""
    return hasattr(model, "peft_config") and hasattr(model, "get_base_model")


def train_new_subwords(network: Any) -> list[Tensor]:
    """Unfreeze the tables to which subwords were added, and return them. A later trainer knows them by `new_rows`."""
    tables = [getattr(module, name) for module, name in network.vocabulary_weights()]
    for table in tables:
        if network.config.untrained_pieces and not table.requires_grad:
            table.requires_grad_(True)
            table.new_rows = network.config.untrained_pieces
    return [table for table in tables if hasattr(table, "new_rows")]


def clear_old_rows_gradients(tables: list[Any]) -> None:
    """Clear the gradients of all but the new rows. A hook would miss those that shards add by hand."""
    for table in tables:
        if table.grad is not None:
            start, end = table.new_rows
            table.grad[:start] = 0
            table.grad[end:] = 0


def save_adapter(model: Any, tables: list[Tensor], folder: Path) -> None:
    """Save the adapter with these tables, which PEFT then loads with it."""
    model.save_pretrained(folder)
    if tables:
        named = {name: weight.detach().cpu() for name, weight in model.named_parameters() if weight in set(tables)}
        save_file(load_file(folder / WEIGHTS) | named, folder / WEIGHTS, {"format": "pt"})
