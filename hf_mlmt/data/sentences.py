"""The sentences of a table, cleaned, detokenised and cached, with a column for each language."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, Features, Value

from hf_mlmt.data.cache import BATCH_ROWS, Columns, cached, remembered
from hf_mlmt.data.detokenization import detokenize, detokenize_moses_or_penn
from hf_mlmt.data.lines import MAX_LINE
from hf_mlmt.data.readers.columns import is_missing
from hf_mlmt.data.readers.table import Row, Table
from hf_mlmt.data.sampling import thinned
from hf_mlmt.data.tokenization import style_of, to_natural
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.cleaning import clean
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.reading_rules import CURRENT_RULES, ReadingRules

Detokenize = Literal["auto"] | bool
SAMPLE_SENTENCES = 2000  # A column is judged by this many sentences.
MAX_HEADWORD_BYTES = 20
MAX_HEADWORD_WORDS = 2
_MAX_BATCH_CHARACTERS = 20_000_000
_NUMBER_COLUMN = "#"  # In the cache, this column has each row's number in its file.

_Detokenizer = Callable[[str], str]


@dataclass(frozen=True, eq=False)
class Sentences:
    """Some languages of a table, as memory-mapped text.

    Attributes:
        table: The table that they were read from.
        identity: A hash of the table's content and of which columns are detokenised. Stored runs and analyses
            recognise their data by it.
        key: A hash that changes with any change to the text in `dataset`. It names what is cached from that text.
        dataset: A column for each language, in which a missing sentence is None.
        detokenized: The languages whose text was detokenised.
        numbers: The number of each row in its file.
        rules: The rules by which the table was read.
    """

    table: Table
    identity: str
    key: str
    dataset: Dataset
    detokenized: tuple[str, ...]
    numbers: pa.ChunkedArray
    rules: ReadingRules

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def unit(self) -> str:
        return self.table.unit

    @property
    def row_count(self) -> int:
        return len(self.dataset)

    def place(self, row: int) -> str:
        """Return where a row is in its file, for a message."""
        return f"{self.name}, {self.unit} {self.numbers[int(row)]}"

    def column(self, language: str) -> pa.ChunkedArray:
        """Return all sentences in one language, without copying them."""
        return self.dataset.data.column(language)

    def lengths(self, language: str) -> np.ndarray:
        """Return each sentence's length in bytes, or -1 where it is missing."""
        return pc.binary_length(self.column(language)).fill_null(-1).to_numpy()

    def take(self, language: str, rows: np.ndarray) -> list[str]:
        """Return one language's sentences in these rows."""
        return _take(self.column(language), rows)

    def is_dictionary(self, languages: Sequence[str], rows: np.ndarray) -> bool:
        """Return whether a side has mostly headwords, whose lengths say nothing about those of their translations."""
        if not self.rules.spares_dictionaries or len(rows) == 0:
            return False
        for language in languages:
            if np.median(self.lengths(language)[rows]) < MAX_HEADWORD_BYTES:
                word_counts = [len(text.split()) for text in self.take(language, rows[:SAMPLE_SENTENCES])]
                if np.median(word_counts) <= MAX_HEADWORD_WORDS:
                    return True
        return False


def read_sentences(
    table: Table, languages: Sequence[str], mode: Detokenize, rules: ReadingRules = CURRENT_RULES
) -> Sentences:
    """Return these languages of a table, and read them into the cache if they are not there yet.

    `mode` is `data.detokenize`. The cleaned text is cached first, and then its detokenised copy if it needs one.
    """
    features = Features({language: Value("string") for language in languages} | {_NUMBER_COLUMN: Value("int64")})
    fingerprint = table.fingerprint(languages)
    identity = digest(fingerprint, languages, table.encoding)
    key = digest(identity, rules.reader_version)
    dataset = cached(key, features, partial(_cleaned_batches, table, languages, fingerprint))

    detokenizers = {}
    for language in languages:
        detokenizer = _detokenizer(dataset, key, language, mode, rules)
        if detokenizer is not None:
            detokenizers[language] = detokenizer
    if detokenizers:
        identity = digest(identity, list(detokenizers))
        key = digest(identity, mode, rules.reader_version)
        dataset = cached(key, features, partial(_detokenized_batches, dataset, detokenizers))

    numbers = dataset.data.column(_NUMBER_COLUMN)
    text_columns = dataset.data.remove_column(dataset.column_names.index(_NUMBER_COLUMN))
    return Sentences(table, identity, key, Dataset(text_columns, fingerprint=key), tuple(detokenizers), numbers, rules)


def _cleaned_batches(table: Table, languages: Sequence[str], fingerprint: object) -> Iterator[Columns]:
    for numbers, rows in _row_batches(table, languages):
        batch: dict[str, object] = {_NUMBER_COLUMN: numbers}
        columns = zip(*rows, strict=True)
        for language, cells in zip(languages, columns, strict=True):
            batch[language] = [None if cell is None or is_missing(cell) else clean(cell) for cell in cells]
        yield batch
    # Otherwise the new text would be cached under the key of the old.
    if table.fingerprint(languages) != fingerprint:
        raise UserError(f"{table.name} changed while it was being read. Run the command again.")


def _row_batches(table: Table, languages: Sequence[str]) -> Iterator[tuple[list[int], list[Row]]]:
    """Yield a table's rows and their numbers, in batches that are small enough to hold in memory."""
    numbers: list[int] = []
    rows: list[Row] = []
    characters = 0
    for number, row in table.rows(languages):
        if len(rows) == BATCH_ROWS or characters > _MAX_BATCH_CHARACTERS:
            yield numbers, rows
            numbers = []
            rows = []
            characters = 0
        lengths = [len(cell) for cell in row if cell]
        if max(lengths, default=0) > MAX_LINE:
            raise UserError(f"{table.name}, {table.unit} {number} has a cell of more than {MAX_LINE:,} characters.")
        numbers.append(number)
        rows.append(row)
        characters += sum(lengths)
    if not rows:
        raise UserError(f"{table.name} is empty: it has no sentences.")
    yield numbers, rows


def _detokenized_batches(cleaned: Dataset, detokenizers: Mapping[str, _Detokenizer]) -> Iterator[Columns]:
    for batch in cleaned.iter(BATCH_ROWS):
        for language, detokenizer in detokenizers.items():
            batch[language] = [detokenizer(text) if text else text for text in batch[language]]
        yield batch


def _detokenizer(
    cleaned: Dataset, key: str, language: str, mode: Detokenize, rules: ReadingRules
) -> _Detokenizer | None:
    """Return the function that turns a line of this column into natural text, or None if the column stays as it is."""

    def sample() -> list[str]:
        column = cleaned.data.column(language)
        rows = np.flatnonzero(column.is_valid().to_numpy())
        return _take(column, thinned(rows, SAMPLE_SENTENCES))

    if not mode:
        return None
    if mode != "auto":
        function = detokenize_moses_or_penn if rules.undoes_penn_tokenization else detokenize
        return partial(function, language=language)
    if rules.is_tokenized:
        return partial(detokenize, language=language) if rules.is_tokenized(sample()) else None
    facts = remembered([key, language, "style"], lambda: {"style": style_of(sample())})
    if facts["style"] == "natural":
        return None
    return partial(to_natural, language=language, style=facts["style"])


def _take(column: pa.ChunkedArray, rows: np.ndarray) -> list[str]:
    # Arrow's own `take` would first join the column's chunks in memory.
    return [column[row].as_py() for row in rows.tolist()]
