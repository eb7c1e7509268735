"""A corpus: sources, pairs and splits."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import TYPE_CHECKING

import numpy as np

from hf_mlmt.data.cache import BATCH_ROWS
from hf_mlmt.data.readers.table import SPLITS, ReadOptions, Table, split_named
from hf_mlmt.data.sentences import Detokenize, Sentences, prepare
from hf_mlmt.data.sources import open_source
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.settings.pairs import ALL, Pair, parse_pairs
from hf_mlmt.storage import digest

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

log = logging.getLogger(__name__)

HELD_OUT_SHARE, HELD_OUT_MOST = 0.05, 1000
Source = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class Bitext:
    """The rows of one table that serve one pair."""

    pair: Pair
    sentences: Sentences
    rows: np.ndarray
    weight: float
    dropped: Counter[str]

    def texts(self, positions: np.ndarray) -> tuple[list[str], list[str]]:
        rows = self.rows[positions]
        return self.sentences.take(self.pair.src, rows), self.sentences.take(self.pair.tgt, rows)


@dataclass(frozen=True)
class Split:
    """Iterates over `{"src_lang", "tgt_lang", "src", "tgt"}`, pair by pair, in file order."""

    name: str
    bitexts: tuple[Bitext, ...]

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
        return Split(self.name, tuple(bitext for bitext in self.bitexts if bitext.pair == pair))

    def texts(self, positions: Sequence[int] | np.ndarray) -> tuple[list[str], list[str]]:
        """The sources and the targets at these positions, in the order given."""
        positions, start = np.asarray(positions, dtype=np.int64), 0
        found = np.empty((2, len(positions)), dtype=object)
        for bitext in self.bitexts:
            here = (start <= positions) & (positions < start + len(bitext.rows))
            found[0, here], found[1, here] = bitext.texts(positions[here] - start)
            start += len(bitext.rows)
        return found[0].tolist(), found[1].tolist()

    def used_rows(self) -> dict[tuple[str, Sentences], np.ndarray]:
        """For each language of each table, a mask of the rows that some pair has."""
        used: dict[tuple[str, Sentences], np.ndarray] = {}
        for bitext in self.bitexts:
            for language in bitext.pair:
                size = len(bitext.sentences.dataset)
                used.setdefault((language, bitext.sentences), np.zeros(size, dtype=bool))[bitext.rows] = True
        return used

    def dropped(self) -> Counter[str]:
        return sum((bitext.dropped for bitext in self.bitexts), Counter())

    def fingerprint(self) -> str:
        return digest([(bitext.pair, bitext.sentences.key, len(bitext.rows)) for bitext in self.bitexts])


class Corpus:
    """`corpus["train"]`, `corpus["dev"]` and `corpus["test"]` are each read on first use."""

    def __init__(
        self, tables: list[tuple[Table, float]], pairs: list[Pair], detokenize: Detokenize, encoding: str | None
    ) -> None:
        self._tables, self._detokenize, self._encoding = tables, detokenize, encoding
        self._read: dict[str, list[Bitext]] = {}
        self._splits: dict[str, Split] = {}
        self.pairs = pairs

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(pair.tgt for pair in self.pairs))

    @property
    def splits(self) -> list[str]:
        """Those that the files have for some pair, and dev if it can be held out."""
        found = {table.split for table, _ in self._tables if self._served(table)}
        return [split for split in SPLITS if split in found or (split == "dev" and "train" in found)]

    def __getitem__(self, name: str) -> Split:
        """A split that has every pair."""
        split = self.available(name)
        for pair in self.pairs:
            if not len(split.of(pair)):
                others = [other for other in SPLITS if other != split.name and self._has(other, pair)]
                if self._has(split.name, pair):
                    dropped = describe_dropped(split.of(pair).dropped())
                    raise UserError(f"No {split.name} sentence of {pair} has text on both sides ({dropped}).")
                raise UserError(f"The data has no {split.name} split for {pair}. It has: {', '.join(others)}.")
        return split

    def available(self, name: str) -> Split:
        """A split, with whichever pairs it has."""
        split = split_named(name)
        if split is None:
            raise unknown("split", name, SPLITS)
        if split not in self._splits:
            self._splits[split] = Split(split, tuple(b for pair in self.pairs for b in self._bitexts(split, pair)))
        return self._splits[split]

    def train_tokenizer(self, vocab_size: int = 8000, temperature: float = 2.0) -> "PreTrainedTokenizerBase":
        """A joint vocabulary from the train split, with a `>>xx<<` tag for each target language."""
        from hf_mlmt.data.vocabulary import train_tokenizer

        return train_tokenizer(self["train"], vocab_size, temperature)

    def _served(self, table: Table) -> list[Pair]:
        return [pair for pair in self.pairs if set(pair) <= set(table.languages)]

    def _has(self, split: str, pair: Pair) -> bool:
        return any(table.split == split and set(pair) <= set(table.languages) for table, _ in self._tables)

    def _bitexts(self, split: str, pair: Pair) -> list[Bitext]:
        def from_files(name: str) -> list[Bitext]:
            return [bitext for bitext in self._from_files(name) if bitext.pair == pair]

        if split == "test" or any(len(bitext.rows) for bitext in from_files("dev")):
            return from_files(split)
        parts = [_hold_out(bitext) for bitext in from_files("train")]
        if split == "train" and (count := sum(len(dev.rows) for _, dev in parts)):
            log.warning(f"{pair} has no dev split, so {count} of its training sentences are held out as one.")
        return [train if split == "train" else dev for train, dev in parts]

    def _from_files(self, split: str) -> list[Bitext]:
        if split in self._read:
            return self._read[split]
        bitexts = []
        for table, weight in self._tables:
            if table.split != split:
                continue
            if len(table.languages) == 1 and any(table.languages[0] in pair for pair in self.pairs):
                raise _no_other_side(table)
            if pairs := self._served(table):
                languages = sorted({language for pair in pairs for language in pair})
                sentences = prepare(table, languages, self._detokenize, self._encoding)
                bitexts += [_bitext(pair, sentences, weight) for pair in pairs]
        if self._detokenize == "auto":
            _report_tokenized(split, list(dict.fromkeys(bitext.sentences for bitext in bitexts)))
        return self._read.setdefault(split, bitexts)


def load_corpus(
    source: Source | Sequence[Source],
    pairs: str | Sequence[str] | None = None,
    *,
    detokenize: Detokenize = "auto",
    weights: Sequence[float] | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
) -> Corpus:
    """Open parallel text. The arguments are the `data` settings of the same names.

    Args:
        source: One or several of: `phrasebook`, `ted`, a Hub dataset id, a folder, an archive, a file.
        pairs: As in `gl:en,en:all`. By default each language into English, or else into the data's last language.
    """
    sources = [fspath(one) for one in ([source] if isinstance(source, str | PathLike) else source)]
    if not sources:
        raise UserError("No data was given. Use --data, or data.source in a recipe.")
    if weights is not None and len(weights) != len(sources):
        raise UserError(f"data.weights has {len(weights)} values for {len(sources)} sources; it needs one each.")
    patterns = None if pairs is None else parse_pairs(pairs)
    options = ReadOptions(encoding, tuple(columns) if columns else None)
    tables = [
        (table, weight)
        for one, weight in zip(sources, weights or [1.0] * len(sources), strict=True)
        for table in open_source(one, patterns or [Pair(ALL, ALL), Pair(ALL, "en")], options)
    ]
    return Corpus(tables, _expand(patterns, [table for table, _ in tables], sources), detokenize, encoding)


def _expand(patterns: list[Pair] | None, tables: list[Table], sources: list[str]) -> list[Pair]:
    where = f"in {', '.join(sources)}"
    sure = list(dict.fromkeys(name for table in tables for name in table.languages if name not in table.doubtful))
    doubtful = sorted({name for table in tables for name in table.doubtful} - set(sure))
    if tables and all(len(table.languages) == 1 for table in tables):
        raise _no_other_side(tables[0])
    patterns = patterns or [Pair(ALL, "en" if "en" in sure else [*doubtful, *sure][-1])]
    left_out = [name for name in doubtful if all(name not in pattern for pattern in patterns)]
    if left_out and any(ALL in pattern for pattern in patterns):
        log.warning(f"`all` leaves out the columns {', '.join(left_out)}. If one is a language, name its pair.")
    columns = {frozenset(table.languages) for table in tables}
    pairs: list[Pair] = []
    for pattern in patterns:
        for language in pattern:
            if language not in (ALL, *sure, *doubtful):
                raise unknown("language", language, sorted(sure), where, also=doubtful)
        sides = [sorted(sure) if side == ALL else [side] for side in pattern]
        found = [Pair(a, b) for a in sides[0] for b in sides[1] if a != b and any({a, b} <= c for c in columns)]
        if not found:
            choices = sorted({f"{a}:{b}" for c in columns for a in c for b in c if a != b and {a, b} & set(pattern)})
            raise unknown("pair", pattern, choices, where)
        pairs += found
    return list(dict.fromkeys(pairs))


def _no_other_side(table: Table) -> UserError:
    return UserError(f"{table.name} has no other side: the file with its translations is missing.")


def _bitext(pair: Pair, sentences: Sentences, weight: float) -> Bitext:
    shorter = np.minimum(sentences.lengths(pair.src), sentences.lengths(pair.tgt))
    dropped = +Counter(untranslated=int((shorter < 0).sum()), empty=int((shorter == 0).sum()))
    return Bitext(pair, sentences, np.flatnonzero(shorter > 0).astype(np.uint32), weight, dropped)


def _hold_out(bitext: Bitext) -> tuple[Bitext, Bitext]:
    """Train and dev. The choice depends on the row numbers alone, so both directions hold out the same rows."""
    size = len(bitext.rows)
    count = min(HELD_OUT_MOST, max(1, round(size * HELD_OUT_SHARE))) if size > 1 else 0
    luck = np.random.RandomState(0).random_sample(len(bitext.sentences.dataset))[bitext.rows]
    held = np.zeros(size, dtype=bool)
    held[np.argsort(luck)[:count]] = True
    return replace(bitext, rows=bitext.rows[~held]), replace(bitext, rows=bitext.rows[held], dropped=Counter())


def _report_tokenized(split: str, tables: list[Sentences]) -> None:
    tokenized = [table for table in tables if table.detokenized]
    if tokenized:
        languages = sorted({language for table in tokenized for language in table.detokenized})
        places = tokenized[0].name + (f" and {len(tokenized) - 1} more" if len(tokenized) > 1 else "")
        log.info(
            f"The {split} text in {', '.join(languages)} is tokenised ({places}), and is turned into natural text. "
            "data.detokenize=false keeps it as it is."
        )


def describe_dropped(dropped: Counter[str]) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in dropped.items()) or "none"
