"""A table's sentences, cleaned and cached: one column a language."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, Features, Value

from hf_mlmt.data.cache import BATCH_ROWS, cached
from hf_mlmt.data.lines import MAX_LINE
from hf_mlmt.data.readers.table import Row, Table
from hf_mlmt.data.text import clean, detokenize, is_missing, looks_tokenized
from hf_mlmt.errors import UserError
from hf_mlmt.storage import digest

Detokenize = Literal["auto"] | bool
_SAMPLE, _BATCH_CHARACTERS = 2000, 20_000_000
_NUMBER = "#"  # the column of line numbers


@dataclass(frozen=True, eq=False)
class Sentences:
    name: str
    key: str  # identifies the content
    dataset: Dataset  # a missing sentence is None
    detokenized: tuple[str, ...]
    numbers: pa.ChunkedArray
    unit: str

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.numbers[int(row)]}"

    def lengths(self, language: str) -> np.ndarray:
        """In bytes; -1 where the sentence is missing."""
        return pc.binary_length(self.dataset.data.column(language)).fill_null(-1).to_numpy()

    def take(self, language: str, rows: np.ndarray) -> list[str]:
        return _take(self.dataset.data.column(language), rows)


def prepare(table: Table, languages: Sequence[str], mode: Detokenize, encoding: str | None) -> Sentences:
    features = Features({language: Value("string") for language in languages} | {_NUMBER: Value("int64")})
    fingerprint = table.fingerprint(languages)

    def cleaned() -> Iterator[dict[str, Any]]:
        for numbers, rows in _batches(table, languages):
            yield {_NUMBER: numbers} | {
                language: [None if cell is None or is_missing(cell) else clean(cell) for cell in cells]
                for language, cells in zip(languages, zip(*rows, strict=True), strict=True)
            }
        if table.fingerprint(languages) != fingerprint:
            raise UserError(f"{table.name} changed while it was being read. Run the command again.")

    def natural() -> Iterator[dict[str, Any]]:
        for batch in dataset.iter(BATCH_ROWS):
            yield batch | {name: [cell and detokenize(cell, name) for cell in batch[name]] for name in tokenized}

    key = digest(fingerprint, languages, encoding)
    dataset = cached(key, features, cleaned)
    tokenized = tuple(name for name in languages if (_is_tokenized(dataset, name) if mode == "auto" else mode))
    if tokenized:
        dataset = cached(key := digest(key, tokenized), features, natural)
    texts = Dataset(dataset.data.remove_column(dataset.column_names.index(_NUMBER)), fingerprint=key)
    return Sentences(table.name, key, texts, tokenized, dataset.data.column(_NUMBER), table.unit)


def _batches(table: Table, languages: Sequence[str]) -> Iterator[tuple[list[int], list[Row]]]:
    numbers: list[int] = []
    rows: list[Row] = []
    held = 0
    for number, row in table.rows(languages):
        if len(rows) == BATCH_ROWS or held > _BATCH_CHARACTERS:
            yield numbers, rows
            numbers, rows, held = [], [], 0
        lengths = [len(cell) for cell in row if cell]
        if max(lengths, default=0) > MAX_LINE:
            raise UserError(f"{table.name}, {table.unit} {number} has a cell of more than {MAX_LINE:,} characters.")
        numbers.append(number)
        rows.append(row)
        held += sum(lengths)
    if not rows:
        raise UserError(f"{table.name} is empty: it has no sentences.")
    yield numbers, rows


def _is_tokenized(dataset: Dataset, language: str) -> bool:
    column = dataset.data.column(language)
    rows = np.flatnonzero(column.is_valid().to_numpy())
    return looks_tokenized(_take(column, rows[:: len(rows) // _SAMPLE + 1]))


def _take(column: pa.ChunkedArray, rows: np.ndarray) -> list[str]:
    # Arrow's own `take` would first join the column's chunks in memory.
    return [column[row].as_py() for row in rows.tolist()]
