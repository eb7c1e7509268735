"""The part of a corpus that a short run trains on, since encoding all of it would leave no time for training."""

import zlib

import numpy as np

from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.encoded import EncodedBitext

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # It spreads a checksum over all 64 bits.


def within_tokens(plan: BatchPlan, most_tokens: int) -> list[EncodedBitext]:
    """Return the plan's bitexts with about so many tokens in their distinct sources.

    Each keeps sentences in proportion to how often it is drawn from, until it has all of its own. The choice follows a
    hash of the source. So bitexts with the same sources keep the same ones, and a larger limit only adds some.
    """
    bitexts = list(plan.bitexts)
    lengths = np.concatenate([bitext.source_lengths for bitext in bitexts])
    if lengths.sum(dtype=np.int64) <= most_tokens:
        return bitexts
    hashes = [_hashes(bitext) for bitext in bitexts]
    ranks = []
    for bitext, share, own_hashes in zip(bitexts, plan.bitext_shares(), hashes, strict=True):
        chances = own_hashes / 2.0**64
        ranks.append((chances - chances.min()) * len(bitext) / share)  # Every bitext's first sentence has the rank 0.

    all_hashes = np.concatenate(hashes)
    by_rank = np.argsort(np.concatenate(ranks), kind="stable")
    _, first_uses = np.unique(all_hashes[by_rank], return_index=True)
    distinct = by_rank[np.sort(first_uses)]
    fitting = np.searchsorted(np.cumsum(lengths[distinct], dtype=np.int64), most_tokens, side="right")
    kept = all_hashes[distinct[: max(int(fitting), len(bitexts))]]
    return [bitext.only(np.isin(own_hashes, kept)) for bitext, own_hashes in zip(bitexts, hashes, strict=True)]


def _hashes(bitext: EncodedBitext) -> np.ndarray:
    checksums = (zlib.crc32(bitext.sides(position)[0]) for position in range(len(bitext)))
    return np.fromiter(checksums, np.uint64, len(bitext)) * _MIXER
