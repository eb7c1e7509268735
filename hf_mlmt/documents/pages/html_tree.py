"""Parsing HTML into elements that know their places. A fragment is parsed as it is, and gets no html element."""

import re
from html.parser import HTMLParser

from hf_mlmt.data.readers.xml_formats.events import MAX_DEPTH
from hf_mlmt.documents.editing.draft import Draft
from hf_mlmt.documents.editing.elements import Element
from hf_mlmt.errors import UserError

_VOID = "area base br col embed hr img input link meta param source track wbr"
_AFTER_PARAGRAPH = (
    "address article aside blockquote dd details div dl dt fieldset figure footer form h1 h2 h3 h4 h5 h6 header hr li "
    "main nav ol p pre section table td th tr ul"
)
VOID_ELEMENTS = frozenset(_VOID.split())
# Each of these needs no end tag before the start of one of the others.
_ENDED_BY = {
    "p": _AFTER_PARAGRAPH.split(),
    "li": ["li"],
    "head": ["body"],
    "option": ["option", "optgroup"],
    "tr": ["tr", "tbody", "tfoot"],
    **{name: ["dt", "dd"] for name in ("dt", "dd")},
    **{name: ["rt", "rp"] for name in ("rt", "rp")},
    **{name: ["td", "th", "tr", "tbody", "tfoot"] for name in ("td", "th")},
}


def parse_html(draft: Draft, text: str, offset: int = 0) -> Element:
    """Return an element without a name around all of a text, which begins at `offset` in the draft."""
    builder = _TreeBuilder(draft, text, offset)
    try:
        builder.feed(text)
        builder.close()
    except AssertionError:  # The parser raises this for a marked section that it does not know.
        raise UserError(f"{draft.place(builder.position())} is not valid HTML.") from None
    builder.end_elements(0, offset + len(text))
    return builder.root


class _TreeBuilder(HTMLParser):
    def __init__(self, draft: Draft, text: str, offset: int) -> None:
        super().__init__()
        self._draft = draft
        self._text = text
        self._offset = offset
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self.root = Element("", offset, offset, offset, offset)
        self._open = [self.root]
        # The parser tells only where something starts, so a text or a comment ends where the next thing does.
        self._unfinished: Element | None = None

    def position(self) -> int:
        line, column = self.getpos()
        return self._offset + self._line_starts[line - 1] + column

    def end_elements(self, depth: int, position: int) -> None:
        """End all but the `depth` outermost open elements here, without end tags."""
        if self._unfinished:
            self._unfinished.end = position
            self._unfinished = None
        for element in self._open[depth:]:
            element.inner_end = position
            element.end = position
        del self._open[depth:]

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_startendtag(tag, attrs)
        if tag not in VOID_ELEMENTS:
            self._open.append(self._open[-1].children[-1])
        if len(self._open) > MAX_DEPTH + 1:
            raise UserError(f"{self._draft.place(self.position())} is nested more than {MAX_DEPTH} deep.")

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        start = self.position()
        depth = len(self._open)
        while tag in _ENDED_BY.get(self._open[depth - 1].name, ()):
            depth -= 1
        self.end_elements(depth, start)
        start_tag = self.get_starttag_text() or ""
        end = start + len(start_tag)
        self._open[-1].children.append(Element(tag, start, end, end, end, start_tag))

    def handle_endtag(self, tag: str) -> None:
        depths = [depth for depth, element in enumerate(self._open) if element.name == tag]
        if not depths:
            self._add_leaf("")
            return
        element = self._open[depths[-1]]
        start = self.position()
        self.end_elements(depths[-1], start)
        element.end = self._offset + self._text.find(">", start - self._offset) + 1

    def handle_data(self, data: str) -> None:
        self._add_leaf(data)

    def handle_comment(self, data: str) -> None:
        self._add_leaf("")

    def handle_decl(self, decl: str) -> None:
        self._add_leaf("")

    def handle_pi(self, data: str) -> None:
        self._add_leaf("")

    def unknown_decl(self, data: str) -> None:
        self._add_leaf("")

    def _add_leaf(self, text: str) -> None:
        start = self.position()
        self.end_elements(len(self._open), start)
        self._unfinished = Element("", start, start, start, start, text=text)
        self._open[-1].children.append(self._unfinished)
