"""A split of a corpus: for each pair, the rows of the tables that serve it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hf_mlmt.data.cache import BATCH_ROWS
from hf_mlmt.data.sentences import Sentences
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.digests import bytes_digest, digest


@dataclass(frozen=True, eq=False)
class Bitext:
    """The rows of one table that serve one pair."""

    pair: Pair
    sentences: Sentences
    rows: np.ndarray
    source: int  # its position in `data.source`
    weight: float
    dropped: Counter[str]
    is_held_out: bool = False  # whether it is dev that was taken out of train
    is_selected: bool = False  # whether the number of rows is too little to say which they are

    def texts(self, positions: np.ndarray) -> tuple[list[str], list[str]]:
        """Return the sources and the targets at these positions."""
        rows = self.rows[positions]
        return self.sentences.take(self.pair.src, rows), self.sentences.take(self.pair.tgt, rows)

    def lengths(self) -> np.ndarray:
        """Return the bytes of the sources and of the targets, as `[2, rows]`."""
        return np.stack([self.sentences.lengths(language)[self.rows] for language in self.pair])

    def without(self, mask: np.ndarray, reason: str | None) -> "Bitext":
        """Return the rows that are not marked. With a reason, those that are count as dropped."""
        if not mask.any():
            return self
        dropped = self.dropped + Counter({reason: int(mask.sum())} if reason else {})
        return replace(self, rows=self.rows[~mask], dropped=dropped, is_selected=True)

    def identity(self) -> tuple[object, ...]:
        """Return what tells these sentences from any others, on any machine."""
        return self.pair, self.sentences.identity, bytes_digest(self.rows.data) if self.is_selected else len(self.rows)


@dataclass(frozen=True)
class Split:
    """Iterates over `{"src_lang", "tgt_lang", "src", "tgt"}`, pair by pair, in file order."""

    name: str
    bitexts: tuple[Bitext, ...]
    # For a stored run that is resumed from Python: the same split, as an earlier format version read it.
    in_version: "Callable[[int], Split] | None" = field(default=None, compare=False, repr=False)

    @property
    def pairs(self) -> list[Pair]:
        return list(dict.fromkeys(bitext.pair for bitext in self.bitexts))

    def __len__(self) -> int:
        return sum(len(bitext.rows) for bitext in self.bitexts)

    def __iter__(self) -> Iterator[dict[str, str]]:
        for bitext in self.bitexts:
            for start in range(0, len(bitext.rows), BATCH_ROWS):
                positions = np.arange(start, min(start + BATCH_ROWS, len(bitext.rows)))
                for src, tgt in zip(*bitext.texts(positions), strict=True):
                    yield {"src_lang": bitext.pair.src, "tgt_lang": bitext.pair.tgt, "src": src, "tgt": tgt}

    def of(self, pair: Pair) -> "Split":
        """Return the part of the split that serves one pair."""
        whole = self.in_version
        bitexts = tuple(bitext for bitext in self.bitexts if bitext.pair == pair)
        return Split(self.name, bitexts, whole and (lambda version: whole(version).of(pair)))

    def texts(self, positions: Sequence[int] | np.ndarray) -> tuple[list[str], list[str]]:
        """Return the sources and the targets at these positions, in the order given."""
        positions, start = np.asarray(positions, dtype=np.int64), 0
        found = np.empty((2, len(positions)), dtype=object)
        for bitext in self.bitexts:
            here = (start <= positions) & (positions < start + len(bitext.rows))
            found[0, here], found[1, here] = bitext.texts(positions[here] - start)
            start += len(bitext.rows)
        return found[0].tolist(), found[1].tolist()

    def used_rows(self) -> dict[tuple[str, Sentences], np.ndarray]:
        """Return, for each language of each table, a mask of the rows that some pair has."""
        used: dict[tuple[str, Sentences], np.ndarray] = {}
        for bitext in self.bitexts:
            for language in bitext.pair:
                size = len(bitext.sentences.dataset)
                used.setdefault((language, bitext.sentences), np.zeros(size, dtype=bool))[bitext.rows] = True
        return used

    def by_language(self, most: int | None = None) -> dict[str, list[str]]:
        """Return the sentences in each language: all, or up to `most` of each table, spread evenly."""
        texts: dict[str, list[str]] = {}
        for (language, sentences), mask in self.used_rows().items():
            rows = np.flatnonzero(mask)
            texts.setdefault(language, []).extend(
                sentences.take(language, rows[:: len(rows) // most + 1] if most else rows)
            )
        return texts

    def dropped(self) -> Counter[str]:
        """Count the pairs that were dropped, by their reason."""
        return sum((bitext.dropped for bitext in self.bitexts), Counter())

    def fingerprint(self) -> str:
        """Return a hash of the sentences, which is the same on any machine."""
        return digest([bitext.identity() for bitext in self.bitexts])


def describe_dropped(dropped: Counter[str]) -> str:
    """Return the counts of dropped pairs in words."""
    return ", ".join(f"{count} {reason}" for reason, count in dropped.items()) or "none"
