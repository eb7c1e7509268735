"""Whether two sentences translate each other, judged by the words that go together in the rest of their corpus."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.feature_extraction import FeatureHasher

from hf_mlmt.model.text.parts import UNSPACED

STEM_LETTERS, STEMS = 5, 2**18  # the start of a word stands for all its forms
_STEM = re.compile(rf"([{UNSPACED}]|[^\s!-/:-@\u2010-\u2027{UNSPACED}]{{1,{STEM_LETTERS}}})[^\s!-/:-@{UNSPACED}]*")
FEWEST_MEETINGS, LEAST_DICE = 4, 0.1
BETTER_DIRECTION, LEAST_CERTAINTY = 0.25, 0.75
PRIOR_MISSES = 2  # added to each word's count, so that a rare word's link is not taken for certain


def stems(texts: Sequence[str]) -> sparse.csr_array:
    """Return `[sentences, STEMS]`, with a one for each stem that a sentence has."""
    hasher = FeatureHasher(STEMS, input_type="string", dtype=np.float32, alternate_sign=False)
    return sparse.csr_array(hasher.transform(set(_STEM.findall(text.lower())) for text in texts).sign())


@dataclass(frozen=True)
class Links:
    """For each stem of one side, the stem of the other that goes with it most."""

    partner: np.ndarray
    in_translation: np.ndarray  # how often the partner is in the translation of a sentence with the stem
    share: np.ndarray  # the partner's share of all stems on its side; 0 for a stem with no partner

    @staticmethod
    def learn(own: sparse.csr_array, other: sparse.csr_array) -> "Links":
        """Find the links in sentences that are mostly translations of each other."""
        own_counts, other_counts, met = own.sum(0), other.sum(0), (own.T @ other).tocoo()
        often = met.data >= FEWEST_MEETINGS
        rows, columns, meetings = met.row[often], met.col[often], met.data[often]
        beyond_chance = meetings - own_counts[rows] * other_counts[columns] / own.shape[0]
        dice = 2 * beyond_chance / (own_counts[rows] + other_counts[columns])
        best = (order := np.argsort(dice, kind="stable"))[dice[order] >= LEAST_DICE]  # the last for a row wins
        links = Links(np.zeros(STEMS, int), np.zeros(STEMS), np.zeros(STEMS))
        links.partner[rows[best]] = columns[best]
        links.in_translation[rows[best]] = (meetings[best] - 1) / (own_counts[rows[best]] + PRIOR_MISSES)
        links.share[rows[best]] = other_counts[columns[best]] / other_counts.sum()
        return links

    def evidence(self, own: sparse.csr_array, other: sparse.csr_array) -> np.ndarray:
        """Return for each pair of sentences the log of how much likelier it is as a translation than by chance."""
        entries = own.tocoo()
        rows, words = (part[self.share[entries.col] > 0] for part in (entries.row, entries.col))
        if not len(rows):
            return np.zeros(own.shape[0])
        by_chance = -np.expm1(-self.share[words] * np.diff(other.indptr)[rows]).clip(max=-1e-9)
        expected, is_there = np.maximum(self.in_translation[words], by_chance), other[rows, self.partner[words]] > 0
        ratios = np.where(is_there, expected / by_chance, (1 - expected + 1e-9) / (1 - by_chance + 1e-9))
        return np.bincount(rows, np.log(ratios), own.shape[0])


def _share_by_chance(evidence: np.ndarray) -> float:
    """Estimate the share of pairs that are no translations, by expectation maximisation."""
    share = 0.1
    for _ in range(30):
        share = float(expit(logit(share) - evidence).mean().clip(1e-6, 1 - 1e-6))
    return share


@dataclass(frozen=True)
class Judge:
    forward: Links
    backward: Links
    noise: float  # the share of the pairs that are no translations

    @staticmethod
    def learn(sources: sparse.csr_array, targets: sparse.csr_array) -> "Judge":
        """Learn from all pairs, and then again from those that seemed to be translations."""
        trusted = np.arange(sources.shape[0])
        for _ in range(2):
            judge = Judge(
                Links.learn(sources[trusted], targets[trusted]), Links.learn(targets[trusted], sources[trusted]), 0
            )
            judge = replace(judge, noise=_share_by_chance(judge.evidence(sources, targets)))
            trusted = np.flatnonzero(~judge.rejects(sources, targets))
        return judge

    def evidence(self, sources: sparse.csr_array, targets: sparse.csr_array) -> np.ndarray:
        """The worse direction decides, since the words of a wrong language have no links that could fail.

        The better one counts a little, for a translation in a rarer spelling or dialect.
        """
        both = np.stack([self.forward.evidence(sources, targets), self.backward.evidence(targets, sources)])
        return both.min(0) + BETTER_DIRECTION * both.max(0).clip(min=0)

    def rejects(self, sources: sparse.csr_array, targets: sparse.csr_array) -> np.ndarray:
        """Return which pairs are likely to be no translations. The cleaner the corpus, the more evidence that takes."""
        return expit(logit(self.noise) - self.evidence(sources, targets)) > LEAST_CERTAINTY
