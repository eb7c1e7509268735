"""The memory that decoding needs, and going on with smaller batches when it runs out."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, inf
from typing import NamedTuple, TypeVar

import torch

from ..config import MlmtConfig
from ..errors import UserError

SHARE_OF_FREE_MEMORY = 0.6  # the rest is for translations that are longer than usual, and for fragmentation
# A beam has room for so many keys and values for each source token, and for so many more. The room doubles when it
# is full, and a translation may be longer than its source.
CACHE_ENTRIES_PER_TOKEN = 4
SPARE_CACHE_ENTRIES = 24
SCORE_COPIES = 5  # of a beam's float32 scores: the logits, the log-probabilities, and what processors make of them
ENCODER_COPIES = 4  # of a token's widest state
# Only torch's GPU allocators have an error class. These are the words of its other ones, and of CTranslate2.
_OUT_OF_MEMORY_MESSAGES = ("out of memory", "can't allocate memory", "ALLOC_FAILED")

_RowResult = TypeVar("_RowResult")


class BatchBudget(NamedTuple):
    """A batch's rows, times the sum of its longest source and `row_overhead`, come to at most `tokens`."""

    tokens: int
    row_overhead: int


def budget_within(free_bytes: int, config: MlmtConfig, dtype: torch.dtype, beams: int) -> BatchBudget:
    """Return the budget of a batch whose search fits into so much memory."""
    encoder = config.stack("encoder")
    decoder = config.stack("decoder")
    entry_bytes = 2 * len(decoder.layers) * decoder.heads * decoder.head_dim * dtype.itemsize
    widest_state = max(encoder.d_model, *(layer.ffn_dim for layer in encoder.layers))
    # A source token also has one entry for cross-attention, which its beams share.
    token_bytes = (beams * CACHE_ENTRIES_PER_TOKEN + 1) * entry_bytes + ENCODER_COPIES * widest_state * dtype.itemsize
    row_bytes = beams * (SPARE_CACHE_ENTRIES * entry_bytes + SCORE_COPIES * config.vocab_size * torch.float32.itemsize)
    return BatchBudget(int(SHARE_OF_FREE_MEMORY * free_bytes / token_bytes), ceil(row_bytes / token_bytes))


def free_gpu_memory(device: torch.device) -> int:
    """Return the bytes that this process can still take on a CUDA device."""
    unreserved, _ = torch.cuda.mem_get_info(device)
    reserved_but_unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return unreserved + reserved_but_unused


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error says that a device or the host has no more memory."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and any(words in str(error) for words in _OUT_OF_MEMORY_MESSAGES)


class SentenceDoesNotFit(UserError):
    """A sentence runs out of memory even in a batch of its own. `ids` are its source's."""

    def __init__(self, ids: Sequence[int], place: str = "A sentence") -> None:
        super().__init__(
            f"{place} has {len(ids)} tokens, and does not fit into memory even in a batch of its own. Split it into "
            "shorter sentences, use fewer beams, or free some memory."
        )
        self.ids = ids


@dataclass
class Halving:
    """Runs batches, and halves one that runs out of memory. Later batches of that size are halved without a try.

    Attributes:
        source_ids: The ids of all sources. A batch is a list of positions among them.
        most_tokens: The size of the largest batch that is still tried, with its padding.
    """

    source_ids: Sequence[Sequence[int]]
    most_tokens: float = inf

    def run(self, work: Callable[[list[int]], list[_RowResult]], batch: list[int]) -> list[_RowResult]:
        """Return `work(batch)`, which has a result for each row, from as many calls as it takes."""
        longest = max(len(self.source_ids[position]) for position in batch)
        half = ceil(len(batch) / 2)
        if len(batch) == 1 or len(batch) * longest <= self.most_tokens:
            try:
                return work(batch)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # The failed batch's tensors are freed with its error, so nothing is tried again inside the handler.
            if len(batch) == 1:
                raise SentenceDoesNotFit(self.source_ids[batch[0]])
            if self.most_tokens == inf:
                logging.getLogger(__name__).info("Memory ran out, so translating goes on in smaller batches.")
            self.most_tokens = half * longest
        return self.run(work, batch[:half]) + self.run(work, batch[half:])
