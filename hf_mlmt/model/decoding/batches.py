"""Source ids to target ids: length-sorted batches through a beam search, with a limit that follows each source."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessor, LogitsProcessorList

from ..config import MlmtConfig
from ..threads import MOST_THREADS, WIDEST_PARALLEL_MODEL, worker_pool
from .halving import Halving
from .hypotheses import DEFAULT_BEAMS, Hypothesis, Source
from .lengths import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, PADDING, check_batch_size, length_batches, length_limit
from .memory import BatchBudget, budget_within, free_gpu_memory
from .search import BeamSearch, before_end, can_search, only_ending
from .tuned_search import TUNED_SEARCH, tuned_settings, without_loops

CPU_CACHE_VALUES = 12_000_000  # a batch's size times the decoder's width and depth
FEWEST_SENTENCES_PER_THREAD = 50
_LENGTH_ARGUMENTS = {"max_length", "max_new_tokens", "generation_config"}


class _EndAt(LogitsProcessor):
    """Ends each row at its own limit, so that a translation does not depend on the rest of its batch."""

    def __init__(self, limits: Tensor, eos: int) -> None:
        self.limits = limits
        self.shortest = int(limits.min())
        self.eos = eos

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if input_ids.shape[1] < self.shortest:
            return scores
        due = (self.limits <= input_ids.shape[1]).repeat_interleave(len(scores) // len(self.limits))
        return only_ending(scores, due, self.eos)


class _Batch(NamedTuple):
    group: int  # the group of targets that all its sources are for
    positions: list[int]  # of those sources


def decode(
    model: Any, sources: Sequence[Source], batch_size: int | None = None, **generate: Any
) -> list[list[Hypothesis]]:
    """Return each source's `num_return_sequences` outputs, and any spare ones that cost nothing.

    The model runs as it is, on its own device and in its own precision. A batch that runs out of memory is halved.
    """
    check_batch_size(batch_size)
    # A head mask is used in every step, and to copy it to a GPU makes the host wait.
    generate = {
        name: value.to(model.device) if isinstance(value, Tensor) else value for name, value in generate.items()
    }
    if "generation_config" in generate:
        return _decode_once(model, sources, batch_size, generate)
    generate.setdefault("num_beams", model.generation_config.num_beams or DEFAULT_BEAMS)
    length_penalty, ban = tuned_settings(model.generation_config.to_diff_dict() | generate)
    generate.pop(TUNED_SEARCH, None)
    if length_penalty is not None and generate["num_beams"] > 1:
        generate["length_penalty"] = length_penalty
    hypotheses = _decode_once(model, sources, batch_size, generate)
    if not ban:
        return hypotheses

    def with_ban(positions: list[int]) -> list[list[Hypothesis]]:
        looping = [sources[position] for position in positions]
        return _decode_once(model, looping, batch_size, generate | {"no_repeat_ngram_size": ban})

    return without_loops(hypotheses, [source.ids for source in sources], with_ban)


def _decode_once(
    model: Any, sources: Sequence[Source], batch_size: int | None, generate: dict[str, Any]
) -> list[list[Hypothesis]]:
    is_limited = not _LENGTH_ARGUMENTS & generate.keys()
    if "max_new_tokens" in generate:
        generate.setdefault("max_length", None)  # or `generate` warns that the model has one too
    workers = _workers(model, len(sources)) if can_search(model, generate) else 1
    budget = batch_budget(model, generate.get("num_beams", DEFAULT_BEAMS))
    if workers > 1:  # each worker should get a batch
        tokens_per_worker = sum(len(source.ids) + PADDING for source in sources) // workers
        budget = budget._replace(tokens=min(budget.tokens, tokens_per_worker))
    batches = list(_batches_by_group(model.config, sources, budget, batch_size))
    halving = Halving([source.ids for source in sources])

    def search(group: int, positions: list[int]) -> list[list[Hypothesis]]:
        return _decode_batch(model, [sources[position] for position in positions], group, is_limited, generate)

    def run(batch: _Batch) -> list[list[Hypothesis]]:
        return halving.run(partial(search, batch.group), batch.positions)

    results = worker_pool(workers, torch.get_num_threads()).map(run, batches) if workers > 1 else map(run, batches)
    outputs: list[list[Hypothesis]] = [[] for _ in sources]
    for batch, result in zip(batches, results, strict=True):
        for position, hypotheses in zip(batch.positions, result, strict=True):
            limit = length_limit(model.config, len(sources[position].ids)) if is_limited else inf
            outputs[position] = [
                hypothesis._replace(was_stopped=len(hypothesis.ids) >= limit) for hypothesis in hypotheses
            ]
    return outputs


def batch_budget(model: Any, beams: int) -> BatchBudget:
    """Return how large a batch may be: on a GPU as its free memory allows, and on a CPU as is fastest."""
    if model.device.type == "cuda":
        return budget_within(free_gpu_memory(model.device), model.config, model.dtype, beams)
    return BatchBudget(tokens_per_batch(model.config, model.device.type) // beams, PADDING)


def tokens_per_batch(config: MlmtConfig, device: str) -> int:
    """Return a batch's source tokens times its beams. A smaller decoder has room for more keys and values."""
    if device != "cpu":
        return GPU_BATCH_TOKENS
    fitting = CPU_CACHE_VALUES // (config.stack("decoder").d_model * config.decoder_layers)
    return min(max(fitting, CPU_BATCH_TOKENS), 4 * CPU_BATCH_TOKENS)


def _workers(model: Any, sentences: int) -> int:
    if model.device.type != "cpu" or model.decoder.shape.d_model > WIDEST_PARALLEL_MODEL:
        return 1
    return max(1, min(torch.get_num_threads(), MOST_THREADS // 2, sentences // FEWEST_SENTENCES_PER_THREAD))


def _batches_by_group(
    config: MlmtConfig, sources: Sequence[Source], budget: BatchBudget, size: int | None
) -> Iterator[_Batch]:
    """Yield batches that are each for one group of targets. They may mix source languages."""
    plan = config.sharing_plan()
    by_group: dict[int, list[int]] = {}
    for position, source in enumerate(sources):
        route = plan.route_by_language_id[source.language_id] if plan.routes else 0
        by_group.setdefault(plan.group_on(route), []).append(position)
    for group, positions in sorted(by_group.items()):
        lengths = [len(sources[position].ids) for position in positions]
        for batch in length_batches(lengths, budget.tokens, size, budget.row_overhead):
            yield _Batch(group, [positions[index] for index in batch])


@torch.inference_mode()  # a step is many small operations, and each is faster than under no_grad
def _decode_batch(
    model: Any, sources: list[Source], group: int, is_limited: bool, generate: dict[str, Any]
) -> list[list[Hypothesis]]:
    config = model.config
    options = encoder_inputs(model, sources) | generate
    limits = None
    if is_limited:
        limits = [length_limit(config, len(source.ids)) for source in sources]
        options["max_length"] = max(limits) + 1
    if can_search(model, generate):
        return model.generate(**options, custom_generate=BeamSearch(group, limits))
    if limits is not None:
        ending = _EndAt(torch.tensor(limits, device=model.device), config.eos_token_id)
        options["logits_processor"] = LogitsProcessorList([*generate.get("logits_processor", ()), ending])
    by_source = model.generate(**options).unflatten(0, (len(sources), -1)).tolist()
    return [[Hypothesis(before_end(row, config.eos_token_id)) for row in rows] for rows in by_source]


def encoder_inputs(model: Any, sources: Sequence[Source]) -> dict[str, Any]:
    """Return a batch of sources as the model's arguments."""
    rows = [torch.tensor(source.ids) for source in sources]
    ids = pad_sequence(rows, batch_first=True, padding_value=-1).to(model.device)
    return {
        "input_ids": ids.masked_fill(ids < 0, model.config.pad_token_id),
        "attention_mask": (ids >= 0).long(),
        "language_ids": ids.new_tensor([source.language_id for source in sources]),
    }
