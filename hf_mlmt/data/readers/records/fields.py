"""A record's fields, and the text in them."""

from collections.abc import Callable, Iterable
from typing import Any

from hf_mlmt.errors import UserError

Records = Callable[[], Iterable[tuple[int, Any]]]  # each record with its number
CHAT_ROLES = ("user", "assistant")
_OTHER_ROLE_NAMES = {"human": "user", "gpt": "assistant"}  # in ShareGPT's form


def translations_of(record: dict[str, Any]) -> dict[str, Any] | list[Any]:
    """Return the part of a record that holds the sentences: its `translation` column, or else the record itself."""
    nested = record.get("translation", record.get("translations"))
    return nested if isinstance(nested, dict | list) else record


def fields_of(record: object, place: str) -> tuple[list[Any], list[Any]]:
    """Return the names and the values of the fields that may hold sentences."""
    if not isinstance(record, dict):
        raise UserError(f"{place} is not an object with named fields.")
    cells = translations_of(record)
    if isinstance(cells, list):
        if not all(isinstance(entry, dict) for entry in cells):
            raise UserError(f"{place} holds a list of translations that does not name their languages.")
        names, texts = [entry.get("language") for entry in cells], [entry.get("translation") for entry in cells]
    elif isinstance(cells.get("language"), list):
        names, texts = cells["language"], cells.get("translation") or []
    else:
        cells = _with_turns(cells)
        names, texts = list(cells), list(cells.values())
    if len(names) != len(texts):
        raise UserError(f"{place} lists {len(names)} languages but {len(texts)} translations.")
    return names, texts


def _with_turns(record: dict[str, Any]) -> dict[str, Any]:
    """Return a record with a field for each role of its chat. Several turns of one role stay a list."""
    chat = record.get("messages", record.get("conversations"))
    if not isinstance(chat, list) or not all(isinstance(turn, dict) for turn in chat):
        return record
    turns: dict[str, list[Any]] = {}
    for turn in chat:
        role = str(turn.get("role", turn.get("from")))
        turns.setdefault(_OTHER_ROLE_NAMES.get(role, role), []).append(turn.get("content", turn.get("value")))
    return {role: texts[0] if len(texts) == 1 else texts for role, texts in turns.items()} | record


def cell_text(cell: object, name: str, place: str) -> str | None:
    """Return the sentence in a cell, or None if it is missing."""
    if isinstance(cell, dict | list | bytes):
        raise UserError(f"{place}: '{name}' holds a {type(cell).__name__}, not a sentence.")
    if cell is None or cell != cell:  # NaN is how pandas writes a missing cell
        return None
    try:
        return str(cell).encode().decode()
    except UnicodeError:
        raise UserError(f"{place}: '{name}' holds half of a surrogate pair.") from None
