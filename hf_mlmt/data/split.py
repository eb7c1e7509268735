"""A split of a corpus, which has for each language pair the rows of the tables that serve it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hf_mlmt.data.cache import BATCH_ROWS
from hf_mlmt.data.sampling import thinned
from hf_mlmt.data.sentences import Sentences
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.digests import bytes_digest, digest


@dataclass(frozen=True, eq=False)
class Bitext:
    """The rows of one table that serve one language pair. A position counts these rows, and a row those of the table.

    Attributes:
        pair: The source and the target language.
        sentences: The text of the whole table.
        rows: The rows of `sentences` that are used, in rising order.
        source: The position of the table's source in `data.source`.
        weight: How many times each sentence pair counts in sampling.
        dropped: How many rows were dropped, for each reason.
        is_held_out: Whether it is dev text that was taken out of train.
        is_filtered: Whether rows with text on both sides were taken out, so that their count no longer identifies them.
    """

    pair: Pair
    sentences: Sentences
    rows: np.ndarray
    source: int
    weight: float
    dropped: Counter[str]
    is_held_out: bool = False
    is_filtered: bool = False

    def texts(self, positions: np.ndarray) -> tuple[list[str], list[str]]:
        """Return the sources and the targets at these positions."""
        rows = self.rows[positions]
        return self.sentences.take(self.pair.src, rows), self.sentences.take(self.pair.tgt, rows)

    def lengths(self) -> np.ndarray:
        """Return the lengths in bytes of the sources and of the targets, as `[2, rows]`."""
        return np.stack([self.sentences.lengths(language)[self.rows] for language in self.pair])

    def without(self, mask: np.ndarray, reason: str | None = None) -> "Bitext":
        """Return the bitext without the marked positions. If there is a reason, they count as dropped for it."""
        if not mask.any():
            return self
        dropped = self.dropped
        if reason:
            dropped = dropped + Counter({reason: int(mask.sum())})
        return replace(self, rows=self.rows[~mask], dropped=dropped, is_filtered=True)

    def identity(self) -> tuple[object, ...]:
        """Return values that tell these sentences from any others, and are the same on any machine."""
        which_rows = bytes_digest(self.rows.data) if self.is_filtered else len(self.rows)
        return self.pair, self.sentences.identity, which_rows


@dataclass(frozen=True)
class Split:
    """The sentence pairs of train, dev or test.

    Iterating over it gives a dict with `src_lang`, `tgt_lang`, `src` and `tgt` for each sentence pair: one language
    pair after another, and each in the order of its files. A position counts the sentence pairs in that order.

    Attributes:
        name: `train`, `dev` or `test`.
        bitexts: The rows of each table, for each language pair.
        in_version: Returns the same split as another format version reads it, for a run that is resumed from Python.
    """

    name: str
    bitexts: tuple[Bitext, ...]
    in_version: "Callable[[int], Split] | None" = field(default=None, compare=False, repr=False)

    @property
    def pairs(self) -> list[Pair]:
        """The language pairs, in the order of their sentences."""
        return list(dict.fromkeys(bitext.pair for bitext in self.bitexts))

    def __len__(self) -> int:
        return sum(len(bitext.rows) for bitext in self.bitexts)

    def __iter__(self) -> Iterator[dict[str, str]]:
        for bitext in self.bitexts:
            for start in range(0, len(bitext.rows), BATCH_ROWS):
                stop = min(start + BATCH_ROWS, len(bitext.rows))
                sources, targets = bitext.texts(np.arange(start, stop))
                for source, target in zip(sources, targets, strict=True):
                    yield {"src_lang": bitext.pair.src, "tgt_lang": bitext.pair.tgt, "src": source, "tgt": target}

    def of(self, pair: Pair) -> "Split":
        """Return the part of the split that serves one language pair."""
        bitexts = tuple(bitext for bitext in self.bitexts if bitext.pair == pair)
        whole_in_version = self.in_version
        if whole_in_version is None:
            return Split(self.name, bitexts)
        return Split(self.name, bitexts, lambda version: whole_in_version(version).of(pair))

    def texts(self, positions: Sequence[int] | np.ndarray) -> tuple[list[str], list[str]]:
        """Return the sources and the targets at these positions, in the order given."""
        positions = np.asarray(positions, dtype=np.int64)
        sources = np.empty(len(positions), dtype=object)
        targets = np.empty(len(positions), dtype=object)
        start = 0
        for bitext in self.bitexts:
            stop = start + len(bitext.rows)
            is_inside = (start <= positions) & (positions < stop)
            sources[is_inside], targets[is_inside] = bitext.texts(positions[is_inside] - start)
            start = stop
        return sources.tolist(), targets.tolist()

    def place(self, position: int) -> str:
        """Return where the sentence pair at a position is in its file, for a message."""
        for bitext in self.bitexts:
            if position < len(bitext.rows):
                return bitext.sentences.place(bitext.rows[position])
            position -= len(bitext.rows)
        raise IndexError(f"The {self.name} split has only {len(self)} sentence pairs.")

    def used_rows(self) -> dict[tuple[str, Sentences], np.ndarray]:
        """Return, for each language of each table, a mask of the rows that some language pair uses."""
        masks: dict[tuple[str, Sentences], np.ndarray] = {}
        for bitext in self.bitexts:
            for language in bitext.pair:
                column = (language, bitext.sentences)
                if column not in masks:
                    masks[column] = np.zeros(bitext.sentences.row_count, dtype=bool)
                masks[column][bitext.rows] = True
        return masks

    def by_language(self, most: int | None = None) -> dict[str, list[str]]:
        """Return the sentences in each language: all of them, or up to `most` from all over each table."""
        texts: dict[str, list[str]] = {}
        for (language, sentences), mask in self.used_rows().items():
            rows = np.flatnonzero(mask)
            if most:
                rows = thinned(rows, most)
            texts.setdefault(language, []).extend(sentences.take(language, rows))
        return texts

    def dropped(self) -> Counter[str]:
        """Count the sentence pairs that were dropped, for each reason."""
        return sum((bitext.dropped for bitext in self.bitexts), Counter())

    def fingerprint(self) -> str:
        """Return a hash of the sentences, which is the same on any machine."""
        return digest([bitext.identity() for bitext in self.bitexts])


def describe_dropped(dropped: Counter[str]) -> str:
    """Return the counts of dropped sentence pairs in words, as in `3 empty, 1 too long`."""
    return ", ".join(f"{count} {reason}" for reason, count in dropped.items()) or "none"
