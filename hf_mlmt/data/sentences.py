"""A table's sentences, cleaned and cached: one column a language."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, Features, Value

from hf_mlmt.data.cache import BATCH_ROWS, cached
from hf_mlmt.data.readers.table import Table
from hf_mlmt.data.text import clean, detokenize, is_missing, looks_tokenized
from hf_mlmt.errors import UserError
from hf_mlmt.storage import digest

Detokenize = Literal["auto"] | bool
_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Sentences:
    name: str
    key: str  # identifies the content
    dataset: Dataset  # a missing sentence is None
    detokenized: tuple[str, ...]

    def lengths(self, language: str) -> np.ndarray:
        """In bytes; -1 where the sentence is missing."""
        return pc.binary_length(self.dataset.data.column(language)).fill_null(-1).to_numpy()

    def take(self, language: str, rows: np.ndarray) -> list[str]:
        return _take(self.dataset.data.column(language), rows)


def prepare(table: Table, languages: Sequence[str], mode: Detokenize, encoding: str | None) -> Sentences:
    features = Features({language: Value("string") for language in languages})

    def cleaned() -> Iterator[dict[str, Any]]:
        rows, empty = table.rows(languages), True
        while batch := list(islice(rows, BATCH_ROWS)):
            empty = False
            yield {
                language: [None if cell is None or is_missing(cell) else clean(cell) for cell in cells]
                for language, cells in zip(languages, zip(*batch, strict=True), strict=True)
            }
        if empty:
            raise UserError(f"{table.name} is empty: it has no sentences.")

    key = digest(table.fingerprint(languages), languages, encoding)
    dataset = cached(key, features, cleaned)
    tokenized = tuple(name for name in languages if (_is_tokenized(dataset, name) if mode == "auto" else mode))
    if not tokenized:
        return Sentences(table.name, key, dataset, ())

    def natural() -> Iterator[dict[str, Any]]:
        for batch in dataset.iter(BATCH_ROWS):
            yield batch | {name: [cell and detokenize(cell, name) for cell in batch[name]] for name in tokenized}

    key = digest(key, tokenized)
    return Sentences(table.name, key, cached(key, features, natural), tokenized)


def _is_tokenized(dataset: Dataset, language: str) -> bool:
    column = dataset.data.column(language)
    rows = np.flatnonzero(column.is_valid().to_numpy())
    return looks_tokenized(_take(column, rows[:: len(rows) // _SAMPLE + 1]))


def _take(column: pa.ChunkedArray, rows: np.ndarray) -> list[str]:
    # Arrow's own `take` would first join the column's chunks in memory.
    return [column[row].as_py() for row in rows.tolist()]
