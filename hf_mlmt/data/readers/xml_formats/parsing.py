"""Streaming the elements of an XML file, and taking the text out of them."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from lxml import etree

from hf_mlmt.data.files import file_text, uncompressed
from hf_mlmt.data.lines import BLOCK_BYTES
from hf_mlmt.data.readers.xml_formats.events import Element, checked_events, events
from hf_mlmt.errors import UserError

# Inline codes hold the original document's markup, and no text. A lone code, such as a line break, separates words.
_PAIRED_CODES = {"bpt", "ept", "bx", "ex", "sc", "ec"}
_LONE_CODES = {"ph", "it", "ut", "x"}
_LONE_CODE_MARK = "\0"  # XML cannot have this character.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uffef"  # These scripts have no spaces.
_MARKS_BETWEEN_WORDS = re.compile(rf"(?<=[^\s\0(\[{{'\"„“«¿¡/{_UNSPACED}-])\0+(?=[^\W{_UNSPACED}])")


def root_name(path: Path, encoding: str | None) -> str:
    """Return the name of the outermost element."""
    _, root = next(events(_blocks(path, encoding), str(path), encoding))
    return name_of(root)


def elements(path: Path, names: Collection[str], encoding: str | None) -> Iterator[Element]:
    """Yield each element that has one of these names. It is cleared as soon as the next is asked for."""
    wanted_depth = 0  # This counts the open elements that have one of the names.
    for event, element, depth in checked_events(_blocks(path, encoding), str(path), encoding):
        is_wanted = name_of(element) in names
        if is_wanted:
            wanted_depth += 1 if event == "start" else -1
        if event == "end" and wanted_depth == 0:
            if is_wanted:
                yield element
            # Dropping what has been read keeps the memory small for a file of any size.
            element.clear()
            while depth > 0 and element.getprevious() is not None:
                del element.getparent()[0]


def name_of(element: Element) -> str:
    """Return an element's name in lower case, without its namespace."""
    return element.tag.rpartition("}")[2].lower() if isinstance(element.tag, str) else ""


def children(element: Element, name: str) -> list[Element]:
    """Return the children of an element that have this name."""
    return [child for child in element if name_of(child) == name]


def text_of(element: Element, path: Path) -> str:
    """Return the text in an element, without the inline codes of TMX and XLIFF."""
    text = _marked_text(element, path)
    if _LONE_CODE_MARK not in text:
        return text
    return _MARKS_BETWEEN_WORDS.sub(" ", text).replace(_LONE_CODE_MARK, "")


def _marked_text(element: Element, path: Path) -> str:
    """Return the text in an element, with a mark in place of each lone code."""
    parts = [element.text]
    for child in element:
        if child.tag is etree.Entity:
            raise UserError(f"{path}, line {element.sourceline} has the entity {child.text}. Write its character.")
        name = name_of(child)
        if name in _LONE_CODES:
            parts.append(_LONE_CODE_MARK)
        elif name not in _PAIRED_CODES:
            parts.append(_marked_text(child, path))
        parts.append(child.tail)
    return "".join(filter(None, parts))


def _blocks(path: Path, encoding: str | None) -> Iterator[bytes]:
    """Yield a file as UTF-8 if the user names its encoding. Otherwise the parser goes by its mark or declaration."""
    if encoding:
        for text in file_text(path, encoding):
            yield text.encode()
    else:
        with uncompressed(path).open("rb") as stream:
            yield from iter(partial(stream.read, BLOCK_BYTES), b"")
