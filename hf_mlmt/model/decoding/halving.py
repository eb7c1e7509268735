"""Going on with smaller batches when the memory runs out, on either engine."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, inf
from typing import TypeVar

from ..errors import UserError

# Only torch's GPU allocators have an error class. These are the words of its other ones, and of CTranslate2.
_OUT_OF_MEMORY_MESSAGES = ("out of memory", "can't allocate memory", "ALLOC_FAILED")

_RowResult = TypeVar("_RowResult")


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error says that a device or the host has no more memory."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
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
