"""Source ids to target ids: length-sorted batches through `generate`, with a limit that follows each source."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessor, LogitsProcessorList

from .config import MlmtConfig
from .errors import UserError

DEFAULT_BEAMS = 5
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 8000, 40000  # source tokens times beams
_LENGTH_ARGUMENTS = {"max_length", "max_new_tokens", "generation_config"}


@dataclass(frozen=True)
class Source:
    ids: Sequence[int]  # with the marks that name the languages
    language_id: int = 0  # the target's position in `config.target_languages()`


def length_limit(config: MlmtConfig, source_length: int) -> int:
    """Return the most tokens that a translation may have, with its end."""
    return min(3 * source_length + 20, config.max_position_embeddings - 1)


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
        ended = torch.full_like(scores, -torch.inf)
        ended[:, self.eos] = scores[:, self.eos].clamp(min=-1e4)  # a minimum length may have ruled it out
        return ended.where(due[:, None], scores)


def decode(
    model: Any, sources: Sequence[Source], batch_size: int | None = None, **generate: Any
) -> list[list[list[int]]]:
    """Return each source's `num_return_sequences` outputs, in the order given."""
    if "generation_config" not in generate:
        generate.setdefault("num_beams", model.generation_config.num_beams or DEFAULT_BEAMS)
    if "max_new_tokens" in generate:
        generate.setdefault("max_length", None)  # or generate warns that the model has one too
    beams = generate.get("num_beams", DEFAULT_BEAMS)
    budget = (CPU_BATCH_TOKENS if model.device.type == "cpu" else GPU_BATCH_TOKENS) // beams
    pad, eos = model.config.pad_token_id, model.config.eos_token_id
    outputs: list[list[list[int]]] = [[] for _ in sources]
    stopped = 0
    for batch in length_batches([len(source.ids) for source in sources], budget, batch_size):
        ids = pad_sequence([torch.tensor(sources[index].ids) for index in batch], True, -1).to(model.device)
        mask = ids >= 0
        limits = ids.new_tensor([length_limit(model.config, len(sources[index].ids)) for index in batch])
        options = {"language_ids": ids.new_tensor([sources[index].language_id for index in batch]), **generate}
        limited = not _LENGTH_ARGUMENTS & generate.keys()
        if limited:
            processors = LogitsProcessorList([*options.get("logits_processor", ()), _EndAt(limits, eos)])
            options |= {"max_length": int(limits.max()) + 1, "logits_processor": processors}
        found = model.generate(input_ids=ids.masked_fill(~mask, pad), attention_mask=mask.long(), **options)
        for index, limit, rows in zip(batch, limits.tolist(), found.unflatten(0, (len(batch), -1)), strict=True):
            outputs[index] = [row[: row.index(eos, 2)] if eos in row[2:] else row for row in rows.tolist()]
            stopped += limited and len(outputs[index][0]) >= limit
    warn_of_stopped(stopped, len(sources))
    return outputs


class LengthWarning(UserWarning):
    """A translation ran into the length limit, usually by repeating itself."""


def warn_of_stopped(stopped: int, total: int) -> None:
    """Warn of the translations that ran into the length limit, if any did."""
    if stopped:
        warnings.warn(
            f"{stopped} of {total} translations did not end by themselves, and were stopped at three times the "
            "length of their source.",
            LengthWarning,
            stacklevel=3,
        )


def length_batches(lengths: list[int], budget: int, size: int | None = None) -> Iterator[list[int]]:
    """Yield batches of positions, longest first, of `size` rows or else within a budget of tokens."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    while order:
        longest = lengths[order[0]]
        count = size or max(1, budget // (longest + 4))
        if size is None:  # finished rows keep their place in a batch, so much shorter ones wait for the next
            count = sum(2 * lengths[index] + 8 >= longest for index in order[:count])
        yield order[:count]
        order = order[count:]
