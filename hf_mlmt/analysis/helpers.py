"""Ranking the pairs that may help one pair, from their text alone.

Text is compared in Latin letters, so that related languages are recognised across scripts.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from anyascii import anyascii

from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe

SENTENCES, GRAM_LENGTH = 2000, 4
# Of the terms in `Helper.terms`, in BLEU. `python -m benchmarks helpers` fits them.
WEIGHTS = (12.4, -0.39, 1.25)
MARGIN, MOST_HELPERS = 1.0, 3  # the mix has the helpers whose score is this close to the best


class Wording(NamedTuple):
    """What a sample shows of a language."""

    grams: dict[str, float]  # each sequence of letters with its share of all
    variety: float  # distinct words per word, which is high where words have many forms


class Likeness(NamedTuple):
    """How one side of a helper compares with the same side of the pair."""

    overlap: float  # the share of letter sequences in common
    variety_ratio: float  # the helper's over the pair's


SAME_LANGUAGE = Likeness(1.0, 1.0)


@dataclass(frozen=True)
class Helper:
    pair: Pair
    sentences: int
    source: Likeness
    target: Likeness

    @property
    def terms(self) -> tuple[float, float, float]:
        """Overlap is squared, because any two languages have a little, and only a close relative has much."""
        sides = self.source, self.target
        unlikeness = sum(abs(math.log(side.variety_ratio)) for side in sides)
        return sum(side.overlap**2 for side in sides), unlikeness, math.log(self.sentences)

    @property
    def score(self) -> float:
        """Only the difference between two helpers' scores means anything."""
        return sum(weight * term for weight, term in zip(WEIGHTS, self.terms, strict=True))


class Mix(NamedTuple):
    """What a pair is trained with."""

    helpers: tuple[Pair, ...]
    focus_share: float | None = None  # by default it follows the budget

    def applied_to(self, recipe: Recipe, focus: Pair) -> Recipe:
        """Return the recipe that trains this mix."""
        share = {} if self.focus_share is None else {"focus_share": self.focus_share}
        pairs = [str(pair) for pair in (focus, *self.helpers)]
        return recipe.updated(data={"pairs": pairs}, training={"focus": str(focus), **share})


def wording_of(sentences: Sequence[str]) -> Wording:
    """Count a sample's letter sequences and words."""
    words = Counter(re.findall("[a-z0-9]+", anyascii(" ".join(sentences)).lower()))
    grams: Counter[str] = Counter()
    for word, count in words.items():
        spaced = f" {word} "
        for start in range(len(spaced) - GRAM_LENGTH + 1):
            grams[spaced[start : start + GRAM_LENGTH]] += count
    total = grams.total()
    return Wording({gram: n / total for gram, n in grams.items()}, len(words) / words.total() if words else 1.0)


def likeness(own: Wording, other: Wording) -> Likeness:
    """Compare two samples, which must have equally many sentences."""
    overlap = sum(min(share, other.grams.get(gram, 0.0)) for gram, share in own.grams.items())
    return Likeness(overlap, other.variety / own.variety)


def rank(split: Split, focus: Pair) -> list[Helper]:
    """Return the split's other pairs, the most promising first."""

    @cache
    def sample(pair: Pair, side: int, count: int) -> Wording:
        part = split.of(pair)
        return wording_of(part.texts(spread(len(part), count))[side])

    def helper(pair: Pair, sentences: int) -> Helper:
        count = min(SENTENCES, sentences, len(split.of(focus)))
        source, target = (
            SAME_LANGUAGE
            if pair[side] == focus[side]
            else likeness(sample(focus, side, count), sample(pair, side, count))
            for side in (0, 1)
        )
        return Helper(pair, sentences, source, target)

    helpers = [helper(pair, size) for pair in split.pairs if pair != focus and (size := len(split.of(pair)))]
    return sorted(helpers, key=lambda one: (-one.score, one.pair))


def mix_of(ranking: Sequence[Helper]) -> Mix:
    """Return the helpers to train with, as far as the text can say."""
    return Mix(tuple(one.pair for one in ranking[:MOST_HELPERS] if one.score >= ranking[0].score - MARGIN))
