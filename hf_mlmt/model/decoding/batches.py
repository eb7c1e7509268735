"""Source ids to target ids: length-sorted batches through a beam search, with a limit that follows each source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from math import inf
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessor, LogitsProcessorList

from ..config import MlmtConfig
from ..errors import UserError
from ..network.routing import groups_of
from ..sharing.packing import IGNORE
from ..threads import MOST_THREADS, WIDEST_PARALLEL_MODEL, worker_pool
from .search import BeamSearch, Hypothesis, can_search, only_ending
from .tuned_search import TUNED_SEARCH, tuned_settings, without_loops

DEFAULT_BEAMS = 5
USUAL_LENGTH_RATIO, SPARE_TOKENS = (
    3,
    20,
)  # a translation may have so many tokens per token of its source, and so many more
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 8000, 40000  # source tokens times beams
CPU_CACHE_VALUES = 12_000_000  # that, times the decoder's width and depth
FEWEST_SENTENCES_PER_THREAD = 50
PADDING = 4  # tokens that are counted for each row beside its own
_LENGTH_ARGUMENTS = {"max_length", "max_new_tokens", "generation_config"}


@dataclass(frozen=True)
class Source:
    ids: Sequence[int]  # with the marks that name the languages
    language_id: int = 0  # the target's position in `config.target_languages()`


def length_limit(config: MlmtConfig, source_length: int) -> int:
    """Return the most tokens that a translation may have, with its end."""
    ratio = config.length_ratio or USUAL_LENGTH_RATIO
    return min(int(ratio * source_length) + SPARE_TOKENS, config.max_position_embeddings - 1)


def check_length(config: MlmtConfig, ids: Sequence[int], place: str) -> None:
    """Refuse a sentence that is too long for the model."""
    if len(ids) > (limit := config.max_position_embeddings):
        raise UserError(f"{place} has {len(ids)} tokens, and the model takes {limit}. Split it into shorter sentences.")


class _EndAt(LogitsProcessor):
    """Ends each row at its own limit, so that a translation does not depend on the rest of its batch."""

    def __init__(self, limits: Tensor, eos: int) -> None:
        self.limits, self.first, self.eos = limits, int(limits.min()), eos

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if input_ids.shape[1] < self.first:
            return scores
        due = (self.limits <= input_ids.shape[1]).repeat_interleave(len(scores) // len(self.limits))
        return only_ending(scores, due, self.eos)


def decode(
    model: Any, sources: Sequence[Source], batch_size: int | None = None, **generate: Any
) -> list[list[Hypothesis]]:
    """Return each source's `num_return_sequences` outputs, and any spare ones that cost nothing."""
    if "generation_config" in generate:
        return _decode_once(model, sources, batch_size, generate)
    generate.setdefault("num_beams", model.generation_config.num_beams or DEFAULT_BEAMS)
    length_penalty, ban = tuned_settings(model.generation_config.to_diff_dict() | generate)
    generate.pop(TUNED_SEARCH, None)
    if length_penalty is not None and generate["num_beams"] > 1:
        generate["length_penalty"] = length_penalty
    found = _decode_once(model, sources, batch_size, generate)
    if not ban:
        return found

    def with_ban(positions: list[int]) -> list[list[Hypothesis]]:
        looping = [sources[position] for position in positions]
        return _decode_once(model, looping, batch_size, generate | {"no_repeat_ngram_size": ban})

    return without_loops(found, [source.ids for source in sources], with_ban)


def _decode_once(
    model: Any, sources: Sequence[Source], batch_size: int | None, generate: dict[str, Any]
) -> list[list[Hypothesis]]:
    is_limited = not _LENGTH_ARGUMENTS & generate.keys()
    if "max_new_tokens" in generate:
        generate.setdefault("max_length", None)  # or generate warns that the model has one too
    workers = _workers(model, len(sources)) if can_search(model, generate) else 1
    tokens = tokens_per_batch(model.config, model.device.type) // generate.get("num_beams", DEFAULT_BEAMS)
    tokens = min(tokens, sum(len(source.ids) + PADDING for source in sources) // workers) if workers > 1 else tokens
    batches = list(_batches_by_group(model.config, sources, tokens, batch_size))

    def run(batch: tuple[int, list[int]]) -> list[list[Hypothesis]]:
        return _decode_batch(model, [sources[index] for index in batch[1]], batch[0], is_limited, generate)

    found = (worker_pool(workers, torch.get_num_threads()).map if workers > 1 else map)(run, batches)
    outputs = dict(zip(chain.from_iterable(rows for _, rows in batches), chain.from_iterable(found), strict=True))
    limits = [length_limit(model.config, len(source.ids)) if is_limited else inf for source in sources]
    return [[one._replace(was_stopped=len(one.ids) >= most) for one in outputs[n]] for n, most in enumerate(limits)]


def tokens_per_batch(config: MlmtConfig, device: str) -> int:
    """Return a batch's source tokens times its beams. A smaller decoder has room for more keys and values."""
    if device != "cpu":
        return GPU_BATCH_TOKENS
    return min(
        max(CPU_CACHE_VALUES // (config.d_model * config.decoder_layers), CPU_BATCH_TOKENS), 4 * CPU_BATCH_TOKENS
    )


def _workers(model: Any, sentences: int) -> int:
    if model.device.type != "cpu" or model.config.d_model > WIDEST_PARALLEL_MODEL:
        return 1
    return max(1, min(torch.get_num_threads(), MOST_THREADS // 2, sentences // FEWEST_SENTENCES_PER_THREAD))


def _batches_by_group(
    config: MlmtConfig, sources: Sequence[Source], tokens: int, size: int | None
) -> Iterator[tuple[int, list[int]]]:
    """Yield batches of positions, each with the language group that all its sources are for."""
    languages = torch.tensor([source.language_id for source in sources], dtype=torch.long)
    groups = torch.zeros_like(languages) if (own := groups_of(config, languages)) is None else own
    for group in groups.unique().tolist():
        members = (groups == group).nonzero()[:, 0].tolist()
        for batch in length_batches([len(sources[index].ids) for index in members], tokens, size):
            yield group, [members[index] for index in batch]


@torch.inference_mode()  # a step is many small operations, and each is quicker than under no_grad
def _decode_batch(
    model: Any, sources: list[Source], group: int, is_limited: bool, generate: dict[str, Any]
) -> list[list[Hypothesis]]:
    config, options, limits = model.config, _encoder_inputs(model, sources) | generate, None
    if is_limited:
        limits = torch.tensor([length_limit(config, len(source.ids)) for source in sources], device=model.device)
        options["max_length"] = int(limits.max()) + 1
    if can_search(model, generate):
        return model.generate(**options, custom_generate=BeamSearch(group, limits))
    if limits is not None:
        ending = _EndAt(limits, config.eos_token_id)
        options["logits_processor"] = LogitsProcessorList([*generate.get("logits_processor", ()), ending])
    eos, found = config.eos_token_id, model.generate(**options).unflatten(0, (len(sources), -1))
    return [
        [Hypothesis(row[: row.index(eos, 1)] if eos in row[1:] else row) for row in rows] for rows in found.tolist()
    ]


@torch.inference_mode()
def cross_attention(model: Any, sources: Sequence[Source], labels: Sequence[Sequence[int]]) -> list[Tensor]:
    """Return `[labels, source tokens]` for each sentence: the attention with which each label is written.

    It is the last layer's, which says best which word is being translated.
    """
    found = {}
    for batch in length_batches(
        [len(source.ids) + len(ids) for source, ids in zip(sources, labels, strict=True)], 1000
    ):
        targets = pad_sequence([torch.tensor(labels[index]) for index in batch], True, IGNORE).to(model.device)
        inputs = _encoder_inputs(model, [sources[index] for index in batch])
        layers = model(**inputs, labels=targets, loss_only=True, output_attentions=True).cross_attentions
        for index, weights in zip(batch, layers[-1].mean(1).float().cpu(), strict=True):
            found[index] = weights[: len(labels[index]), : len(sources[index].ids)]
    return [found[index] for index in range(len(sources))]


def _encoder_inputs(model: Any, sources: Sequence[Source]) -> dict[str, Any]:
    ids = pad_sequence([torch.tensor(source.ids) for source in sources], True, -1).to(model.device)
    return {
        "input_ids": ids.masked_fill(ids < 0, model.config.pad_token_id),
        "attention_mask": (ids >= 0).long(),
        "language_ids": ids.new_tensor([source.language_id for source in sources]),
    }


def length_batches(lengths: list[int], budget: int, size: int | None = None) -> Iterator[list[int]]:
    """Yield batches of positions, longest first, of `size` rows or else within a budget of tokens."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    while order:
        longest = lengths[order[0]]
        count = size or max(1, budget // (longest + PADDING))
        if size is None:  # much shorter ones would be mostly padding
            count = sum(2 * lengths[index] + 8 >= longest for index in order[:count])
        yield order[:count]
        order = order[count:]
