"""Word documents: the body, tables, text boxes, headers, footers, notes and comments. A paragraph is one segment."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from hf_mlmt.documents.document import Document, Reading, is_same_language
from hf_mlmt.documents.editing.draft import Draft
from hf_mlmt.documents.editing.elements import Element, escape_text, translate_attribute
from hf_mlmt.documents.editing.tags import Code, code_at
from hf_mlmt.documents.editing.xml_tree import prefix_of
from hf_mlmt.documents.office.package import Package
from hf_mlmt.documents.office.runs import Run, WriteRun, as_items
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.parts import Kind

_PARTS_WITH_TEXT = ("header", "footer", "footnotes", "endnotes", "comments")
_CONTAINERS = ("hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "sdtContent", "dir", "bdo")
# Word works these out again. They often stand inside a word.
_DERIVED = ("proofErr", "lastRenderedPageBreak", "softHyphen")
_NOT_SEEN = re.compile(r"<(?:\w+:)?(?:lang|noProof)\b[^<>]*/>| \w+:hint=\"\w+\"|</?(?:\w+:)?rPr/?>")
_CODE_STYLE = re.compile(r"(?i)(?:source|html|inline)?(?:code|verbatim|preformatted)(?:text|char|block)?|\w+Tok")
_LANGUAGE = re.compile(r'<\w+:lang\b[^<>]*?:val="([\w-]+)"')
_KINDS = {"tab": Kind.BREAK, "ptab": Kind.BREAK, "br": Kind.BREAK, "cr": Kind.BREAK}
_KINDS |= dict.fromkeys(["fldSimple", "oMath", "sym", "object", "ruby"], Kind.VALUE)


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a Word document."""
    package = Package(name, content, reading)
    main, root = package.main_part("document")
    _translate_part(package.draft(main), root, f"{name}, paragraph")
    for _, kind, part in package.related_parts(main):
        if kind in _PARTS_WITH_TEXT:
            label = part.rpartition("/")[2].removesuffix(".xml")
            _translate_part(package.draft(part), package.root(part), f"{name}, {label}, paragraph")
        elif kind == "styles":
            _set_language(package.draft(part))
    return package.document()


def _translate_part(draft: Draft, root: Element, unit: str) -> None:
    _set_language(draft)
    prefix = prefix_of(root)
    write_run = partial(_write_run, draft.reading, prefix)
    paragraphs = (paragraph for paragraph in root.descendants("p") if prefix_of(paragraph) == prefix)
    for number, paragraph in enumerate(paragraphs, 1):
        place = Place(unit, number)
        children = [child for child in paragraph.children if child.name and child.name != "pPr"]
        if children and not _has_code_style(paragraph.child("pPr"), "pStyle"):
            content = _with_whole_fields(
                [part for child in children for part in _content(draft, child)], draft, write_run
            )
            items, write = as_items(content, write_run)
            draft.translate(children[0].start, children[-1].end, items, write, place=place)
    for number, picture in enumerate(root.descendants("docPr"), 1):
        for attribute in ("descr", "title"):
            translate_attribute(draft, picture, attribute, Place(unit.removesuffix("paragraph") + "picture", number))


def _set_language(draft: Draft) -> None:
    for language in _LANGUAGE.finditer(draft.text):
        if _language_after(draft.reading, language[1]) != language[1]:
            draft.replace(*language.span(1), _language_after(draft.reading, language[1]))


def _language_after(reading: Reading, language: str) -> str:
    """Return the language in which Word is to check the spelling of text that was in this one."""
    is_translated = is_same_language(language, reading.source) and not is_same_language(language, reading.target)
    return reading.target_tag if is_translated and reading.target_tag else language


def _has_code_style(properties: Element | None, name: str) -> bool:
    style = properties.child(name) if properties else None
    return style is not None and bool(_CODE_STYLE.fullmatch(style.get(f"{prefix_of(style)}val")))


def _content(draft: Draft, element: Element) -> Iterator[Run | Code]:
    name = element.name
    inner = [child for child in element.children if child.name and not child.name.endswith("Pr")]
    if name == "r":
        yield from _run_content(draft, element, inner)
    elif name in _CONTAINERS and inner:
        if name == "sdt" and inner[0].children:  # Nothing may come between a control and its content.
            inner = inner[0].children
        yield code_at(Kind.OPENING, element.start, inner[0].start, name, is_link=name == "hyperlink")
        for child in inner:
            yield from _content(draft, child)
        yield code_at(Kind.CLOSING, inner[-1].end, element.end, name)
    elif name.endswith(("Start", "End")):  # This is one end of a bookmark or of a comment's range.
        pair_name = name.removesuffix("Start").removesuffix("End") + element.get(f"{prefix_of(element)}id")
        yield element.as_code(Kind.OPENING if name.endswith("Start") else Kind.CLOSING, pair_name)
    elif name in ("del", "moveFrom"):  # As an empty pair, a deletion inside a word leaves that word whole.
        yield element.as_code(Kind.OPENING, name)
        yield Code(Kind.CLOSING, (), name)
    elif name and name not in _DERIVED:
        yield element.as_code(_KINDS.get(name, Kind.MARKUP))


def _run_content(draft: Draft, run: Element, children: list[Element]) -> Iterator[Run | Code]:
    formatting = run.child("rPr")
    properties = draft.text[formatting.start : formatting.end] if formatting else ""
    if _has_code_style(formatting, "rStyle"):
        yield run.as_code(Kind.VALUE)
        return
    for child in children:
        if child.name in ("t", "noBreakHyphen"):
            text = child.all_text() if child.name == "t" else "\u2011"
            yield Run(text, properties, _NOT_SEEN.sub("", properties))
        elif child.name not in _DERIVED:
            pieces = (run.start_tag, properties, slice(child.start, child.end), slice(run.inner_end, run.end))
            field_step = child.get(f"{prefix_of(child)}fldchartype")
            yield Code(_KINDS.get(child.name, Kind.MARKUP), pieces, f"field {field_step}" if field_step else "")


def _with_whole_fields(content: list[Run | Code], draft: Draft, write_run: WriteRun) -> list[Run | Code]:
    """Make one code of each field, since Word works out its text. Only the text of a link is translated."""
    result: list[Run | Code] = []
    starts: list[int] = []
    for part in content:
        step = part.name if isinstance(part, Code) else ""
        if step == "field begin":
            starts.append(len(result))
        result.append(part)
        if step == "field end" and starts:
            start = starts.pop()
            result[start:] = _field(result[start:], draft, write_run)
    # A table of contents goes on in the next paragraphs. Its instructions stay together.
    for start in reversed(starts):
        end = start + _instruction_length(result[start:])
        result[start:end] = [_as_one_code(Kind.MARKUP, result[start:end], write_run)]
    return result


def _instruction_length(parts: list[Run | Code]) -> int:
    steps = [part.name if isinstance(part, Code) else "" for part in parts]
    return steps.index("field separate") + 1 if "field separate" in steps else len(parts)


def _field(parts: list[Run | Code], draft: Draft, write_run: WriteRun) -> list[Run | Code]:
    length = _instruction_length(parts)
    instruction = _as_one_code(Kind.OPENING, parts[:length], write_run)
    is_link = any("HYPERLINK" in draft.text[piece] for piece in instruction.pieces if isinstance(piece, slice))
    if not is_link or length == len(parts):
        return [_as_one_code(Kind.VALUE if length < len(parts) else Kind.MARKUP, parts, write_run)]
    return [replace(instruction, is_link=True), *parts[length:-1], _as_one_code(Kind.CLOSING, parts[-1:], write_run)]


def _as_one_code(kind: Kind, parts: list[Run | Code], write_run: WriteRun) -> Code:
    pieces: list[str | slice] = []
    for part in parts:
        pieces += part.pieces if isinstance(part, Code) else [write_run(part.properties, part.text)]
    return Code(kind, tuple(pieces), "field")


def _write_run(reading: Reading, prefix: str, properties: str, text: str) -> str:
    properties = _LANGUAGE.sub(
        lambda tag: tag[0].replace(f'"{tag[1]}"', f'"{_language_after(reading, tag[1])}"'), properties
    )
    words = escape_text(text).replace("\n", " ")
    return f'<{prefix}r>{properties}<{prefix}t xml:space="preserve">{words}</{prefix}t></{prefix}r>'
