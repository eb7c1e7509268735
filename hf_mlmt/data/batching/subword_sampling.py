"""Other ways to cut the same text, as in BPE dropout (Provilkov et al., 2020), so that rare pieces are learned too."""

import re
from collections.abc import Iterator, Sequence
from random import Random

from transformers import PreTrainedTokenizerBase

_NO_TEXT = re.compile(r"<.+>|>>.+<<")  # bytes, tags and the like


class SubwordSampler:
    """Splits each piece in two with the chance `rate`, and then each half in the same way."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, rate: float) -> None:
        special = set(tokenizer.all_special_tokens)
        ids = {
            piece: number
            for piece, number in tokenizer.get_vocab().items()
            if piece not in special and not _NO_TEXT.fullmatch(piece)
        }
        self.rate, self._halves = rate, {number: list(_halves(piece, ids)) for piece, number in ids.items()}

    def sample(self, ids: Sequence[int], rng: Random) -> list[int]:
        """Return pieces that spell the same text."""
        sampled = []
        for piece in ids:
            # Python promises that the stream of `random` never changes, and promises that of no other method.
            if rng.random() < self.rate and (ways := self._halves.get(piece)):
                sampled += self.sample(ways[int(rng.random() * len(ways))], rng)
            else:
                sampled.append(piece)
        return sampled


def _halves(piece: str, ids: dict[str, int]) -> Iterator[tuple[int, int]]:
    for at in range(1, len(piece)):
        if piece[:at] in ids and piece[at:] in ids:
            yield ids[piece[:at]], ids[piece[at:]]
