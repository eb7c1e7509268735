"""Markdown, as CommonMark with GitHub's tables and a YAML front matter. A paragraph is one segment."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it.token import Token

from hf_mlmt.data.readers.xml_formats.events import MAX_DEPTH
from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft
from hf_mlmt.documents.pages import html_page
from hf_mlmt.documents.pages.html_tree import parse_html
from hf_mlmt.documents.pages.markdown_inline import References, new_parser, translate_inline
from hf_mlmt.documents.strings.yaml_strings import translate_yaml
from hf_mlmt.errors import UserError

_FRONT_MATTER = re.compile(
    r"(?s)---[ \t]*\r?\n(?=[\w#\"'])(.*?\n)(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)|\+\+\+\r?\n.*?\n\+\+\+"
)
_READ_IN_FRONT_MATTER = frozenset(
    ["title", "subtitle", "description", "summary", "excerpt", "abstract", "linktitle", "sidebar_label", "caption"]
)
# To CommonMark these lines of site generators are part of a paragraph, but they must not be joined with it.
_OWN_LINE = re.compile(r":::.*|(?:!!!|\?\?\?\+?) .*|\[![A-Za-z]+\]|\{%.*%\}|\{\{[<%].*\}\}|\{:.*\}|\[TOC\]")
_STARTS_ENTRY = re.compile(r"\[\^[^\[\]\s]+\]:[ \t]*|:[ \t]+")  # This is a footnote or a definition.

_Span = tuple[int, int]
_PARSER = new_parser().disable("inline")


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a Markdown file."""
    decoded = decode(name, content, reading.encoding)
    draft = Draft(name, decoded.text, reading)
    body = draft.text
    if front_matter := _FRONT_MATTER.match(body):
        if front_matter[1]:
            translate_yaml(draft, *front_matter.span(1), only_keys=_READ_IN_FRONT_MATTER)
        body = re.sub(r"[^\r\n]", " ", front_matter[0]) + body[front_matter.end() :]

    references: References = {}
    line_starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", body)), len(body)]
    untranslated_until = 0
    cells_end = 0
    for before, token in pairwise([Token("", "", 0), *_PARSER.parse(body, references)]):
        if token.map is None:
            continue
        row_start = line_starts[token.map[0]]
        if token.level >= MAX_DEPTH - 1:
            raise UserError(f"{draft.place(row_start)} is nested more than {MAX_DEPTH} deep.")
        if token.type not in ("inline", "html_block") or not token.content or row_start < untranslated_until:
            continue
        if before.type in ("th_open", "td_open"):
            cell = token.content.replace("|", "\\|")
            start = body.index(cell, max(cells_end, row_start))
            cells_end = start + len(cell)
            translate_inline(draft, cell, start, references, is_cell=True)
            continue
        lines = list(_line_spans(body, token, line_starts))
        if token.type == "html_block":
            untranslated_until = _translate_html(draft, lines)
            continue
        for group in _groups_of_lines(body, lines):
            translate_inline(draft, _without_containers(body, group), group[0][0], references)
    return draft.document(decoded)


def _line_spans(body: str, token: Token, line_starts: list[int]) -> Iterator[_Span]:
    """Yield where each line of a block is, without the signs of the lists and the quotes that it is in."""
    assert token.map is not None
    number = token.map[0]
    for line in filter(None, map(str.strip, token.content.replace("\ufffd", "\0").split("\n"))):
        # The parser leaves out a first line that has only spaces of another kind, such as no-break ones.
        for number in range(number, token.map[1]):  # noqa: B020
            typed = body[line_starts[number] : line_starts[number + 1]].replace("\ufffd", "\0")
            if line in typed:
                start = line_starts[number] + typed.rindex(line)
                yield start, start + len(line)
                break
        number += 1


def _without_containers(body: str, lines: list[_Span]) -> str:
    """Return the text from the first line to the last, with spaces for the signs of quotes between the lines."""
    texts = [body[slice(*lines[0])]]
    for (_, previous_end), (start, end) in pairwise(lines):
        texts += [body[previous_end:start].replace(">", " "), body[start:end]]
    return "".join(texts)


def _groups_of_lines(body: str, lines: list[_Span]) -> list[list[_Span]]:
    """Return the runs of a paragraph's lines that are joined into one text."""
    groups: list[list[_Span]] = [[]]
    for start, end in lines:
        if _OWN_LINE.fullmatch(body, start, end):
            groups.append([])
        elif entry := _STARTS_ENTRY.match(body, start, end):
            groups.append([(entry.end(), end)])
        else:
            groups[-1].append((start, end))
    return [group for group in groups if group]


def _translate_html(draft: Draft, lines: list[_Span]) -> int:
    """Translate a block of HTML. If it opens an element that is not to be translated, return where that ends."""
    start = lines[0][0]
    root = parse_html(draft, _without_containers(draft.text, lines), start)
    html_page.translate_block(draft, root)
    last = root.children[-1]
    if html_page.translates(last) or last.inner_end < last.end or last.inner_start == len(draft.text):
        return 0
    # A blank line ends a block of HTML, so the element goes on around the Markdown that follows.
    depth = 0
    for tag in re.compile(rf"(?i)<(/?){re.escape(last.name)}[\s>]").finditer(draft.text, last.start):
        depth += -1 if tag[1] else 1
        if depth == 0:
            return tag.start()
    return 0
