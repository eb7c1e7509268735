"""On a CPU, a batch's gradient as the sum over shards of its rows.

A narrow model's operations are too small to keep several cores busy, so each core takes shards of its own. A wide
model's shards go one after another, and only one's activations are held at a time.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor
from transformers import TrainingArguments

from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.model.base import MlmtPreTrainedModel
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.network.dropout import drawing_from
from hf_mlmt.model.network.modules import PieceTable
from hf_mlmt.model.threads import MOST_THREADS, WIDEST_PARALLEL_MODEL, worker_pool

FEWEST_TOKENS_PER_SHARD = 250  # with fewer, the time goes to Python and to reading the weights
MOST_ACTIVATIONS_PER_SHARD = 2_000_000  # counted as target tokens times width times layers


def are_used(args: TrainingArguments) -> bool:
    """Return whether a run's batches are sharded.

    Several processes exchange their gradients during the backward pass, so they must make only one per batch. A
    compiled step takes whole batches.
    """
    return args.device.type == "cpu" and args.world_size == 1 and not args.torch_compile


def tokens_per_shard(config: MlmtConfig) -> int:
    """Return the most target tokens whose activations are held at once by one thread."""
    per_token = config.d_model * (config.encoder_layers + config.decoder_layers)
    # Every shard reads all weights and writes their gradients, which a wide model needs more tokens to pay for.
    return max(256, config.d_model // 2, MOST_ACTIVATIONS_PER_SHARD // per_token)


def split(batch: Batch, count: int) -> list[Batch]:
    """Cut a batch into up to `count` shards of about equal work, each with only the padding that it needs.

    Rows are ordered by language and then by length, so that a shard has few language groups.
    """
    lengths = torch.stack([batch["attention_mask"].sum(1), (batch["labels"] >= 0).sum(1)], dim=1)
    work = lengths.sum(1)
    order = (batch["language_ids"] * (work.max() + 1) + work).argsort(stable=True)
    # A row goes to the shard that the middle of its work falls into.
    shard_of_row = ((work[order].cumsum(0) - work[order] / 2) * count / work.sum()).long()
    shards = []
    for rows in order.split(shard_of_row.unique_consecutive(return_counts=True)[1].tolist()):
        source_length, target_length = lengths[rows].amax(0).tolist()
        widths = {"input_ids": source_length, "attention_mask": source_length, "labels": target_length}
        shards.append({name: ids[rows, : widths[name]] if name in widths else ids[rows] for name, ids in batch.items()})
    return shards


def backward(
    model: MlmtPreTrainedModel, batch: Batch, loss_of: Callable[[Batch], Tensor], may_use_threads: bool = True
) -> Tensor:
    """Add the gradient of the shards' summed losses to the model's, and return that sum."""
    tokens = int((batch["labels"] >= 0).sum())
    workers = _threads(model, tokens) if may_use_threads else 1
    shards_per_worker = math.ceil(tokens / (tokens_per_shard(model.config) * workers))
    shards = split(batch, workers * shards_per_worker)
    if workers == 1:
        return _backward_in_turn(model, shards, loss_of)
    return _backward_in_threads(model, shards, loss_of, workers)


def _backward_in_turn(model: MlmtPreTrainedModel, shards: list[Batch], loss_of: Callable[[Batch], Tensor]) -> Tensor:
    total = torch.zeros(())
    for shard in shards:
        with _lookups_added_in_place(model):
            loss = loss_of(shard)
            loss.backward()
        total += loss.detach()
    return total


def _backward_in_threads(
    model: MlmtPreTrainedModel, shards: list[Batch], loss_of: Callable[[Batch], Tensor], workers: int
) -> Tensor:
    total = torch.zeros(())
    weights: list[Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
    seeds = torch.randint(2**62, [len(shards)]).tolist()
    pool = worker_pool(workers, torch.get_num_threads())
    # The gradients are summed in the shards' order, whichever ends first, so that a run can be repeated exactly.
    for loss, gradients in pool.map(partial(_gradients, loss_of, weights), shards, seeds):
        total += loss
        for weight, gradient in zip(weights, gradients, strict=True):
            if gradient is None:
                continue
            if weight.grad is None:
                # It is copied, because autograd may hand one tensor to two weights.
                weight.grad = gradient.clone(memory_format=torch.contiguous_format)
            else:
                weight.grad += gradient
    return total


@contextmanager
def _lookups_added_in_place(model: MlmtPreTrainedModel) -> Iterator[None]:
    """Add the gradients of the embeddings that are read to their rows. Autograd would make a whole table for each."""
    lookups: list[tuple[Tensor, Tensor, Tensor]] = []

    def detach(table: PieceTable, inputs: tuple[Tensor, ...], rows: Tensor) -> Tensor | None:
        is_lookup = not inputs[0].is_floating_point()  # The table also serves as the output projection.
        if not is_lookup or not rows.requires_grad or not table.weight.requires_grad:
            return None
        rows = rows.detach().requires_grad_()
        lookups.append((table.weight, inputs[0], rows))
        return rows

    with ExitStack() as hooks:
        for table in (module for module in model.modules() if isinstance(module, PieceTable)):
            hooks.enter_context(table.register_forward_hook(detach))
        yield
    for weight, ids, rows in lookups:
        if rows.grad is None:
            continue  # The loss does not depend on this lookup.
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        weight.grad.index_add_(0, ids, rows.grad)


def _threads(model: MlmtPreTrainedModel, tokens: int) -> int:
    # Attention's dropout and activation checkpointing use the global random generator, which threads would race for.
    config = model.config
    if config.d_model > WIDEST_PARALLEL_MODEL or config.attention_dropout or model.is_activation_checkpointing:
        return 1
    return max(1, min(torch.get_num_threads(), tokens // FEWEST_TOKENS_PER_SHARD, MOST_THREADS))


def _gradients(
    loss_of: Callable[[Batch], Tensor], weights: list[Tensor], shard: Batch, seed: int
) -> tuple[Tensor, tuple[Tensor | None, ...]]:
    with drawing_from(torch.Generator().manual_seed(seed)):
        loss = loss_of(shard)
    return loss.detach(), torch.autograd.grad(loss, weights, allow_unused=True)
