"""Ranking the pairs that may help one pair, from their text alone.

Text is compared in Latin letters, so that related languages are recognised across scripts, or by a text encoder.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from anyascii import anyascii

from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe

SAMPLE_SENTENCES = 2000
NGRAM_LENGTH = 4  # in letters
# These weigh `Helper.terms`, in BLEU. `python -m benchmarks helpers` fits them.
WEIGHTS = (12.4, -0.39, 1.25)
ENCODER_WEIGHTS = (2.2, 1.25)  # These weigh `Helper.encoder_terms`.
LEAST_DISTANCE = 0.05  # A language counts as this far from itself, like the closest of relatives.
MARGIN = 1.0  # The mix has the helpers whose score is this close to the best.
MOST_HELPERS = 3

SOURCE = 0
TARGET = 1


class Wording(NamedTuple):
    """What a sample of sentences shows of a language."""

    ngrams: dict[str, float]  # each sequence of letters, with its share of all
    variety: float  # the type-token ratio, which is high where words have many forms


class Likeness(NamedTuple):
    """How one side of a helper compares with the same side of the focus pair."""

    overlap: float  # the share of letter sequences in common
    variety_ratio: float  # the helper's variety over the focus pair's


SAME_LANGUAGE = Likeness(overlap=1.0, variety_ratio=1.0)


@dataclass(frozen=True)
class Helper:
    pair: Pair
    sentences: int
    source: Likeness
    target: Likeness
    distances: tuple[float, float] | None = None  # of its source and its target from the focus pair's, in an encoder

    @property
    def terms(self) -> tuple[float, float, float]:
        """The overlap, the difference in variety and the size, from which the score is made."""
        sides = (self.source, self.target)
        # Overlap is squared, because any two languages have a little, and only a close relative has much.
        overlap = sum(side.overlap**2 for side in sides)
        variety_difference = sum(abs(math.log(side.variety_ratio)) for side in sides)
        return overlap, variety_difference, math.log(self.sentences)

    @property
    def encoder_terms(self) -> tuple[float, float]:
        """The closeness in a text encoder and the size, from which the score is made if there are distances."""
        assert self.distances is not None
        return -sum(map(math.log, self.distances)), math.log(self.sentences)

    @property
    def score(self) -> float:
        """The expected BLEU, up to a constant. Only the difference between two helpers' scores means anything."""
        if self.distances:
            return float(np.dot(ENCODER_WEIGHTS, self.encoder_terms))
        return sum(weight * term for weight, term in zip(WEIGHTS, self.terms, strict=True))


class Mix(NamedTuple):
    """The helpers that a pair is trained with, and the pair's own share of the sentences."""

    helpers: tuple[Pair, ...]
    focus_share: float | None = None  # By default it follows the budget.

    def training_settings(self, focus: Pair) -> dict[str, str | float]:
        """Return the training settings that favour the focus pair as this mix does."""
        settings: dict[str, str | float] = {"focus": str(focus)}
        if self.focus_share is not None:
            settings["focus_share"] = self.focus_share
        return settings

    def applied_to(self, recipe: Recipe, focus: Pair) -> Recipe:
        """Return the recipe that trains this mix."""
        pairs = [str(pair) for pair in (focus, *self.helpers)]
        return recipe.updated(data={"pairs": pairs}, training=self.training_settings(focus))


def wording_of(sentences: Sequence[str]) -> Wording:
    """Count a sample's letter sequences and words."""
    latin_text = anyascii(" ".join(sentences)).lower()
    words = Counter(re.findall("[a-z0-9]+", latin_text))
    ngrams: Counter[str] = Counter()
    for word, count in words.items():
        padded = f" {word} "
        for start in range(len(padded) - NGRAM_LENGTH + 1):
            ngrams[padded[start : start + NGRAM_LENGTH]] += count
    total = ngrams.total()
    ngram_shares = {ngram: count / total for ngram, count in ngrams.items()}
    variety = len(words) / words.total() if words else 1.0
    return Wording(ngram_shares, variety)


def likeness(focus: Wording, helper: Wording) -> Likeness:
    """Compare two samples, which must have equally many sentences."""
    overlap = sum(min(share, helper.ngrams.get(ngram, 0.0)) for ngram, share in focus.ngrams.items())
    return Likeness(overlap, helper.variety / focus.variety)


def rank(split: Split, focus: Pair, vectors: Mapping[str, np.ndarray] | None = None) -> list[Helper]:
    """Return the split's other pairs, the most promising first. `vectors` are the languages' in a text encoder."""

    @cache
    def sample(pair: Pair, side: int, count: int) -> Wording:
        sentences = split.of(pair)
        return wording_of(sentences.texts(spread(len(sentences), count))[side])

    def compare(pair: Pair, side: int, count: int) -> Likeness:
        if pair[side] == focus[side]:
            return SAME_LANGUAGE
        return likeness(sample(focus, side, count), sample(pair, side, count))

    def distance(language: str, focus_language: str) -> float:
        assert vectors
        if language == focus_language:
            return LEAST_DISTANCE
        return max(LEAST_DISTANCE, float(np.sqrt(np.mean((vectors[language] - vectors[focus_language]) ** 2))))

    helpers = []
    for pair in split.pairs:
        size = len(split.of(pair))
        if pair == focus or size == 0:
            continue
        count = min(SAMPLE_SENTENCES, size, len(split.of(focus)))
        distances = (distance(pair.src, focus.src), distance(pair.tgt, focus.tgt)) if vectors else None
        helpers.append(Helper(pair, size, compare(pair, SOURCE, count), compare(pair, TARGET, count), distances))
    return sorted(helpers, key=lambda helper: (-helper.score, helper.pair))


def mix_of(ranking: Sequence[Helper]) -> Mix:
    """Return the helpers to train with, as far as the text can say."""
    near_best = [helper.pair for helper in ranking[:MOST_HELPERS] if helper.score >= ranking[0].score - MARGIN]
    return Mix(tuple(near_best))
