"""HTML pages and fragments. The text between two block tags is one segment."""

import html
import re
from collections.abc import Iterator
from itertools import groupby

from hf_mlmt.documents.document import Document, Reading, is_same_language
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft, escaping
from hf_mlmt.documents.editing.elements import Element, escape_text, translate_attribute
from hf_mlmt.documents.editing.tags import Item, code_at
from hf_mlmt.documents.pages.html_tree import parse_html
from hf_mlmt.model.text.parts import Kind
from hf_mlmt.settings.languages import usual_script

_CHARSET = r"""(?i)(?:<meta\s[^<>]*?charset|\A<\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w-]+)"""
_INLINE = (
    "a abbr acronym b bdi bdo big br cite code data del dfn em font i img input ins kbd mark math nobr q ruby s samp "
    "small span strike strong sub sup svg time tt u var wbr"
)
_INLINE_ELEMENTS = frozenset(_INLINE.split())
CODE_ELEMENTS = frozenset(["code", "kbd", "samp", "var", "tt", "math", "svg", "pre", "script", "style", "textarea"])
_READ_ATTRIBUTES = ("alt", "title", "placeholder", "aria-label", "aria-description", "label")
_READ_META = re.compile(r"(?i)(?:og:|twitter:)?(?:description|title|keywords|image:alt)")
# A template's own syntax must keep its quotation marks and its signs, so it is never escaped.
_TEMPLATE = re.compile(r"(\{\{[^{}]*\}\}|\{%[^{}]*%\}|\{#[^{}]*#\})")

_write = escaping(lambda text: escape_text(text).replace("\xa0", "&#160;"))


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a page, or a fragment of one."""
    decoded = decode(name, content, reading.encoding, _CHARSET)
    draft = Draft(name, decoded.text, reading)
    root = parse_html(draft, draft.text)
    for page in root.descendants("html"):
        _set_language(draft, page)
    translate_block(draft, root)
    return draft.document(decoded)


def translate_block(draft: Draft, block: Element, is_translated: bool = True) -> None:
    """Translate what is inside an element. If `is_translated` is false, only what says `translate="yes"` is."""
    for is_inline, group in groupby(block.children, key=_is_inline):
        children = list(group)
        if is_inline and is_translated:
            items = [item for child in children for item in _items(draft, child)]
            draft.translate(children[0].start, children[-1].end, items, _write, joins_lines=True)
            continue
        for child in children:
            if translates(child, is_translated):
                translate_attributes(draft, child)
            translate_block(draft, child, translates(child, is_translated) and child.name not in CODE_ELEMENTS)


def translates(element: Element, inherited: bool = True) -> bool:
    """Return whether an element is to be translated, by its own attributes or else as its parent is."""
    answer = element.get("translate").lower()
    if answer == "no" or "notranslate" in element.get("class").split():
        return False
    return answer == "yes" or inherited


def translate_attributes(draft: Draft, element: Element) -> None:
    """Translate the attributes that people read."""
    for name in _READ_ATTRIBUTES:
        translate_attribute(draft, element, name)
    if element.name == "meta" and _READ_META.fullmatch(element.get("name") or element.get("property")):
        translate_attribute(draft, element, "content")
    # A form sends the value of a button that has a name, so a program may depend on it.
    is_button = element.name == "input" and element.get("type").lower() in ("submit", "button", "reset")
    if is_button and not element.get("name"):
        translate_attribute(draft, element, "value")


def _is_inline(element: Element) -> bool:
    if not element.name or element.name in ("svg", "math"):
        return True
    return element.name in _INLINE_ELEMENTS and all(map(_is_inline, element.children))


def _items(draft: Draft, element: Element) -> Iterator[Item]:
    if not element.name:
        yield from _text_items(draft, element) if element.text else [element.as_code(Kind.MARKUP)]
        return
    if translates(element):
        translate_attributes(draft, element)
    if element.name in CODE_ELEMENTS or not translates(element):
        translate_block(draft, element, is_translated=False)
        yield element.as_code(Kind.MARKUP if element.name == "svg" else Kind.VALUE)
    elif element.name in ("sub", "sup") and len(element.all_text()) <= 4:  # This is an index or a footnote's mark.
        yield element.as_code(Kind.MARKUP)
    elif not element.children:
        yield element.as_code(Kind.BREAK if element.name == "br" else Kind.MARKUP)
    else:
        opening, closing = element.as_pair(is_link=element.name == "a")
        yield opening
        for child in element.children:
            yield from _items(draft, child)
        yield closing


def _text_items(draft: Draft, text: Element) -> Iterator[Item]:
    pieces = _TEMPLATE.split(draft.text[text.start : text.end])
    if len(pieces) == 1:
        yield text.text
        return
    position = text.start
    for index, piece in enumerate(pieces):
        kind = Kind.VALUE if piece.startswith("{{") else Kind.BREAK
        yield code_at(kind, position, position + len(piece)) if index % 2 else html.unescape(piece)
        position += len(piece)


def _set_language(draft: Draft, page: Element) -> None:
    """Make a page that names its language name the target, with the direction in which that is written."""
    target = draft.reading.target_tag
    declared = [name for name in ("lang", "xml:lang") if page.get(name)]
    if not target or not declared or not translates(page) or is_same_language(page.get(declared[0]), target):
        return
    values = dict.fromkeys(declared, target)
    direction = _direction(target)
    if page.get("dir") or direction == "rtl":
        values["dir"] = direction
    draft.replace(page.start, page.inner_start, page.start_tag_with(values))


def _direction(language: str) -> str:
    return "rtl" if usual_script(language.lower()) in ("arab", "hebr", "thaa", "nkoo", "syrc", "adlm") else "ltr"
