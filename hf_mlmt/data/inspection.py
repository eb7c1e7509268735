"""What a user should know about a corpus before training on it: its lengths, duplicates, copies and overlap."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from datasets import Dataset, Features, Value

from hf_mlmt.data.cache import BATCH_ROWS, Columns, cached
from hf_mlmt.data.content_keys import is_among, text_hash
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.filters.slipped_rows import SLIPPED, describe_slip, slips_in
from hf_mlmt.data.sentences import Sentences
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.digests import digest

log = logging.getLogger(__name__)

MAX_LISTED_SLIPS = 10
MAX_LISTED_TABLES = 3
# Each kind of finding has the words that complete "3 of 100 dev pairs ...".
_WORDING = {
    "duplicates": "repeat an earlier pair",
    "copies": "have the source as their translation",
    "in_train": "have a side that also occurs in train, which inflates scores",
}
_SOURCE_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # It makes a sentence pair's hash depend on which side is which.


@dataclass(frozen=True)
class Finding:
    """How many sentence pairs have one kind of fault, and the longest of them, which says more than "Thank you."."""

    count: int
    length: int = 0  # This is the example's length in characters.
    example: str = ""  # This is the example's place in its file.


@dataclass(frozen=True)
class Profile:
    """What was found in one language pair of one split.

    Attributes:
        split: The part of the split that serves the pair.
        medians: The median length of the sources and of the targets, in characters.
        longest: The greatest length of the sources and of the targets, in characters.
        findings: The `duplicates` and the `copies`, and for dev and test the pairs with a side that is `in_train`.
    """

    split: Split
    medians: tuple[int, int]
    longest: tuple[int, int]
    findings: dict[str, Finding]


class Inspector:
    """Inspects the splits of one corpus. Sentences are compared by the hashes of their exact text."""

    def __init__(self, splits: Sequence[Split]) -> None:
        self._splits = splits
        self._train = next((split for split in splits if split.name == "train"), Split("train", ()))
        self._measurements: dict[Sentences, Dataset] = {}

    @cached_property
    def profiles(self) -> list[Profile]:
        """A profile for each language pair of each split."""
        return [self._profile(split.of(pair)) for split in self._splits for pair in split.pairs]

    def warnings(self) -> list[str]:
        """Return a message for each kind of thing that looks wrong."""
        messages = []
        for split_name, profiles in groupby(self.profiles, key=lambda profile: profile.split.name):
            messages += _describe_findings(split_name, list(profiles))
        return messages + _describe_slips(self._splits)

    def _profile(self, part: Split) -> Profile:
        hashes = self._measure_sides(part, "hash")  # [2, sentence pairs]
        lengths = self._measure_sides(part, "length")  # [2, sentence pairs]
        source_hashes, target_hashes = hashes

        _, first_occurrences = np.unique(source_hashes * _SOURCE_FACTOR + target_hashes, return_index=True)
        is_duplicate = np.ones(len(part), dtype=bool)
        is_duplicate[first_occurrences] = False
        findings = {
            "duplicates": _finding(part, lengths, is_duplicate),
            "copies": _finding(part, lengths, source_hashes == target_hashes),
        }
        if part.name != "train" and self._train_hashes:
            findings["in_train"] = self._overlap_with_train(part, hashes, lengths)

        if len(part) == 0:
            return Profile(part, (0, 0), (0, 0), findings)
        source_lengths, target_lengths = lengths
        medians = (int(np.median(source_lengths)), int(np.median(target_lengths)))
        longest = (int(source_lengths.max()), int(target_lengths.max()))
        return Profile(part, medians, longest, findings)

    def _overlap_with_train(self, part: Split, hashes: np.ndarray, lengths: np.ndarray) -> Finding:
        [pair] = part.pairs
        is_in_train = np.zeros(hashes.shape, dtype=bool)
        for side, language in enumerate(pair):
            if language in self._train_hashes:
                is_in_train[side] = is_among(hashes[side], self._train_hashes[language])
        if not is_in_train.any():
            return Finding(0)
        side, position = _longest_marked(lengths, is_in_train)
        example = f"{part.place(position)}, as in {self._place_in_train(pair[side], hashes[side, position])}"
        return Finding(int(is_in_train.any(axis=0).sum()), int(lengths[side, position]), example)

    @cached_property
    def _train_hashes(self) -> dict[str, np.ndarray]:
        """The sorted hashes of each language's training sentences, on either side of any pair."""
        hashes: dict[str, list[np.ndarray]] = {}
        for (language, sentences), is_used in self._train.used_rows().items():
            hashes.setdefault(language, []).append(self._measure(sentences, language, "hash")[is_used])
        return {language: np.sort(np.concatenate(parts)) for language, parts in hashes.items()}

    def _place_in_train(self, language: str, sentence_hash: np.uint64) -> str:
        for bitext in self._train.bitexts:
            if language in bitext.pair:
                hashes = self._measure(bitext.sentences, language, "hash")[bitext.rows]
                rows = bitext.rows[hashes == sentence_hash]
                if len(rows) > 0:
                    return bitext.sentences.place(rows[0])
        raise LookupError(f"Train has no sentence in {language} with the hash {sentence_hash}.")

    def _measure_sides(self, part: Split, measure: str) -> np.ndarray:
        """Return the `hash` or the `length` of the sources and of the targets, as `[2, sentence pairs]`."""
        by_bitext = []
        for bitext in part.bitexts:
            sides = [self._measure(bitext.sentences, language, measure)[bitext.rows] for language in bitext.pair]
            by_bitext.append(np.stack(sides))
        return np.concatenate(by_bitext, axis=1)

    def _measure(self, sentences: Sentences, language: str, measure: str) -> np.ndarray:
        if sentences not in self._measurements:
            self._measurements[sentences] = _hashes_and_lengths(sentences)
        return self._measurements[sentences].data.column(f"{language} {measure}").to_numpy()


def warn_before_training(corpus: Corpus) -> None:
    """Log what is unread, and what looks wrong in the rest."""
    inventory = corpus.inventory
    inventory.report_unread()
    unused = [table.name for _, table in inventory.tables if not inventory.is_read(table)]
    if unused:
        names = ", ".join(unused[:MAX_LISTED_TABLES])
        if len(unused) > MAX_LISTED_TABLES:
            names += f" and {len(unused) - MAX_LISTED_TABLES} more"
        log.info(f"Not read, as they have none of the pairs asked for: {names}.")
    splits = [corpus["train"], corpus["dev"]]
    try:
        splits.append(corpus.available("test"))
    except UserError as error:
        log.warning(f"Training needs no test split, but scoring will fail: {error}")
    for warning in Inspector(splits).warnings():
        log.warning(warning)


def _hashes_and_lengths(sentences: Sentences) -> Dataset:
    """Return the columns `xx hash` and `xx length` for each language `xx`. Both are 0 for a missing sentence."""

    def batches() -> Iterator[Columns]:
        for batch in sentences.dataset.iter(BATCH_ROWS):
            columns = {}
            for language, texts in batch.items():
                columns[f"{language} hash"] = np.array([text_hash(text) if text else 0 for text in texts], np.uint64)
                columns[f"{language} length"] = np.array([len(text) if text else 0 for text in texts], np.int32)
            yield columns

    features = Features()
    for language in sentences.dataset.column_names:
        features[f"{language} hash"] = Value("uint64")
        features[f"{language} length"] = Value("int32")
    return cached(digest(sentences.key, "traits"), features, batches)


def _finding(part: Split, lengths: np.ndarray, is_marked: np.ndarray) -> Finding:
    """Count the marked sentence pairs, and take the one with the longest side as the example."""
    if not is_marked.any():
        return Finding(0)
    side, position = _longest_marked(lengths, is_marked)
    return Finding(int(is_marked.sum()), int(lengths[side, position]), part.place(position))


def _longest_marked(lengths: np.ndarray, is_marked: np.ndarray) -> tuple[int, int]:
    """Return the side and the position of the longest marked sentence. The marks are for each side, or for both."""
    marked_lengths = np.where(is_marked, lengths, 0)
    side, position = np.unravel_index(marked_lengths.argmax(), marked_lengths.shape)
    return int(side), int(position)


def _describe_findings(split_name: str, profiles: Sequence[Profile]) -> list[str]:
    """Return a message for each kind of finding, over all language pairs of one split."""
    total = sum(len(profile.split) for profile in profiles)
    messages = []
    for kind, wording in _WORDING.items():
        findings = [profile.findings[kind] for profile in profiles if kind in profile.findings]
        count = sum(finding.count for finding in findings)
        if count > 0:
            longest = max(findings, key=lambda finding: finding.length)
            messages.append(f"{count:,} of {total:,} {split_name} pairs {wording}. The longest: {longest.example}.")
    return messages


def _describe_slips(splits: Sequence[Split]) -> list[str]:
    slipped: list[tuple[Sentences, Pair]] = []
    for split in splits:
        slipped += [(bitext.sentences, bitext.pair.sorted()) for bitext in split.bitexts if bitext.dropped[SLIPPED]]
    messages = []
    for sentences, pair in dict.fromkeys(slipped):  # Both directions of a pair have the same slips.
        for slip in slips_in(sentences, pair):
            messages.append(f"{describe_slip(sentences, pair, slip)} Those pairs are dropped.")
    unlisted = len(messages) - MAX_LISTED_SLIPS
    if unlisted > 0:
        return [*messages[:MAX_LISTED_SLIPS], f"{unlisted} more stretches have slipped, and are dropped."]
    return messages
