"""Parsing XML into elements that know their places. lxml checks the file first, as it does one for training."""

import re
from collections.abc import Iterator

from hf_mlmt.data.lines import BLOCK_BYTES
from hf_mlmt.data.readers.xml_formats.events import checked_events
from hf_mlmt.documents.editing.draft import Draft
from hf_mlmt.documents.editing.elements import Element, unescape_xml
from hf_mlmt.errors import UserError

DECLARED_ENCODING = r"""\A<\?xml\s[^<>]*?encoding\s*=\s*["']([\w-]+)"""
_QUOTED = r""""[^"]*+"|'[^']*+'"""
_TOKEN = re.compile(
    r"(?P<text>[^<]++)|<!\[CDATA\[(?P<data>.*?)\]\]>|<!--.*?-->|<\?.*?\?>"
    rf"|<!(?:[^\"'<>]|{_QUOTED})*+>?|(?P<end_tag></[^>]*+>)"
    rf"|<(?:[^\s/>:]++:)?(?P<name>[^\s/>]++)(?:[^\"'>]|{_QUOTED})*+>",
    re.DOTALL,
)
_OTHER_ENTITY = re.compile(r"&(?!#|(?:lt|gt|amp|quot|apos);)[^;]*;")


def parse_xml(draft: Draft) -> Element:
    """Return the outermost element. Names have no prefix."""
    for event, checked, _ in checked_events(_blocks(draft.text), draft.name, "utf-8", "--encoding"):
        if event == "end":
            checked.clear()

    still_open = [Element("", 0, 0, 0, 0)]
    for token in _TOKEN.finditer(draft.text):
        start, end = token.span()
        if token["end_tag"]:
            element = still_open.pop()
            element.inner_end = start
            element.end = end
            continue
        element = Element(token["name"] or "", start, end, end, end, unescape=unescape_xml)
        still_open[-1].children.append(element)
        if token["name"]:
            element.start_tag = token[0]
            if not token[0].endswith("/>"):
                still_open.append(element)
        elif token["text"] and (entity := _OTHER_ENTITY.search(token["text"])):
            raise UserError(f"{draft.place(start)} has the entity {entity[0]}. Write its character.")
        else:
            element.text = token["data"] or unescape_xml(token["text"] or "")
    return next(child for child in still_open[0].children if child.name)


def prefix_of(element: Element) -> str:
    """Return the prefix of an element's name with its colon, for writing another element in the same namespace."""
    return element.start_tag[1 : element.name_end].removesuffix(element.name)


def _blocks(text: str) -> Iterator[bytes]:
    # An empty file needs one block too, so that the parser names what it lacks.
    for start in range(0, len(text) + 1, BLOCK_BYTES):
        yield text[start : start + BLOCK_BYTES].encode()
