"""What the name and the cells of a column say about it."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import is_known, known_language, language_code

SAMPLE_ROWS = 200  # A column is judged by this many of its first cells.
SOURCE_WORDS = "src|source|orig|original"
TARGET_WORDS = "tgt|trg|target|ref|reference"
# The reasons for leaving a column unread.
NO_LANGUAGE = "names no language"
NOT_NAMED = "is not among the columns named"

_ROLE = re.compile(rf"(?i){SOURCE_WORDS}|{TARGET_WORDS}")
_TEXT_HEADING = re.compile(
    rf"(?i)({SOURCE_WORDS}|{TARGET_WORDS}|input|output|translation|translated|text|sentence|column|col|lang)"
    r"[ _-]?(text|sentence|string|segment|\d)?"
)
_FLORES_PREFIX = re.compile(r"sentence_(?=[a-z]{3}_[A-Z][a-z]{3}$)")
# An identifier is ASCII without spaces, and has a digit, an underscore, an inner dot or an inner capital.
_IDENTIFIER = re.compile(r"(?=.*(\d|_|\w\.\w|[a-z][A-Z]))[!-~]+")
_MISSING_MARK = re.compile("__NULL__|_ _ NULL _ _")


def is_missing(cell: str) -> bool:
    """Return whether a cell has TED's mark for a missing translation, which may stand beside a scrap of text."""
    return "NULL" in cell and _MISSING_MARK.search(cell) is not None


def is_role(word: str) -> bool:
    """Return whether the word says which side this is, as `src` does, and not which language."""
    return bool(_ROLE.fullmatch(word.strip()))


def is_text_heading(cell: str) -> bool:
    """Return whether the cell is a usual heading of a column of text, such as `source` or `Translation`."""
    return bool(_TEXT_HEADING.fullmatch(cell.strip()))


@lru_cache(4096)
def column_language(name: str, roles_are_languages: bool = False) -> str | None:
    """Return the language that a column's name can stand for."""
    if len(name) >= 50:
        return None
    if is_role(name) and not roles_are_languages:
        return None
    return language_code(_FLORES_PREFIX.sub("", name))


def names_known_language(name: str) -> bool:
    """Return whether a column's name stands for a known language."""
    return is_known(column_language(name) or "")


def language_columns(names: Iterable[object], place: str, roles_are_languages: bool = False) -> dict[str, int]:
    """Return the position of each language, for the names that can stand for one."""
    positions: dict[str, int] = {}
    for position, name in enumerate(names):
        code = column_language(name, roles_are_languages) if isinstance(name, str) else None
        if code is None:
            continue
        if code in positions:
            raise UserError(f"{place} has two columns for the language '{code}'. Name one in the source's `columns`.")
        positions[code] = position
    return positions


def position_of(column: str | int, names: Sequence[object]) -> int | None:
    """Return the position of a column that the user gave by its number or its name.

    An exact match of the name comes before one in another letter case.
    """
    if isinstance(column, int):
        return column - 1
    if column in names:
        return names.index(column)
    folded_column = column.strip().casefold()
    folded_names = [str(name).strip().casefold() for name in names]
    return folded_names.index(folded_column) if folded_column in folded_names else None


def doubtful_columns(languages: Sequence[str], sample: Iterable[Sequence[str | None]]) -> frozenset[str]:
    """Return columns such as `url`, which names no known language, and `id` or `no` when they hold no sentences."""
    columns = dict(zip(languages, zip(*sample, strict=True), strict=False))
    doubtful = set()
    for language in languages:
        if not is_known(language) or holds_identifiers(language, columns.get(language, ())):
            doubtful.add(language)
    return frozenset(doubtful)


def holds_text(cells: Iterable[object]) -> bool:
    """Return whether a column has sentences or words, and not numbers, identifiers or one value throughout."""
    filled = [cell.strip() for cell in cells if isinstance(cell, str) and cell.strip()]
    is_constant = len(filled) > 2 and len(set(filled)) == 1
    return bool(filled) and not is_constant and not holds_only_codes(filled)


def holds_only_codes(cells: Iterable[str | None]) -> bool:
    """Return whether a column has numbers, identifiers or language codes throughout, apart from any heading."""
    filled = _filled_cells(cells)
    if not filled:
        return False
    may_have_heading = len(filled) > 1 and not filled[0].endswith((".", "!", "?"))
    below_heading = filled[1:] if may_have_heading else filled
    is_repetitive = len(set(below_heading)) <= len(filled) / 2
    if is_repetitive and all(known_language(cell) for cell in below_heading):
        return True
    return all(_IDENTIFIER.fullmatch(cell) or not _has_letter(cell) for cell in below_heading)


def holds_identifiers(language: str, cells: Iterable[str | None]) -> bool:
    """Return whether the cells are numbers or identifiers. Under `id`, so is anything that never has two words."""
    filled = _filled_cells(cells)
    if not filled:
        return False
    if language == "id" and not any(" " in cell for cell in filled):
        return True
    return all(_IDENTIFIER.fullmatch(cell) for cell in filled)


def _filled_cells(cells: Iterable[str | None]) -> list[str]:
    return [cell.strip() for cell in cells if cell and cell.strip() and not is_missing(cell)]


def _has_letter(text: str) -> bool:
    return any(character.isalpha() for character in text)
