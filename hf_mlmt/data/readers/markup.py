"""XML, streamed, with no entity of its own and nothing from outside. TMX and IWSLT's files are read with it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from hf_mlmt.data.files import plain
from hf_mlmt.data.lines import read_chunks
from hf_mlmt.errors import UserError

MAX_DEPTH = 100
_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""")
# Exported translation memories have both, though XML allows neither.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:x0*1?[0-9a-fA-F]|0*(?:[12]?\d|3[01]));")
_BARE_AMPERSAND = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!#?\w{1,30};)", re.DOTALL)
_INLINE_CODES = {"bpt", "ept", "it", "ph", "ut"}  # they hold the original document's markup, not text


def root_name(path: Path, encoding: str | None) -> str | None:
    """None if the file does not start as XML."""
    try:
        return next((name_of(element) for _, element in _events(path, encoding)), None)
    except UserError:
        return None


def elements(path: Path, name: str, encoding: str | None) -> Iterator[Any]:
    """Each element of this name, which is forgotten once the next is asked for."""
    depth = inside = 0
    for event, element in _events(path, encoding):
        step, is_wanted = 1 if event == "start" else -1, name_of(element) == name
        depth, inside = depth + step, inside + step * is_wanted
        if depth > MAX_DEPTH:
            raise UserError(f"{path}, line {element.sourceline} is nested more than {MAX_DEPTH} deep.")
        if event == "end" and not inside:
            if is_wanted:
                yield element
            element.clear()
            while depth and element.getprevious() is not None:
                del element.getparent()[0]


def name_of(element: Any) -> str:
    return element.tag.rpartition("}")[2].lower() if isinstance(element.tag, str) else ""


def text_of(element: Any, path: Path) -> str:
    parts = [element.text]
    for child in element:
        if child.tag is etree.Entity:
            raise UserError(f"{path}, line {element.sourceline} has the entity {child.text}. Write its character.")
        parts += [None if name_of(child) in _INLINE_CODES else text_of(child, path), child.tail]
    return "".join(filter(None, parts))


def _events(path: Path, encoding: str | None) -> Iterator[tuple[str, Any]]:
    safe = {"resolve_entities": False, "load_dtd": False, "no_network": True}
    parser = etree.XMLPullParser(("start", "end"), encoding="utf-8", remove_comments=True, remove_pis=True, **safe)
    try:
        for text in _mended(path, encoding):
            parser.feed(text.encode())
            yield from parser.read_events()
        parser.close()
    except etree.XMLSyntaxError as error:
        reason = re.sub(r",? line \d+, column \d+$", "", error.msg).strip()
        raise UserError(f"{path}, line {error.lineno or 1} is not valid XML: {reason}.") from None


def _mended(path: Path, encoding: str | None) -> Iterator[str]:
    with plain(path).open("rb") as stream:
        declared = _DECLARATION.match(stream.peek(200))
        # A declaration that can be read byte by byte is not in UTF-16, whatever it says.
        if declared and not declared[1].lower().startswith(b"utf"):
            encoding = declared[1].decode()
        held, in_cdata, is_first = "", False, True
        for chunk in read_chunks(stream, str(path), encoding):
            text = held + (chunk.lstrip() if is_first else chunk)
            if "<!ENTITY" in text:
                raise UserError(f"{path} defines XML entities, which are not read. Write their text in their place.")
            # What may be the start of a reference or a mark waits for its end.
            end = open_end.start() if (open_end := re.search(r"[&<\]][^&<>]{0,40}\Z", text)) else len(text)
            text, held, is_first = text[:end], text[end:], False
            opening = "<![CDATA[" if in_cdata else ""
            text = opening + _CONTROL.sub(" ", text)
            in_cdata = text.rfind("<![CDATA[") > text.rfind("]]>")
            yield _escaped(text).removeprefix(opening)
        yield held


def _escaped(text: str) -> str:
    return _BARE_AMPERSAND.sub(lambda found: "&amp;" if found[0] == "&" else found[0], text)
