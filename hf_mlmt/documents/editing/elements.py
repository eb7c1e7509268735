"""The elements of HTML and XML, with their places in the text. Parsers that build a tree do not keep those."""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from hf_mlmt.documents.editing.draft import Draft, escaping
from hf_mlmt.documents.editing.tags import Code, code_at
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.parts import Kind

_TAG_NAME = re.compile(r"<[^\s/>]*")
_XML_REFERENCE = re.compile(r"&(?:#(\w+)|\w+);")
_ATTRIBUTE = re.compile(r"""([^\s=/>]+)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]*))?""")


class Attribute(NamedTuple):
    """An attribute's value, and the stretch that has it with its quotation marks."""

    value: str
    start: int
    end: int


@dataclass(eq=False)
class Element:
    """An element. Its start tag goes from `start` to `inner_start`, and its end tag from `inner_end` to `end`.

    A text has no name, and a comment or the like has neither a name nor a text.
    """

    name: str
    start: int
    inner_start: int
    inner_end: int
    end: int
    start_tag: str = ""
    text: str = ""
    children: list["Element"] = field(default_factory=list)
    unescape: Callable[[str], str] = html.unescape

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        """The attributes, by their names in lower case."""
        attributes: dict[str, Attribute] = {}
        for match in _ATTRIBUTE.finditer(self.start_tag, self.name_end):
            typed = match[2] or ""
            value = self.unescape(typed[1:-1] if typed.startswith(("'", '"')) else typed)
            end = self.start + match.end()
            attributes.setdefault(match[1].lower(), Attribute(value, end - len(typed), end))
        return attributes

    @property
    def name_end(self) -> int:
        """Where the name ends in the start tag."""
        match = _TAG_NAME.match(self.start_tag)
        return match.end() if match else 0

    def get(self, attribute: str) -> str:
        """Return an attribute's value, which is empty if the element does not have it."""
        return self.attributes[attribute].value if attribute in self.attributes else ""

    def child(self, name: str) -> "Element | None":
        """Return the first child that has this name."""
        return next((child for child in self.children if child.name == name), None)

    def descendants(self, *names: str) -> Iterator["Element"]:
        """Yield the elements with one of these names that are anywhere inside, in the order of the text."""
        for child in self.children:
            if child.name in names:
                yield child
            if child.children:
                yield from child.descendants(*names)

    def all_text(self) -> str:
        return self.text + "".join(child.all_text() for child in self.children)

    def as_code(self, kind: Kind, name: str = "") -> Code:
        return code_at(kind, self.start, self.end, name)

    def as_pair(self, is_link: bool = False) -> tuple[Code, Code]:
        """Return the codes for the start tag and the end tag."""
        opening = code_at(Kind.OPENING, self.start, self.inner_start, self.name, is_link)
        return opening, code_at(Kind.CLOSING, self.inner_end, self.end, self.name)

    def start_tag_with(self, values: dict[str, str]) -> str:
        """Return the start tag with these attributes set, and with the others as they were."""
        tag = self.start_tag
        present = {name: self.attributes[name.lower()] for name in values if name.lower() in self.attributes}
        for name, attribute in sorted(present.items(), key=lambda entry: -entry[1].start):
            before = tag[: attribute.start - self.start]
            equals_sign = "" if before.rstrip().endswith("=") else "="
            tag = f'{before}{equals_sign}"{values[name]}"{tag[attribute.end - self.start :]}'
        added = "".join(f' {name}="{value}"' for name, value in values.items() if name not in present)
        ending = "/>" if tag.endswith("/>") else ">"
        return tag.removesuffix(ending) + added + ending


def unescape_xml(text: str) -> str:
    """Return a text with characters for its references. HTML would read some of their numbers as Windows-1252."""
    return _XML_REFERENCE.sub(_referenced_character, text)


def _referenced_character(reference: re.Match[str]) -> str:
    if reference[1]:
        return chr(int(reference[1].removeprefix("x"), 16 if reference[1].startswith("x") else 10))
    return html.unescape(reference[0])


def escape_text(text: str) -> str:
    """Escape a text for its place between two tags."""
    return html.escape(text, quote=False)


def translate_attribute(draft: Draft, element: Element, name: str, place: Place | None = None) -> None:
    """Translate the value of an attribute, if the element has it."""
    if name not in element.attributes:
        return
    value, start, end = element.attributes[name]
    quote = "'" if draft.text.startswith("'", start) else '"'
    write_value = escaping(lambda text: escape_text(text).replace(quote, html.escape(quote)))
    draft.translate(start, end, [value], lambda items, output: quote + write_value(items, output) + quote, True, place)
