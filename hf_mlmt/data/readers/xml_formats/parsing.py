"""XML, streamed, with no entity of its own and nothing from outside."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import TypeAlias

from lxml import etree

from hf_mlmt.data.files import file_text, plain
from hf_mlmt.data.lines import BLOCK_BYTES, undecodable
from hf_mlmt.errors import UserError

Element: TypeAlias = etree._Element
MAX_DEPTH = 100
# These hold the original document's markup, not text. One that stands alone, such as a line break, parts two words.
_PAIRED_CODES, _LONE_CODES = {"bpt", "ept", "bx", "ex", "sc", "ec"}, {"ph", "it", "ut", "x"}
_LONE_CODE = "\0"  # XML cannot have this character
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uffef"  # scripts without spaces
_BETWEEN_WORDS = re.compile(rf"(?<=[^\s\0(\[{{'\"„“«¿¡/{_UNSPACED}-])\0+(?=[^\W{_UNSPACED}])")


def root_name(path: Path, encoding: str | None) -> str:
    """Return the name of the outermost element."""
    return next(name_of(element) for _, element in _events(path, encoding))


def elements(path: Path, names: Collection[str], encoding: str | None) -> Iterator[Element]:
    """Yield each element with one of these names, which is forgotten once the next is asked for."""
    depth = inside = 0
    for event, element in _events(path, encoding):
        step, is_wanted = 1 if event == "start" else -1, name_of(element) in names
        if depth == 0 and (definitions := element.getroottree().docinfo.internalDTD) and definitions.entities():
            raise UserError(f"{path} defines XML entities, which are not read. Write their text in their place.")
        depth, inside = depth + step, inside + step * is_wanted
        if depth > MAX_DEPTH:
            raise UserError(f"{path}, line {element.sourceline} is nested more than {MAX_DEPTH} deep.")
        if event == "end" and not inside:
            if is_wanted:
                yield element
            element.clear()
            while depth and element.getprevious() is not None:
                del element.getparent()[0]


def name_of(element: Element) -> str:
    """Return an element's name without its namespace."""
    return element.tag.rpartition("}")[2].lower() if isinstance(element.tag, str) else ""


def children(element: Element, name: str) -> list[Element]:
    """Return the children of an element that have this name."""
    return [child for child in element if name_of(child) == name]


def text_of(element: Element, path: Path) -> str:
    """Return the text in an element, without the inline codes of TMX and XLIFF."""
    text = _marked_text(element, path)
    return _BETWEEN_WORDS.sub(" ", text).replace(_LONE_CODE, "") if _LONE_CODE in text else text


def _marked_text(element: Element, path: Path) -> str:
    parts = [element.text]
    for child in element:
        if child.tag is etree.Entity:
            raise UserError(f"{path}, line {element.sourceline} has the entity {child.text}. Write its character.")
        name = name_of(child)
        parts += [_LONE_CODE if name in _LONE_CODES else None if name in _PAIRED_CODES else _marked_text(child, path)]
        parts += [child.tail]
    return "".join(filter(None, parts))


def _events(path: Path, encoding: str | None) -> Iterator[tuple[str, Element]]:
    safe = {"resolve_entities": False, "load_dtd": False, "no_network": True}
    parser = etree.XMLPullParser(
        ("start", "end"), encoding=encoding and "utf-8", remove_comments=True, remove_pis=True, **safe
    )
    try:
        with plain(path).open("rb") as stream:
            # Unless the user names an encoding, the parser goes by the file's mark or declaration.
            raw = iter(partial(stream.read, BLOCK_BYTES), b"")
            for block in map(str.encode, file_text(path, encoding)) if encoding else raw:
                parser.feed(block)
                yield from parser.read_events()
        parser.close()
    except etree.XMLSyntaxError as error:
        yield from parser.read_events()
        if "ncoding" in error.msg:
            raise undecodable(str(path), error.lineno or 1, encoding) from None
        reason = re.sub(r",? line \d+, column \d+$", "", error.msg).strip()
        raise UserError(
            f"{path}, line {error.lineno or 1} is not valid XML: {reason}. Mend it there, or set data.encoding if the "
            "file is not in the encoding that it declares."
        ) from None
