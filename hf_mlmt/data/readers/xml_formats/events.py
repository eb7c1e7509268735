"""Parsing XML within the limits. A file may define no entities, and nothing is fetched from outside it."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from lxml import etree

from hf_mlmt.data.lines import undecodable
from hf_mlmt.errors import UserError

Element: TypeAlias = etree._Element  # This is lxml's documented name for the class.
MAX_DEPTH = 100


def checked_events(
    blocks: Iterable[bytes], name: str, encoding: str | None, setting: str = "data.encoding"
) -> Iterator[tuple[str, Element, int]]:
    """Yield the start and the end of each element, with the number of elements that are open after it.

    The arguments are those of `events`.
    """
    depth = 0
    for event, element in events(blocks, name, encoding, setting):
        if depth == 0:
            _refuse_entities(element, name)
        depth += 1 if event == "start" else -1
        if depth > MAX_DEPTH:
            raise UserError(f"{name}, line {element.sourceline} is nested more than {MAX_DEPTH} deep.")
        yield event, element, depth


def events(
    blocks: Iterable[bytes], name: str, encoding: str | None, setting: str = "data.encoding"
) -> Iterator[tuple[str, Element]]:
    """Yield the start and the end of each element. Those before a syntax error are given before it is raised.

    Args:
        blocks: The bytes.
        name: What messages call the file.
        encoding: If it is given, the blocks have been converted from it to UTF-8, whatever they declare.
        setting: The setting or the option in which the user names an encoding.
    """
    parser = etree.XMLPullParser(
        ("start", "end"),
        encoding="utf-8" if encoding else None,
        remove_comments=True,
        remove_pis=True,
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
    )
    try:
        for block in blocks:
            parser.feed(block)
            yield from parser.read_events()
        parser.close()
    except etree.XMLSyntaxError as error:
        yield from parser.read_events()
        line = error.lineno or 1
        if "encoding" in error.msg.lower():
            raise undecodable(name, line, encoding) from None
        reason = re.sub(r",? line \d+, column \d+$", "", error.msg).strip()
        raise UserError(
            f"{name}, line {line} is not valid XML: {reason}. Mend it there, or set {setting} if the "
            "file is not in the encoding that it declares."
        ) from None


def _refuse_entities(root: Element, name: str) -> None:
    definitions = root.getroottree().docinfo.internalDTD
    if definitions and definitions.entities():
        raise UserError(f"{name} defines XML entities, which are not read. Write their text in their place.")
