"""Judging whether two sentences translate each other, by the words that go together in the rest of their corpus.

Each stem of one language is linked to the stem of the other that it occurs with most, its partner. A pair of sentences
gains evidence of being a translation for each partner that is there, and loses some for each that is not.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.feature_extraction import FeatureHasher

from hf_mlmt.model.text.parts import UNSPACED

STEM_LETTERS = 5  # The start of a word stands for all its forms.
STEM_BUCKETS = 2**18  # Stems are hashed into this many columns.
MIN_COOCCURRENCES = 4
MIN_DICE = 0.1
PRIOR_MISSES = 2  # These are added to each stem's count, so that a rare stem's link is not taken for certain.
BETTER_DIRECTION_WEIGHT = 0.25
MIN_CERTAINTY = 0.75  # A pair is rejected if it is more likely than this to be no translation.
_EPSILON = 1e-9

# In a script without spaces, each character is a stem. ASCII punctuation and digits end a word.
_STEM = re.compile(rf"([{UNSPACED}]|[^\s!-/:-@\u2010-\u2027{UNSPACED}]{{1,{STEM_LETTERS}}})[^\s!-/:-@{UNSPACED}]*")


def stem_matrix(texts: Sequence[str]) -> sparse.csr_array:
    """Return `[sentences, STEM_BUCKETS]`, with a 1 for each stem that a sentence has."""
    hasher = FeatureHasher(STEM_BUCKETS, input_type="string", dtype=np.float32, alternate_sign=False)
    counts = hasher.transform(set(_STEM.findall(text.lower())) for text in texts)
    return sparse.csr_array(counts.sign())  # Two stems of a sentence may share a bucket.


@dataclass(frozen=True)
class Links:
    """The links from the stems of one side to those of the other. Each array is `[STEM_BUCKETS]`.

    Attributes:
        partner: The stem of the other side that each stem occurs with most.
        hit_rate: How often the partner is in the translation of a sentence that has the stem.
        partner_frequency: The partner's share of all stems on its side. It is 0 for a stem with no partner.
    """

    partner: np.ndarray
    hit_rate: np.ndarray
    partner_frequency: np.ndarray

    @staticmethod
    def learn(own: sparse.csr_array, other: sparse.csr_array) -> "Links":
        """Find the links in the stem matrices of two sides that mostly translate each other."""
        sentence_count = own.shape[0]
        own_counts = own.sum(axis=0)
        other_counts = other.sum(axis=0)
        cooccurrences = (own.T @ other).tocoo()
        is_frequent = cooccurrences.data >= MIN_COOCCURRENCES
        # These have an entry for each two stems that may be linked.
        stems = cooccurrences.row[is_frequent]
        partners = cooccurrences.col[is_frequent]
        together = cooccurrences.data[is_frequent]

        beyond_chance = together - own_counts[stems] * other_counts[partners] / sentence_count
        dice = 2 * beyond_chance / (own_counts[stems] + other_counts[partners])
        # The entries are put in rising order, so that each stem's best one is assigned last and stays.
        order = np.argsort(dice, kind="stable")
        order = order[dice[order] >= MIN_DICE]
        stems = stems[order]
        partners = partners[order]
        together = together[order]

        links = Links(np.zeros(STEM_BUCKETS, dtype=int), np.zeros(STEM_BUCKETS), np.zeros(STEM_BUCKETS))
        links.partner[stems] = partners
        links.hit_rate[stems] = (together - 1) / (own_counts[stems] + PRIOR_MISSES)
        links.partner_frequency[stems] = other_counts[partners] / other_counts.sum()
        return links

    def evidence(self, own: sparse.csr_array, other: sparse.csr_array) -> np.ndarray:
        """Return for each sentence pair the log of how much likelier it is as a translation than by chance."""
        sentence_count = own.shape[0]
        occurrences = own.tocoo()
        is_linked = self.partner_frequency[occurrences.col] > 0
        # These have an entry for each linked stem of each sentence.
        sentences = occurrences.row[is_linked]
        stems = occurrences.col[is_linked]
        if len(sentences) == 0:
            return np.zeros(sentence_count)

        other_lengths = np.diff(other.indptr)[sentences]
        # This is the chance that an unrelated sentence of that length has the partner.
        by_chance = (-np.expm1(-self.partner_frequency[stems] * other_lengths)).clip(min=_EPSILON)
        if_translated = np.maximum(self.hit_rate[stems], by_chance)
        has_partner = other[sentences, self.partner[stems]] > 0
        ratio_if_there = if_translated / by_chance
        ratio_if_absent = (1 - if_translated + _EPSILON) / (1 - by_chance + _EPSILON)
        log_ratios = np.log(np.where(has_partner, ratio_if_there, ratio_if_absent))
        return np.bincount(sentences, weights=log_ratios, minlength=sentence_count)


@dataclass(frozen=True)
class MismatchDetector:
    """The links in both directions, and the share of the corpus's pairs that are no translations."""

    forward: Links
    backward: Links
    noise_share: float

    @staticmethod
    def learn(sources: sparse.csr_array, targets: sparse.csr_array) -> "MismatchDetector":
        """Learn from all pairs of two stem matrices, and then again from those that seemed to be translations."""
        is_trusted = np.ones(sources.shape[0], dtype=bool)
        for _ in range(2):
            trusted = np.flatnonzero(is_trusted)
            forward = Links.learn(sources[trusted], targets[trusted])
            backward = Links.learn(targets[trusted], sources[trusted])
            evidence = _joint_evidence(forward, backward, sources, targets)
            noise_share = _estimate_noise_share(evidence)
            is_trusted = _chance_of_noise(noise_share, evidence) <= MIN_CERTAINTY
        return MismatchDetector(forward, backward, noise_share)

    def rejects(self, sources: sparse.csr_array, targets: sparse.csr_array) -> np.ndarray:
        """Mark the pairs that are likely to be no translations. In a cleaner corpus that takes more evidence."""
        evidence = _joint_evidence(self.forward, self.backward, sources, targets)
        return _chance_of_noise(self.noise_share, evidence) > MIN_CERTAINTY


def _joint_evidence(
    forward: Links, backward: Links, sources: sparse.csr_array, targets: sparse.csr_array
) -> np.ndarray:
    """Combine the evidence of both directions.

    The worse direction decides, since the words of a wrong language have no links that could fail. The better one
    counts a little, for a translation in a rarer spelling or dialect.
    """
    forward_evidence = forward.evidence(sources, targets)
    backward_evidence = backward.evidence(targets, sources)
    worse = np.minimum(forward_evidence, backward_evidence)
    better = np.maximum(forward_evidence, backward_evidence)
    return worse + BETTER_DIRECTION_WEIGHT * better.clip(min=0)


def _chance_of_noise(noise_share: float, evidence: np.ndarray) -> np.ndarray:
    """Return the chance that each pair is no translation, by Bayes' rule with the share of noise as the prior."""
    return expit(logit(noise_share) - evidence)


def _estimate_noise_share(evidence: np.ndarray) -> float:
    """Estimate the share of pairs that are no translations, by expectation maximisation."""
    share = 0.1
    for _ in range(30):
        share = float(_chance_of_noise(share, evidence).mean().clip(1e-6, 1 - 1e-6))
    return share
