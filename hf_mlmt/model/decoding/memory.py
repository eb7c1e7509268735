"""The memory that decoding needs."""

from math import ceil
from typing import NamedTuple

import torch

from ..config import MlmtConfig

SHARE_OF_FREE_MEMORY = 0.6  # the rest is for translations that are longer than usual, and for fragmentation
# A beam has room for so many keys and values for each source token, and for so many more. The room doubles when it
# is full, and a translation may be longer than its source.
CACHE_ENTRIES_PER_TOKEN = 4
SPARE_CACHE_ENTRIES = 24
SCORE_COPIES = 5  # of a beam's float32 scores: the logits, the log-probabilities, and what processors make of them
ENCODER_COPIES = 4  # of a token's widest state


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
