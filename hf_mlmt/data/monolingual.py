"""Text in one language alone, for a model to translate. It has a sentence on each line, or is a column of a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from hf_mlmt.data.files import file_lines, uncompressed_name
from hf_mlmt.data.readers.archive import is_archive
from hf_mlmt.data.readers.columns import is_missing
from hf_mlmt.data.readers.formats import has_reader, read_file
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table
from hf_mlmt.data.sentences import SAMPLE_SENTENCES
from hf_mlmt.data.tokenization import looks_tokenized, to_natural
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.cleaning import clean
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.languages import known_language, language_code
from hf_mlmt.settings.varieties import closest_in_corpus

_TextReader = Callable[[], Iterator[str]]  # It yields the texts of a file, from the first each time that it is called.


def monolingual_files(
    data: DataSettings, languages: Sequence[str], need: str = "back-translation needs text in a target language"
) -> dict[str, list[Path]]:
    """Return the files of `data.monolingual` for each language that has some. `need` says why no other will do."""
    entries: list[tuple[str | None, str]]
    if isinstance(data.monolingual, dict):
        entries = list(data.monolingual.items())
    else:
        entries = [(None, name) for name in data.monolingual or []]

    files: dict[str, list[Path]] = {}
    for spelled_out_language, name in entries:
        file = Path(name)
        if not file.is_file() or is_archive(file):
            raise UserError(f"data.monolingual: {name} is not a file, or is an archive of several.")
        language = spelled_out_language or _language_in_name(file)
        if language is None and len(languages) == 1:
            language = languages[0]
        if language is None or language not in languages:
            problem = f"is taken to be in {language}" if language else "does not say its language"
            raise UserError(
                f"data.monolingual: {name} {problem}, and {need} "
                f"({', '.join(languages)}). Name it as in data.monolingual='{{{languages[0]}: {name}}}'."
            )
        files.setdefault(language, []).append(file)
    return files


def monolingual_sample(files: Sequence[Path], language: str, most: int, data: DataSettings) -> list[str]:
    """Return up to `most` distinct sentences from all over the files, in a random order that is always the same."""
    readers = [_reader(file, language, data.encoding) for file in files]
    total = sum(1 for _ in _sentences(readers))
    if total == 0:
        raise UserError(f"data.monolingual: {files[0]} has no text.")
    step = max(1, total // most)
    evenly_spaced = islice(_sentences(readers), 0, None, step)
    distinct = list(dict.fromkeys(clean(text) for text in evenly_spaced))
    order = np.random.RandomState(0).permutation(len(distinct))
    sample = [distinct[index] for index in order[:most]]
    if data.detokenize is not False and looks_tokenized(sample[:SAMPLE_SENTENCES]):
        return [to_natural(text, language, "tokenized") for text in sample]
    return sample


def first_sentences(file: Path, language: str, count: int, data: DataSettings) -> list[str]:
    """Return the first `count` sentences of a file, as they are written."""
    reader = _reader(file, language, data.encoding)
    return list(islice(_sentences([reader]), count))


def _language_in_name(file: Path) -> str | None:
    """Return the language in a name such as `news.de`, `news.de.txt` or `news.de.jsonl.gz`."""
    name = Path(uncompressed_name(file).lower())
    if has_reader(name) or name.suffix == ".txt":
        name = Path(name.stem)
    return known_language(name.suffix.removeprefix("."))


def _sentences(readers: Sequence[_TextReader]) -> Iterator[str]:
    for read in readers:
        for text in read():
            if text.strip():
                yield text


def _reader(file: Path, language: str, encoding: str | None) -> _TextReader:
    """Return a reader of a file's lines. For a table, it reads the language's column, or the only column of text."""
    if not has_reader(file):
        return partial(file_lines, file, encoding)
    options = ReadOptions(encoding=encoding)
    try:
        tables = read_file(file, options)
    except NotParallel as error:
        column = _choose_column(error.columns, language, file)
        tables = read_file(file, replace(options, named_columns={language: column}))
    columns = []
    for table in tables:
        code = closest_in_corpus(language, table.languages)
        if code:
            columns.append((table, code))
    if not columns:
        raise UserError(f"data.monolingual: {file} has no column in {language}.")
    return partial(_cells, columns)


def _choose_column(text_columns: Sequence[str | int], language: str, file: Path) -> str | int:
    in_language = [column for column in text_columns if language_code(str(column)) == language]
    candidates = in_language or text_columns
    if len(candidates) == 1:
        return candidates[0]
    names = ", ".join(str(column) for column in candidates)
    problem = f"has several columns of text ({names})" if candidates else "has no column of text"
    raise UserError(f"data.monolingual: {file} {problem}. Name the one to read '{language}'.") from None


def _cells(columns: Sequence[tuple[Table, str]]) -> Iterator[str]:
    for table, code in columns:
        for _, [cell] in table.rows([code]):
            if cell and not is_missing(cell):
                yield cell
