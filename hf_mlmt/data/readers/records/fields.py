"""A record's fields, and the text in them."""

from collections.abc import Callable, Iterable
from typing import Any

from hf_mlmt.errors import UserError

Record = dict[str, Any]  # The values are whatever the file holds.
Records = Callable[[], Iterable[tuple[int, Any]]]  # Each record comes with its number, and is still unchecked.
CHAT_ROLES = ("user", "assistant")
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}


def translations_of(record: Record) -> Record | list[Any]:
    """Return the part of a record that holds the sentences: its `translation` column, or else the record itself."""
    nested = record.get("translation", record.get("translations"))
    return nested if isinstance(nested, dict | list) else record


def fields_of(record: object, place: str) -> tuple[list[Any], list[Any]]:
    """Return the names and the values of the fields that may hold sentences."""
    if not isinstance(record, dict):
        raise no_record(place)
    translations = translations_of(record)
    if isinstance(translations, list):  # Each entry names its language.
        if not all(isinstance(entry, dict) for entry in translations):
            raise UserError(f"{place} holds a list of translations that does not name their languages.")
        names = [entry.get("language") for entry in translations]
        values = [entry.get("translation") for entry in translations]
    elif isinstance(translations.get("language"), list):  # TED has two parallel lists.
        names = translations["language"]
        values = translations.get("translation") or []
    else:
        fields = _with_chat_turns(translations)
        names = list(fields)
        values = list(fields.values())
    if len(names) != len(values):
        raise UserError(f"{place} lists {len(names)} languages but {len(values)} translations.")
    return names, values


def no_record(place: str) -> UserError:
    """Return the error for a value that stands where a record should."""
    return UserError(f"{place} is not an object with named fields.")


def cell_text(cell: object, name: str, place: str) -> str | None:
    """Return the sentence in a cell, or None if it is missing."""
    if isinstance(cell, dict | list | bytes):
        raise UserError(f"{place}: '{name}' holds a {type(cell).__name__}, not a sentence.")
    if cell is None or cell != cell:  # pandas writes a missing cell as NaN, which does not equal itself.
        return None
    text = str(cell)
    try:
        text.encode()
    except UnicodeError:
        raise UserError(f"{place}: '{name}' holds half of a surrogate pair.") from None
    return text


def _with_chat_turns(record: Record) -> Record:
    """Return a record with a field for each role of its chat. Several turns of one role stay a list."""
    chat = record.get("messages", record.get("conversations"))
    if not isinstance(chat, list) or not all(isinstance(turn, dict) for turn in chat):
        return record
    turns: dict[str, list[object]] = {}
    for turn in chat:
        role = str(turn.get("role", turn.get("from")))
        role = _SHAREGPT_ROLES.get(role, role)
        turns.setdefault(role, []).append(turn.get("content", turn.get("value")))
    fields = {role: texts[0] if len(texts) == 1 else texts for role, texts in turns.items()}
    return fields | record
