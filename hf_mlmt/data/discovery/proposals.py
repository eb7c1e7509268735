"""The entry that would read a table whose header names no languages, for the user to confirm."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from babel import Locale, UnknownLocaleError

from hf_mlmt.data.discovery.split_names import split_word
from hf_mlmt.data.files import plain_name
from hf_mlmt.data.readers.columns import is_role
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Unread
from hf_mlmt.settings.languages import is_known, language_code
from hf_mlmt.settings.pairs import ALL, Pair
from hf_mlmt.settings.sources import Source

ROLES = ("source", "target")  # stand for the pair that was asked for, until an entry is printed


def unread_table(file: Path, error: NotParallel, options: ReadOptions) -> Unread:
    """Say why a table is unread, with an entry if it has two columns of text, in languages that may be wanted."""
    if len(error.columns) < 2:
        return Unread(error.place, error.reason)
    columns = error.columns[:2]
    candidates = list(filter(None, [error.languages or _in_headings(columns, options)])) or list(_in_names(file))
    wanted = [*options.pairs, *(Pair(pair.tgt, pair.src) for pair in options.pairs)]
    languages = next((pair for pair in candidates if any(one.covers(pair) for one in wanted)), None)
    if candidates and languages is None:
        return Unread(error.place, f"{error.reason}, and seems to have {' and '.join(candidates[0])}")
    named = dict(zip(languages or ROLES, columns, strict=True))
    return Unread(error.place, error.reason, proposal=Source.model_construct(path=str(file), columns=named))


def _in_headings(columns: list[str | int], options: ReadOptions) -> Pair | None:
    """A heading may name a language in that language or in the other, as `Español` and `Inglés` do."""
    for pair in (pair for pair in options.pairs if ALL not in pair):
        for way in (pair, Pair(pair.tgt, pair.src)):
            if any(str(column).casefold() in _names(side, pair) for column, side in zip(columns, way, strict=True)):
                return way
    return None


def _names(language: str, pair: Pair) -> set[str]:
    names = {language}
    for speaker in (*pair, "en"):
        with suppress(UnknownLocaleError, ValueError):
            names.add(Locale.parse(speaker, sep="-").languages.get(language.partition("-")[0], language).casefold())
    return names


def _in_names(file: Path) -> Iterator[Pair]:
    """Yield each two languages that stand side by side in the name of a file or of its folder, as in `es_en.tsv`."""
    for name in (Path(plain_name(file)).stem, file.parent.name):
        words = [word for word in re.findall(r"[^\W\d_]+", name) if word.lower() != "to"]
        codes = [None if split_word(word) or is_role(word) else language_code(word) for word in words]
        for first, second in pairwise(code if code and is_known(code) else None for code in codes):
            if first and second and first != second:
                yield Pair(first, second)
