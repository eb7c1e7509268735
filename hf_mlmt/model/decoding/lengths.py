"""The limits on the lengths of sources and translations, and batches of similar lengths."""

from collections.abc import Iterator, Sequence
from numbers import Integral

from ..errors import UserError
from ..languages import LanguageSettings

USUAL_LENGTH_RATIO = 3  # a translation may have so many tokens for each token of its source
SPARE_TOKENS = 20  # and so many more
BYTE_LENGTH_RATIO = 10  # a letter of Tamil or Burmese takes three bytes, and one of English takes one
# The size of a batch is its source tokens times its beams.
CPU_BATCH_TOKENS = 8000
GPU_BATCH_TOKENS = 40000  # where the free memory is not known
PADDING = 4  # tokens that are counted for each row beside its own


def length_limit(config: LanguageSettings, source_length: int) -> int:
    """Return the most tokens that a translation may have, with its end."""
    ratio = config.length_ratio or USUAL_LENGTH_RATIO
    return min(int(ratio * source_length) + SPARE_TOKENS, config.max_position_embeddings - 1)


def check_length(config: LanguageSettings, ids: Sequence[int], place: str) -> None:
    """Refuse a sentence that is too long for the model."""
    limit = config.max_position_embeddings
    if len(ids) > limit:
        raise UserError(f"{place} has {len(ids)} tokens, and the model takes {limit}. Split it into shorter sentences.")


def check_batch_size(batch_size: object) -> None:
    """Refuse a batch size that is no number of sentences. None leaves the size to the device."""
    if batch_size is not None and not (isinstance(batch_size, Integral) and int(batch_size) > 0):
        raise UserError(f"batch_size must be a whole number of at least 1; got {batch_size!r}.")


def length_batches(
    lengths: list[int], budget: int, size: int | None = None, row_overhead: int = PADDING
) -> Iterator[list[int]]:
    """Yield batches of positions, longest first, of `size` rows or else within a budget of tokens."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    while order:
        longest = lengths[order[0]]
        count = size or max(1, budget // (longest + row_overhead))
        if size is None:  # much shorter ones would be mostly padding
            count = sum(2 * lengths[index] + 8 >= longest for index in order[:count])
        yield order[:count]
        order = order[count:]
