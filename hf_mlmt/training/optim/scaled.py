"""Optimizers for pretrained models, whose rate is a share of each weight tensor's own size.

T5's embeddings are a hundred times as large as its queries, and other families differ again, so no absolute rate suits
them all. There is no weight decay, which would wear away what the model knows.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hf_mlmt.checkpoints.text_encoder.freezing import owned_weights
from hf_mlmt.model.network.modules import PieceTable
from hf_mlmt.model.sharing.owned import Difference
from hf_mlmt.model.transformer import TransformerBase
from hf_mlmt.settings.defaults.optimizer import LOW_RANK_FACTOR
from hf_mlmt.training.optim.adafactor import SMALLEST_SIZE, Adafactor, root_mean_square
from hf_mlmt.training.optim.adamw import AdamWithManyRates

NEW_SUBWORD_FACTOR = 20  # The vector of a subword that was just added has everything to learn.


def build_scaled_optimizer(
    model: nn.Module, kind: str, new_subwords: list[int] | None, copy_rate: float | None, lr: float, **adamw: Any
) -> torch.optim.Optimizer:
    """Build `scaled_adamw`, or `adafactor`, which needs half the memory.

    Args:
        new_subwords: The start and the end of the ids whose vectors move faster.
        copy_rate: Replaces `lr` for the parts that have several copies.
    """
    tables = [module for module in model.modules() if isinstance(module, PieceTable)]
    new_rows = {table.weight: new_subwords for table in tables}
    new_rows |= {table.new_vectors: [0, len(table.new_vectors)] for table in tables if table.new_vectors is not None}
    copies = owned_weights(model)
    sizes = _sizes_of_differences(model)
    # An empty first group has the rate itself, which is the one that Transformers logs.
    groups: list[dict[str, Any]] = [{"params": []}]
    for weight in (weight for weight in model.parameters() if weight.requires_grad):
        rate = copy_rate if copy_rate is not None and weight in copies else lr
        least = sizes.get(weight, SMALLEST_SIZE)
        # Adafactor measures the size itself, at every step.
        size = 1.0 if kind == "adafactor" else max(least, float(root_mean_square(weight.detach())))
        # The rows are kept in the group, so that they are saved with the optimizer's state.
        groups.append(
            {
                "params": [weight],
                "lr": rate * size,
                "new_rows": new_rows.get(weight),
                "least_size": least,
            }
        )
    optimizer = Adafactor(groups, lr) if kind == "adafactor" else AdamWithManyRates(groups, lr, **adamw)
    _move_new_rows_faster(optimizer)
    return optimizer


def scaled_rates(model: nn.Module, weights: Sequence[Tensor], share: float) -> dict[Tensor, float]:
    """Return a rate for each of these pretrained weights, which is this share of its size."""
    sizes = _sizes_of_differences(model) if weights else {}
    differences = [module for module in model.modules() if isinstance(module, Difference)]
    low_rank = {weight for difference in differences for weight in difference.parameters()}
    rates = {}
    for weight in weights:
        size = max(sizes.get(weight, SMALLEST_SIZE), float(root_mean_square(weight.detach())))
        rates[weight] = share * size * (LOW_RANK_FACTOR if weight in low_rank else 1)
    return rates


def _sizes_of_differences(model: nn.Module) -> dict[Tensor, float]:
    """A difference starts at zero, so it takes the size at which it would be as large as its matrix."""
    sizes: dict[Tensor, float] = {}
    for network in (module for module in model.modules() if isinstance(module, TransformerBase)):
        for difference, matrix in network.differences():
            rank = max(map(len, difference.rows))
            size = float(root_mean_square(matrix.weight.detach().float()))
            sizes[difference.up] = size * (matrix.in_features / rank) ** 0.5
    return sizes


def _move_new_rows_faster(optimizer: torch.optim.Optimizer) -> None:
    """Have the optimizer multiply each step of the new subwords' rows."""
    remembered: list[tuple[Tensor, Tensor]] = []  # views of the new rows, with their values before the step

    def remember(*_: object) -> None:
        remembered.clear()
        for group in optimizer.param_groups:
            if group.get("new_rows"):
                start, end = group["new_rows"]
                rows = group["params"][0].detach()[start:end]
                remembered.append((rows, rows.clone()))

    def lengthen(*_: object) -> None:
        for rows, before in remembered:
            rows.add_(rows - before, alpha=NEW_SUBWORD_FACTOR - 1)

    optimizer.register_step_pre_hook(remember)
    optimizer.register_step_post_hook(lengthen)
