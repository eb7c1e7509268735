"""YAML files of strings. Keys, comments, anchors and the style of each value stay. No alias is expanded."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import yaml

from hf_mlmt.documents.document import Document, Reading, is_same_language
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft, Output
from hf_mlmt.documents.strings.messages import Message, add_message, is_identifier
from hf_mlmt.errors import UserError
from hf_mlmt.settings.yaml_text import MAX_DEPTH

_ANCHOR = re.compile(r"(?:&\S+\s+)?")
# A text that matches needs no quotation marks, unless it is a number or the like.
_PLAIN = re.compile(r"(?!.*(?:: |:$| #))\w[^\n\t]*(?<! )")
# This matches a block's header, the indentation of its first line, and its lines up to the last one with text.
_BLOCK = re.compile(r"(?s)([^\n]*\n(?: *\r?\n)*)( *)(.*\S)")
_OTHER_LINE_BREAKS = re.compile("[\x7f-\x9f\u2028\u2029]")
# Rails has symbols such as `:day`, and formats of dates and numbers such as `%b %d`.
_FOR_RAILS = re.compile(r":\w+|(?:%-?[A-Za-z]|[\W\d])+")
_RESOLVER = yaml.resolver.Resolver()


@dataclass
class _Collection:
    """A mapping or a sequence that is being read."""

    is_mapping: bool
    is_in_brackets: bool
    is_in_key: bool
    key: str = ""
    count: int = 0

    @property
    def awaits_key(self) -> bool:
        return self.is_in_key or (self.is_mapping and self.count % 2 == 0)


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a file of strings."""
    decoded = decode(name, content, reading.encoding)
    draft = Draft(name, decoded.text, reading)
    translate_yaml(draft, 0, len(draft.text))
    return draft.document(decoded)


def translate_yaml(draft: Draft, start: int, end: int, only_keys: Collection[str] | None = None) -> None:
    """Translate the strings in a stretch of YAML: all of them, or those under one of `only_keys` in lower case."""
    outermost_keys = []
    for event, collections in _scalars(draft, start, end):
        assert event.start_mark and event.end_mark
        value_start = _ANCHOR.match(draft.text, start + event.start_mark.index).end()  # type: ignore[union-attr]
        value_end = start + event.end_mark.index
        if collections[-1].awaits_key:
            if len(collections) == 2:
                outermost_keys.append((event.value, value_start, value_end))
            continue
        is_wanted = only_keys is None or collections[-1].key.lower() in only_keys
        is_string = event.tag is None and (bool(event.style) or _is_string(event.value))
        if is_wanted and is_string and not is_identifier(event.value) and not _FOR_RAILS.fullmatch(event.value):
            message = add_message(draft, [event.value], draft.place(value_start))
            typed = draft.text[value_start:value_end]
            style = event.style or ('"' if collections[-1].is_in_brackets else "")
            draft.replace(value_start, value_end, partial(_rewrite, message, typed, style))

    # Rails has all strings under their language. Under the source's, they would replace the source.
    reading = draft.reading
    if len(outermost_keys) == 1 and reading.target_tag and only_keys is None:
        key, key_start, key_end = outermost_keys[0]
        if is_same_language(key, reading.source) and not is_same_language(key, reading.target):
            draft.replace(key_start, key_end, _scalar(reading.target_tag, style=""))


def _scalars(draft: Draft, start: int, end: int) -> Iterator[tuple[yaml.ScalarEvent, list[_Collection]]]:
    """Yield each scalar with the collections that it is in. The first of these stands for the file."""
    collections = [_Collection(is_mapping=False, is_in_brackets=False, is_in_key=False)]
    try:
        for event in yaml.parse(draft.text[start:end], yaml.SafeLoader):
            parent = collections[-1]
            if isinstance(event, yaml.CollectionStartEvent):
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                collections.append(_Collection(is_mapping, bool(event.flow_style), parent.awaits_key))
                if len(collections) > MAX_DEPTH + 1:
                    assert event.start_mark
                    place = draft.place(start + event.start_mark.index)
                    raise UserError(f"{place} is nested more than {MAX_DEPTH} deep.")
            elif isinstance(event, yaml.CollectionEndEvent):
                collections.pop()
                collections[-1].count += 1
            elif isinstance(event, yaml.NodeEvent):
                if isinstance(event, yaml.ScalarEvent):
                    yield event, collections
                    parent.key = event.value if parent.awaits_key else parent.key
                parent.count += 1
    except yaml.MarkedYAMLError as error:
        place = draft.place(start + (error.problem_mark.index if error.problem_mark else 0))
        raise UserError(f"{place} is not valid YAML: {error.problem}.") from None
    except yaml.reader.ReaderError as error:
        raise UserError(f"{draft.place(start + error.position)} is not valid YAML: {error.reason}.") from None


def _is_string(plain: str) -> bool:
    return _RESOLVER.resolve(yaml.ScalarNode, plain, (True, False)) == _RESOLVER.DEFAULT_SCALAR_TAG


def _rewrite(message: Message, typed: str, style: str, output: Output) -> str | None:
    if not message.has_changed(output):
        return None
    text = _OTHER_LINE_BREAKS.sub(" ", message.written(output))
    block = _BLOCK.match(typed) if style in ("|", ">") else None
    if block is None:
        return _scalar(text, style)
    text = text.strip()
    if style == ">":  # A folded block makes a space of a single line break, unless a line beside it is indented.
        text = re.sub(r"(?m)^(\S.*\n)(?=\n*\S)", r"\1\n", text)
    return block[1] + re.sub(r"(?m)^(?=.)", block[2], text) + typed[block.end() :]


def _scalar(text: str, style: str) -> str:
    """Return a text in the given style, or in double quotation marks if that style cannot hold it."""
    if not style and _PLAIN.fullmatch(text) and _is_string(text):
        return text
    if style == "'" and "\n" not in text:
        return "'" + text.replace("'", "''") + "'"
    return json.dumps(text, ensure_ascii=False)
