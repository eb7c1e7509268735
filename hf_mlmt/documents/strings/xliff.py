"""XLIFF 1.2 and 2. Each unit without a translation gets a target that is marked for review."""

from collections.abc import Callable, Iterator
from functools import partial

from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft, Output
from hf_mlmt.documents.editing.elements import Element, escape_text
from hf_mlmt.documents.editing.tags import Item, code_at
from hf_mlmt.documents.editing.xml_tree import DECLARED_ENCODING, parse_xml, prefix_of
from hf_mlmt.documents.strings.messages import add_message
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.parts import Kind

_FOR_REVIEW_IN_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_FOR_REVIEW_IN_2 = {"state": "translated", "subState": "mlmt:needs-review"}
# In one of these states, a target that repeats its source is no translation.
_UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
_OPENING_CODES = ("bpt", "bx", "sc", "sm")
_CLOSING_CODES = ("ept", "ex", "ec", "em")

_Content = Callable[[Output], str]


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a file of either version."""
    decoded = decode(name, content, reading.encoding, DECLARED_ENCODING)
    draft = Draft(name, decoded.text, reading)
    root = parse_xml(draft)
    if root.name != "xliff":
        raise UserError(f"{name} is XML, but not XLIFF.")
    if root.get("version").startswith("2"):
        _name_target(draft, root, "trgLang")
    else:
        for file in root.descendants("file"):
            _name_target(draft, file, "target-language")
    for unit in _units(root, is_translated=True):
        _translate_unit(draft, unit)
    return draft.document(decoded)


def _name_target(draft: Draft, element: Element, attribute: str) -> None:
    declared = element.get(attribute.lower())
    draft.reading.check_target(declared, draft.name)
    if not declared and draft.reading.target_tag:
        draft.replace(element.start, element.inner_start, element.start_tag_with({attribute: draft.reading.target_tag}))


def _units(element: Element, is_translated: bool) -> Iterator[Element]:
    """Yield the units of XLIFF 1.2 and the segments of XLIFF 2 that are to be translated."""
    for child in element.children:
        is_child_translated = {"yes": True, "no": False}.get(child.get("translate"), is_translated)
        if child.name in ("file", "body", "group", "unit"):
            yield from _units(child, is_child_translated)
        elif child.name in ("trans-unit", "segment") and is_child_translated and child.get("approved") != "yes":
            yield child


def _translate_unit(draft: Draft, unit: Element) -> None:
    source = unit.child("seg-source") or unit.child("source")
    target = unit.child("target")
    if source is None or _is_empty(source):
        return
    is_version_2 = unit.name == "segment"
    if target and not _is_empty(target):
        state = unit.get("state") if is_version_2 else target.get("state")
        if state not in _UNTRANSLATED_STATES or target.all_text() != source.all_text():
            _fill_empty_sentences(draft, source, target)
            return

    content = _translated_content(draft, source)
    tag_name = f"{prefix_of(source)}target"
    old_target = target or Element("target", 0, 0, 0, 0, f"<{tag_name}>")
    values = {} if is_version_2 else dict(_FOR_REVIEW_IN_1)
    if source.get("xml:space"):
        values["xml:space"] = escape_text(source.get("xml:space"))
    start_tag = _opened(old_target.start_tag_with(values))
    if is_version_2:
        draft.replace(unit.start, unit.inner_start, unit.start_tag_with(_FOR_REVIEW_IN_2))
    if target:
        draft.replace(target.start, target.end, lambda output: f"{start_tag}{content(output)}</{tag_name}>")
        return
    before_source = draft.text[unit.inner_start : source.start]
    indent = before_source[len(before_source.rstrip()) :]
    draft.replace(source.end, source.end, lambda output: f"{indent}{start_tag}{content(output)}</{tag_name}>")


def _fill_empty_sentences(draft: Draft, source: Element, target: Element) -> None:
    """In a target that is divided into sentences, translate those that are still empty."""
    sources = {mark.get("mid"): mark for mark in _sentences(source)}
    empty = [mark for mark in _sentences(target) if _is_empty(mark) and mark.get("mid") in sources]
    for mark in empty:
        content = _translated_content(draft, sources[mark.get("mid")])
        draft.replace(mark.start, mark.end, partial(_filled, mark, content))
    if empty:
        draft.replace(target.start, target.inner_start, target.start_tag_with(_FOR_REVIEW_IN_1))


def _filled(mark: Element, content: _Content, output: Output) -> str:
    return f"{_opened(mark.start_tag)}{content(output)}</{prefix_of(mark)}mrk>"


def _opened(start_tag: str) -> str:
    return start_tag.removesuffix("/>") + ">" if start_tag.endswith("/>") else start_tag


def _sentences(element: Element) -> list[Element]:
    return [mark for mark in element.descendants("mrk") if mark.get("mtype") == "seg"]


def _is_empty(element: Element) -> bool:
    return not element.all_text().strip() and all(code.name == "mrk" for code in element.children if code.name)


def _translated_content(draft: Draft, source: Element) -> _Content:
    """Add the segments of a source, and return what writes the content of its target."""
    sentences = _sentences(source) or [source]
    messages = [add_message(draft, list(_items(sentence)), draft.place(sentence.start)) for sentence in sentences]

    def content(output: Output) -> str:
        texts = []
        done = source.inner_start
        for sentence, message in zip(sentences, messages, strict=True):
            texts += [draft.text[done : sentence.inner_start], message.written(output, escape_text)]
            done = sentence.inner_end
        return "".join(texts) + draft.text[done : source.inner_end]

    return content


def _items(element: Element) -> Iterator[Item]:
    for child in element.children:
        is_protected = child.get("mtype") == "protected" or child.get("translate") == "no"
        pair_name = child.get("rid") or child.get("startref") or child.get("id")
        if not child.name:
            yield child.text
        elif child.name in ("g", "pc", "mrk") and child.children and not is_protected:
            opening, closing = child.as_pair()
            yield from [opening, *_items(child), closing]
        elif child.name in _OPENING_CODES:
            yield child.as_code(Kind.OPENING, f"id {pair_name}")
        elif child.name in _CLOSING_CODES:
            yield child.as_code(Kind.CLOSING, f"id {pair_name}")
        else:
            yield _lone_code(child)


def _lone_code(element: Element) -> Item:
    """Return the code for a placeholder. It stands for a word, unless it is known to be formatting."""
    kind = element.get("ctype") or element.get("subtype") or element.get("type")
    # Angular writes the tags of a pair as two placeholders, with ids such as START_BOLD_TEXT and CLOSE_BOLD_TEXT.
    side, _, _ = element.get("id").partition("_")
    if side in ("START", "CLOSE"):
        return element.as_code(Kind.OPENING if side == "START" else Kind.CLOSING, f"type {kind}")
    if kind in ("lb", "pb", "xlf:lb", "xlf:pb"):
        return element.as_code(Kind.BREAK)
    is_markup = element.name in ("it", "cp", "g", "pc") or kind in ("image", "fmt")
    return code_at(Kind.MARKUP if is_markup else Kind.VALUE, element.start, element.end)
