"""What to know about a corpus before training on it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from datasets import Dataset, Features, Value

from hf_mlmt.data.cache import BATCH_ROWS, cached
from hf_mlmt.data.content_keys import text_hash
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.filters.slipped_rows import SLIPPED, describe_slip, slips_in
from hf_mlmt.data.sentences import Sentences
from hf_mlmt.data.split import Bitext, Split
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.digests import digest

log = logging.getLogger(__name__)

MOST_SLIPS = 10
_MIX = np.uint64(0x9E3779B97F4A7C15)  # makes a pair's hash depend on which side is which
_WORDING = {
    "duplicates": "repeat an earlier pair",
    "copies": "have the source as their translation",
    "in_train": "have a side that also occurs in train, which inflates scores",
}


@dataclass(frozen=True)
class Finding:
    count: int
    length: int = 0  # of the longest, which says more than "Thank you." would
    example: str = ""


@dataclass(frozen=True)
class Profile:
    """One pair in one split. Lengths are in characters, for the source and the target."""

    split: Split
    medians: tuple[int, int]
    longest: tuple[int, int]
    findings: dict[str, Finding]


class Inspector:
    def __init__(self, splits: Sequence[Split]) -> None:
        self._splits = splits
        self._traits: dict[Sentences, Dataset] = {}

    @cached_property
    def profiles(self) -> list[Profile]:
        return [self._profile(split.of(pair)) for split in self._splits for pair in split.pairs]

    def warnings(self) -> list[str]:
        """Return a message for each kind of thing that looks wrong."""
        slips = list(self._slips())
        if len(slips) > MOST_SLIPS:
            slips[MOST_SLIPS:] = [f"{len(slips) - MOST_SLIPS} more stretches have slipped, and are dropped."]
        found = []
        for name, group in groupby(self.profiles, lambda profile: profile.split.name):
            profiles = list(group)
            for kind, wording in _WORDING.items():
                findings = [profile.findings[kind] for profile in profiles if kind in profile.findings]
                if count := sum(finding.count for finding in findings):
                    total, worst = sum(len(p.split) for p in profiles), max(findings, key=lambda one: one.length)
                    found.append(f"{count:,} of {total:,} {name} pairs {wording}. The longest: {worst.example}.")
        return [*found, *slips]

    def _profile(self, part: Split) -> Profile:
        hashes, lengths = (np.concatenate([self._sides(b, trait) for b in part.bitexts], 1) for trait in _TRAITS)
        repeated = np.ones(len(part), dtype=bool)
        repeated[np.unique(hashes[0] * _MIX + hashes[1], return_index=True)[1]] = False
        marked = {"duplicates": np.stack([repeated] * 2), "copies": np.stack([hashes[0] == hashes[1]] * 2)}
        if part.name != "train" and self._trained:
            marked["in_train"] = np.stack([self._in_train(*side) for side in zip(part.pairs[0], hashes, strict=True)])
        findings = {}
        for kind, sides in marked.items():
            findings[kind] = Finding(0)
            if sides.any():
                side, position = divmod(int((lengths * sides).argmax()), len(part))
                example = _place(part, position)
                if kind == "in_train":
                    example += f", as in {self._train_place(part.pairs[0][side], hashes[side, position])}"
                findings[kind] = Finding(int(sides.any(0).sum()), int(lengths[side, position]), example)
        lengths = lengths if len(part) else np.zeros((2, 1), dtype=int)
        return Profile(part, tuple(np.median(lengths, 1).astype(int).tolist()), tuple(lengths.max(1)), findings)

    @cached_property
    def _train(self) -> Split:
        return next((split for split in self._splits if split.name == "train"), Split("train", ()))

    @cached_property
    def _trained(self) -> dict[str, np.ndarray]:
        """Each language's sorted hashes, on either side of any pair."""
        hashes: dict[str, list[np.ndarray]] = {}
        for (language, sentences), used in self._train.used_rows().items():
            hashes.setdefault(language, []).append(self._column(sentences, language, "hash")[used])
        return {language: np.sort(np.concatenate(parts)) for language, parts in hashes.items()}

    def _in_train(self, language: str, hashes: np.ndarray) -> np.ndarray:
        known = self._trained.get(language, hashes[:0])
        return np.searchsorted(known, hashes, "right") > np.searchsorted(known, hashes)

    def _train_place(self, language: str, wanted: np.uint64) -> str:
        return next(
            bitext.sentences.place(bitext.rows[found[0]])
            for bitext in self._train.bitexts
            if language in bitext.pair
            and len(found := np.flatnonzero(self._column(bitext.sentences, language, "hash")[bitext.rows] == wanted))
        )

    def _slips(self) -> Iterator[str]:
        bitexts = (bitext for split in self._splits for bitext in split.bitexts if bitext.dropped[SLIPPED])
        for sentences, pair in {(bitext.sentences, Pair(*sorted(bitext.pair))): None for bitext in bitexts}:
            for slip in slips_in(sentences, pair):
                yield f"{describe_slip(sentences, pair, slip)} Those pairs are dropped."

    def _sides(self, bitext: Bitext, trait: str) -> np.ndarray:
        return np.stack([self._column(bitext.sentences, language, trait)[bitext.rows] for language in bitext.pair])

    def _column(self, sentences: Sentences, language: str, trait: str) -> np.ndarray:
        if sentences not in self._traits:
            self._traits[sentences] = _traits(sentences)
        return self._traits[sentences].data.column(f"{language} {trait}").to_numpy()


_TRAITS: dict[str, tuple[str, Any]] = {"hash": ("uint64", text_hash), "length": ("int32", len)}


def _traits(sentences: Sentences) -> Dataset:
    """Both are 0 for a missing sentence."""

    def batches() -> Iterator[dict[str, Any]]:
        for batch in sentences.dataset.iter(BATCH_ROWS):
            yield {
                f"{language} {trait}": np.array([measure(text) if text else 0 for text in texts], dtype=kind)
                for language, texts in batch.items()
                for trait, (kind, measure) in _TRAITS.items()
            }

    names = sentences.dataset.column_names
    features = {f"{name} {trait}": Value(kind) for name in names for trait, (kind, _) in _TRAITS.items()}
    return cached(digest(sentences.key, "traits"), Features(features), batches)


def _place(part: Split, position: int) -> str:
    for bitext in part.bitexts:
        if position < len(bitext.rows):
            break
        position -= len(bitext.rows)
    return bitext.sentences.place(bitext.rows[position])


def warn_before_training(corpus: Corpus) -> None:
    """Log what is unread, and what looks wrong in the rest."""
    corpus.inventory.report_unread()
    if unused := [table.name for _, table in corpus.inventory.tables if not corpus.inventory.served(table)]:
        more = f" and {len(unused) - 3} more" if len(unused) > 3 else ""
        log.info(f"Not read, as they have none of the pairs asked for: {', '.join(unused[:3])}{more}.")
    splits = [corpus["train"], corpus["dev"]]
    try:
        splits.append(corpus.available("test"))
    except UserError as error:
        log.warning(f"Training needs no test split, but scoring will fail: {error}")
    for warning in Inspector(splits).warnings():
        log.warning(warning)
