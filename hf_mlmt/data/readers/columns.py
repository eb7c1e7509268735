"""What the name and the cells of a column say about it."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from hf_mlmt.data.detokenization import is_missing
from hf_mlmt.data.readers.table import Row
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import is_known, language_code

SOURCE_WORDS, TARGET_WORDS = "src|source|orig|original", "tgt|trg|target|ref|reference"
NO_LANGUAGE = "names no language"
_ROLE = re.compile(rf"(?i){SOURCE_WORDS}|{TARGET_WORDS}")
_LABEL = re.compile(
    rf"(?i)({SOURCE_WORDS}|{TARGET_WORDS}|input|output|translation|translated|text|sentence|column|col|lang)"
    r"[ _-]?(text|sentence|string|segment|\d)?"
)
_FLORES = re.compile(r"sentence_(?=[a-z]{3}_[A-Z][a-z]{3}$)")
_KEY = re.compile(r"(?=.*(\d|_|\w\.\w|[a-z][A-Z]))[!-~]+")


def is_role(word: str) -> bool:
    """Return whether the word says which side this is, as `src` does, and not which language."""
    return bool(_ROLE.fullmatch(word.strip()))


def is_label(cell: str) -> bool:
    """Return whether the cell is a usual heading of a column of text, such as `source` or `Translation`."""
    return bool(_LABEL.fullmatch(cell.strip()))


@lru_cache(4096)
def column_language(name: str, takes_roles: bool = False) -> str | None:
    """Return the language that a column's name can stand for."""
    if len(name) >= 50 or (is_role(name) and not takes_roles):
        return None
    return language_code(_FLORES.sub("", name))


def language_columns(names: Iterable[object], place: str, takes_roles: bool = False) -> dict[str, int]:
    """Return the position of each language, for the names that can stand for one."""
    columns: dict[str, int] = {}
    for position, name in enumerate(names):
        code = column_language(name, takes_roles) if isinstance(name, str) else None
        if code in columns:
            raise UserError(f"{place} has two columns for the language '{code}'. Name one in the source's `columns`.")
        if code is not None:
            columns[code] = position
    return columns


def position_of(column: str, names: Sequence[object]) -> int | None:
    """Return where a column that the user named is. An exact match comes before one in another letter case."""
    if column in names:
        return names.index(column)
    folded = [str(name).strip().casefold() for name in names]
    return folded.index(wanted) if (wanted := column.strip().casefold()) in folded else None


def doubtful_columns(languages: Sequence[str], sample: Iterable[Row]) -> frozenset[str]:
    """Return columns such as `url`, which names no known language, and `id` or `no` when they hold no sentences."""
    cells = dict(zip(languages, zip(*sample, strict=True), strict=False))
    return frozenset(name for name in languages if not is_known(name) or holds_keys(name, cells.get(name, ())))


def holds_text(cells: Iterable[object]) -> bool:
    """Return whether a column has sentences or words, and not numbers, identifiers or one label throughout."""
    filled = [cell.strip() for cell in cells if isinstance(cell, str) and cell.strip()]
    is_one_label = len(filled) > 2 and len(set(filled)) == 1
    return bool(filled) and not is_one_label and not holds_only_codes(filled)


def holds_only_codes(cells: Iterable[str | None]) -> bool:
    """Return whether a column has numbers, identifiers or language codes throughout, apart from any heading."""
    filled = [cell.strip() for cell in cells if cell and cell.strip() and not is_missing(cell)]
    below = filled[1:] or filled
    is_repeated = len(set(below)) <= len(filled) / 2
    if below and is_repeated and all(is_known(language_code(cell) or "") for cell in below):
        return True
    return bool(below) and all(_KEY.fullmatch(cell) or not any(map(str.isalpha, cell)) for cell in below)


def holds_keys(language: str, cells: Iterable[str | None]) -> bool:
    """Return whether the cells are numbers or identifiers. Under `id`, so is anything that never has two words."""
    filled = [cell.strip() for cell in cells if cell and cell.strip() and not is_missing(cell)]
    if language == "id" and filled and not any(" " in cell for cell in filled):
        return True
    return bool(filled) and all(map(_KEY.fullmatch, filled))
