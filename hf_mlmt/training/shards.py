"""On a CPU, a batch's gradient as the sum over shards of its rows.

A narrow model's operations are too small to keep several cores busy, so each core takes shards of its own. A wide
model's shards go one after another, and only one's activations are held at a time.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from threading import Barrier
from typing import Any

import torch
from torch import Tensor

from hf_mlmt.data.encoded import Batch
from hf_mlmt.model.dropout import drawing_from

WIDEST_SIDE_BY_SIDE = 384  # beyond it the cores share one product well, and a gradient for each would be large
FEWEST_TOKENS, MOST_WORKERS = 250, 8  # past either, Python holds the threads up
MOST_ACTIVATIONS = 2_000_000  # of a shard: target tokens times width times layers


def suit(args: Any) -> bool:
    """Several processes exchange gradients during the backward pass, of which there must then be one."""
    return args.device.type == "cpu" and args.world_size == 1


def split(batch: Batch, count: int) -> list[Batch]:
    """Up to `count` shards of about equal work. Rows of one language stay together, and lose needless padding."""
    lengths = torch.stack([batch["attention_mask"].sum(1), (batch["labels"] >= 0).sum(1)], dim=1)
    work = lengths.sum(1)
    order = (batch["input_ids"][:, 0] * (work.max() + 1) + work).argsort(stable=True)
    middles = work[order].cumsum(0) - work[order] / 2
    shards = []
    for rows in order.split((middles * count / work.sum()).long().unique_consecutive(return_counts=True)[1].tolist()):
        source, target = lengths[rows].amax(0).tolist()
        shards.append({name: ids[rows, : target if name == "labels" else source] for name, ids in batch.items()})
    return shards


def backward(model: Any, batch: Batch, loss_of: Callable[[Batch], Tensor]) -> Tensor:
    """Add the gradient of the shards' summed losses to the model's, and return that sum."""
    config, tokens = model.config, int((batch["labels"] >= 0).sum())
    workers = _workers(config, tokens)
    activations = tokens * config.d_model * (config.encoder_layers + config.decoder_layers)
    shards = split(batch, workers * -(-activations // (MOST_ACTIVATIONS * workers)))
    total = torch.zeros(())
    if workers == 1:
        for shard in shards:
            (loss := loss_of(shard)).backward()
            total += loss.detach()
        return total
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    seeds = torch.randint(2**62, [len(shards)]).tolist()
    pool = _pool(workers, torch.get_num_threads())
    # Summed in the shards' order, whichever ends first, so that a run can be repeated exactly.
    for loss, gradients in pool.map(partial(_gradients, loss_of, weights), shards, seeds):
        total += loss
        for weight, gradient in zip(weights, gradients, strict=True):
            if gradient is not None and weight.grad is None:
                # A copy, because autograd may hand one tensor to two weights.
                weight.grad = gradient.clone(memory_format=torch.contiguous_format)
            elif gradient is not None:
                weight.grad += gradient
    return total


def _workers(config: Any, tokens: int) -> int:
    # Attention's dropout takes no generator, so threads would race for the global one.
    if config.d_model > WIDEST_SIDE_BY_SIDE or config.attention_dropout:
        return 1
    return max(1, min(torch.get_num_threads(), tokens // FEWEST_TOKENS, MOST_WORKERS))


def _gradients(
    loss_of: Callable[[Batch], Tensor], weights: list[Tensor], shard: Batch, seed: int
) -> tuple[Tensor, Any]:
    with drawing_from(torch.Generator().manual_seed(seed)):
        loss = loss_of(shard)
    return loss.detach(), torch.autograd.grad(loss, weights, allow_unused=True)


@cache
def _pool(workers: int, threads: int) -> ThreadPoolExecutor:
    """Workers that share out torch's threads."""
    pool, all_here = ThreadPoolExecutor(workers), Barrier(workers)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first use of torch would undo the next line
        torch.set_num_threads(threads // workers)
        all_here.wait()

    list(pool.map(start, range(workers)))
    torch.set_num_threads(threads)  # the last value set is also the default of threads to come
    return pool
