"""JSON files of strings, nested to any depth. Keys stay, and so do the notes of ARB files and of browser extensions."""

import json
import re
from dataclasses import dataclass, field
from functools import partial

from hf_mlmt.documents.document import Document, Reading, is_same_language
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft, Output
from hf_mlmt.documents.strings.messages import Message, add_message, is_identifier
from hf_mlmt.errors import UserError

_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*+")(?P<colon>\s*+:)?|[{}\[\]]')
# Beside a key `message` or `defaultMessage`, these are for the translator.
_MESSAGE_KEYS = {"message", "defaultMessage"}
_NOTE_KEYS = ("description", "placeholders", "id")


@dataclass
class _Container:
    """An object or an array, with the key that is being read and all its keys."""

    key: str = ""
    keys: set[str] = field(default_factory=set)


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a file of strings."""
    decoded = decode(name, content, reading.encoding)
    draft = Draft(name, decoded.text, reading)
    _check(draft)
    values = []
    containers: list[_Container] = []
    for token in _TOKEN.finditer(draft.text):
        if token["colon"]:
            containers[-1].key = json.loads(token["string"], strict=False)
            containers[-1].keys.add(containers[-1].key)
        elif token["string"]:
            values.append((token, [(container.key, container.keys) for container in containers]))
        elif token[0] in "{[":
            containers.append(_Container())
        else:
            containers.pop()

    for token, path in values:
        value = json.loads(token[0], strict=False)
        if path and path[-1][0] == "@@locale" and reading.target_tag and not is_same_language(value, reading.target):
            draft.replace(*token.span(), json.dumps(reading.target_tag.replace("-", "_")))
        if not is_identifier(value) and not any(_is_note(key, keys, depth) for depth, (key, keys) in enumerate(path)):
            place = draft.place(token.start())
            if re.search("[\ud800-\udfff]", value):
                raise UserError(f"{place} holds half of a surrogate pair.")
            draft.replace(*token.span(), partial(_rewrite, add_message(draft, [value], place)))
    return draft.document(decoded)


def _check(draft: Draft) -> None:
    try:
        json.loads(draft.text, strict=False, parse_int=str)
    except json.JSONDecodeError as error:
        raise UserError(f"{draft.place(error.pos)} is not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise UserError(f"{draft.name} is not valid JSON (nested too deeply).") from None


def _is_note(key: str, keys_beside: set[str], depth: int) -> bool:
    is_beside_message = depth == 1 and key in _NOTE_KEYS and not keys_beside.isdisjoint(_MESSAGE_KEYS)
    has_only_notes_beside = keys_beside <= {*_MESSAGE_KEYS, *_NOTE_KEYS}
    return key.startswith(("@", "$schema")) or (is_beside_message and has_only_notes_beside)


def _rewrite(message: Message, output: Output) -> str | None:
    return json.dumps(message.written(output), ensure_ascii=False) if message.has_changed(output) else None
