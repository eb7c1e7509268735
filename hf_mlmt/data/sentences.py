"""A table's sentences, cleaned and cached: one column a language."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, Features, Value

from hf_mlmt.data.cache import BATCH_ROWS, cached, remembered
from hf_mlmt.data.detokenization import detokenize, is_missing
from hf_mlmt.data.lines import MAX_LINE
from hf_mlmt.data.readers.table import Row, Table
from hf_mlmt.data.tokenization import from_tokens, style_of, to_natural
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.cleaning import clean
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.reading_rules import CURRENT_RULES, ReadingRules

Detokenize = Literal["auto"] | bool
_SAMPLE, _BATCH_CHARACTERS = 2000, 20_000_000
LONGEST_HEADWORD = 20  # bytes
_NUMBER = "#"  # the column of line numbers


@dataclass(frozen=True, eq=False)
class Sentences:
    table: Table
    identity: str  # of the content and of which columns are detokenised; stored runs and analyses go by it
    key: str  # of the very text in `dataset`, for what is cached from it
    dataset: Dataset  # a missing sentence is None
    detokenized: tuple[str, ...]
    numbers: pa.ChunkedArray
    rules: ReadingRules

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def unit(self) -> str:
        return self.table.unit

    def place(self, row: int) -> str:
        """Return where a row is in its file, for a message."""
        return f"{self.name}, {self.unit} {self.numbers[int(row)]}"

    def lengths(self, language: str) -> np.ndarray:
        """Return each sentence's length in bytes, or -1 where it is missing."""
        return pc.binary_length(self.dataset.data.column(language)).fill_null(-1).to_numpy()

    def has_headwords(self, languages: Sequence[str], rows: np.ndarray) -> bool:
        """Return whether a side has mostly single terms, whose lengths say nothing about their translations'."""
        return len(rows) > 0 and any(
            np.median(self.lengths(name)[rows]) < LONGEST_HEADWORD
            and np.median([len(text.split()) for text in self.take(name, rows[:_SAMPLE])]) <= 2
            for name in languages
        )

    def take(self, language: str, rows: np.ndarray) -> list[str]:
        """Return one language's sentences in these rows."""
        return _take(self.dataset.data.column(language), rows)


def prepare(table: Table, languages: Sequence[str], mode: Detokenize, rules: ReadingRules = CURRENT_RULES) -> Sentences:
    """Read these languages of a table into the cache, unless they are there."""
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
            yield batch | {name: [cell and undo[name](cell) for cell in batch[name]] for name in undo}

    identity = digest(fingerprint, languages, table.encoding)
    key = digest(identity, rules.reader_version)
    dataset = cached(key, features, cleaned)
    undo = {name: way for name in languages if (way := _detokenizer(dataset, key, name, mode, rules))}
    if undo:
        identity = digest(identity, list(undo))
        dataset = cached(key := digest(identity, mode, rules.reader_version), features, natural)
    texts = Dataset(dataset.data.remove_column(dataset.column_names.index(_NUMBER)), fingerprint=key)
    return Sentences(table, identity, key, texts, tuple(undo), dataset.data.column(_NUMBER), rules)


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


def _detokenizer(
    dataset: Dataset, key: str, language: str, mode: Detokenize, rules: ReadingRules
) -> Callable[[str], str] | None:
    """What turns a line of this column into natural text, or None if it stays as it is."""

    def sample() -> list[str]:
        column = dataset.data.column(language)
        rows = np.flatnonzero(column.is_valid().to_numpy())
        return _take(column, rows[:: len(rows) // _SAMPLE + 1])

    if mode != "auto":
        return (
            partial(from_tokens if rules.undoes_penn_tokenization else detokenize, language=language) if mode else None
        )
    if rules.is_tokenized:
        return partial(detokenize, language=language) if rules.is_tokenized(sample()) else None
    style = remembered([key, language, "style"], lambda: {"style": style_of(sample())})["style"]
    return None if style == "natural" else partial(to_natural, language=language, style=style)


def _take(column: pa.ChunkedArray, rows: np.ndarray) -> list[str]:
    # Arrow's own `take` would first join the column's chunks in memory.
    return [column[row].as_py() for row in rows.tolist()]
