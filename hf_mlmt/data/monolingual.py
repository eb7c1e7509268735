"""Text in a target language alone: a sentence on each line, or a column of a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from hf_mlmt.data.detokenization import is_missing
from hf_mlmt.data.files import file_lines, plain_name
from hf_mlmt.data.readers.archive import is_archive
from hf_mlmt.data.readers.formats import has_reader, read_file
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table
from hf_mlmt.data.tokenization import looks_tokenized, to_natural
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.cleaning import clean
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.languages import is_known, language_code
from hf_mlmt.settings.varieties import closest_in_corpus


def monolingual_files(data: DataSettings, targets: Sequence[str]) -> dict[str, list[Path]]:
    """Return each target's files. Unless it is spelled out, a file's language is its suffix, or the only target."""
    given = data.monolingual or []
    files: dict[str, list[Path]] = {}
    for language, name in given.items() if isinstance(given, dict) else ((None, name) for name in given):
        if not (file := Path(name)).is_file() or is_archive(file):
            raise UserError(f"data.monolingual: {name} is not a file, or is an archive of several.")
        language = language or _language_in_name(file) or (targets[0] if len(targets) == 1 else None)
        if language is None or language not in targets:
            found = f"is taken to be in {language}" if language else "does not say its language"
            raise UserError(
                f"data.monolingual: {name} {found}, and back-translation needs text in a target language "
                f"({', '.join(targets)}). Name it as in data.monolingual='{{{targets[0]}: {name}}}'."
            )
        files.setdefault(language, []).append(file)
    return files


def monolingual_sample(files: Sequence[Path], language: str, most: int, data: DataSettings) -> list[str]:
    """Return up to `most` distinct sentences from all over the files, in a random order."""
    readers = [_reader(file, language, data.encoding) for file in files]

    def lines() -> Iterator[str]:
        return (line for read in readers for line in read() if line.strip())

    if not (total := sum(1 for _ in lines())):
        raise UserError(f"data.monolingual: {files[0]} has no text.")
    texts = list(dict.fromkeys(map(clean, islice(lines(), 0, None, max(1, total // most)))))
    texts = [texts[index] for index in np.random.RandomState(0).permutation(len(texts))[:most]]
    if data.detokenize is not False and looks_tokenized(texts[:2000]):
        return [to_natural(text, language, "tokenized") for text in texts]
    return texts


def first_sentences(file: Path, language: str, count: int, data: DataSettings) -> list[str]:
    """Return the sentences that a file begins with."""
    return list(islice(filter(str.strip, _reader(file, language, data.encoding)()), count))


def _language_in_name(file: Path) -> str | None:
    name = Path(plain_name(file).lower())
    name = Path(name.stem) if has_reader(name) or name.suffix == ".txt" else name
    code = language_code(name.suffix[1:])
    return code if code and is_known(code) else None


def _reader(file: Path, language: str, encoding: str | None) -> Callable[[], Iterator[str]]:
    """A table gives the column of the language, or else its only column of text."""
    if not has_reader(file):
        return partial(file_lines, file, encoding)
    options = ReadOptions(encoding=encoding)
    try:
        tables = read_file(file, options)
    except NotParallel as error:
        own = [column for column in error.columns if language_code(str(column)) == language] or error.columns
        if len(own) != 1:
            found = f"has several columns of text ({', '.join(map(str, own))})" if own else "has no column of text"
            raise UserError(f"data.monolingual: {file} {found}. Name the one to read '{language}'.") from None
        tables = read_file(file, replace(options, named={language: own[0]}))
    columns = [(table, name) for table in tables if (name := closest_in_corpus(language, table.languages))]
    if not columns:
        raise UserError(f"data.monolingual: {file} has no column in {language}.")
    return partial(_cells, columns)


def _cells(columns: Sequence[tuple[Table, str]]) -> Iterator[str]:
    return (cell for table, name in columns for _, (cell,) in table.rows([name]) if cell and not is_missing(cell))
