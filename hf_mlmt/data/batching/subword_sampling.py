"""Splitting subwords at random, as BPE dropout does (Provilkov et al., 2020), so that rare ones are learned too."""

import re
from collections.abc import Sequence
from random import Random

from transformers import PreTrainedTokenizerBase

_BYTE_OR_TAG = re.compile(r"<.+>|>>.+<<")


class SubwordSampler:
    """Splits each subword in two with the chance `rate`, and then each half in the same way."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, rate: float) -> None:
        special_tokens = set(tokenizer.all_special_tokens)
        vocabulary = {}
        for subword, token in tokenizer.get_vocab().items():
            if subword not in special_tokens and not _BYTE_OR_TAG.fullmatch(subword):
                vocabulary[subword] = token
        self.rate = rate
        self._splits = {token: _ways_to_split(subword, vocabulary) for subword, token in vocabulary.items()}

    def sample(self, ids: Sequence[int], rng: Random) -> list[int]:
        """Return token ids that spell the same text."""
        sampled = []
        for token in ids:
            # Python promises that the stream of `random` never changes, but not that of `choice`.
            if rng.random() < self.rate and self._splits.get(token):
                splits = self._splits[token]
                halves = splits[int(rng.random() * len(splits))]
                sampled += self.sample(halves, rng)
            else:
                sampled.append(token)
        return sampled


def _ways_to_split(subword: str, vocabulary: dict[str, int]) -> list[tuple[int, int]]:
    """Return the ids of each two subwords that together spell this one."""
    splits = []
    for position in range(1, len(subword)):
        left = subword[:position]
        right = subword[position:]
        if left in vocabulary and right in vocabulary:
            splits.append((vocabulary[left], vocabulary[right]))
    return splits
