"""The inline markup of Markdown: finding its places in a paragraph, and writing it around other words."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import unescapeAll
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from hf_mlmt.data.readers.xml_formats.events import MAX_DEPTH
from hf_mlmt.documents.editing.draft import Draft, Output, escaping
from hf_mlmt.documents.editing.tags import Code, Item, code_at
from hf_mlmt.documents.pages import html_page
from hf_mlmt.documents.pages.html_tree import VOID_ELEMENTS, parse_html
from hf_mlmt.model.text.parts import Kind

References = dict[str, Any]  # The parser keeps the definitions of links in this.
_Rule = Callable[[StateInline, bool], bool]

# Site generators add these to Markdown. The first group stands for a word, as a formula or a variable does.
_EXTENSION = re.compile(
    r"(\$\$[^$]+\$\$|\$(?![\s\d])[^$\n]+(?<!\s)\$(?!\w)|\{\{[^{}]*\}\}|\[\[[^\[\]\n]+\]\]|\[@[^\[\]\n]+\])"
    r"|\{%[^{}]*%\}|\{[#.:][^{}\n]*\}|\[\^[^\[\]\s]+\]:?|\[![A-Za-z]+\]|(?<![\w:]):[a-z][\w+-]*:(?![\w:])"
    r"|\A\[[ xX]\](?= )"
)
_HARD_BREAK = re.compile(r"((?:(?<! ) {2,}+|(?<!\\)\\)\r?\n[ \t]*)")
_LINK_TITLE = re.compile(r"""\s"((?:[^"\\\n]|\\.)*)"\s*\)\Z""")
# A sign is escaped only where it could be markup, so that the file stays readable. An address is never changed.
_NEEDS_ESCAPE = re.compile(
    r"((?:https?://|www\.)[\w./:?=#%+~@&-]+)|[`\[\]]|\\(?![^\W_])|<(?! |\d)|&(?=#?\w+;)|\{(?=[{%])"
    r"|(?<! )\*|\*(?! )|(?<![^\W_])_|_(?![^\W_])|~(?![\d/])|(?<=~)~|(?<= )#(?=#*$)"
)
_STARTS_BLOCK = re.compile(r"\A\s*(?:\d{1,9}(?=[.)](?: |$))|(?=[>=:|]|#+(?: |$)|[-+*](?: |$)|--))")
_EMPHASIS_WIDTHS = {"em": 1, "strong": 2, "s": 2}


def new_parser() -> MarkdownIt:
    """Return a parser of CommonMark with GitHub's tables and strikethrough."""
    return MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH}).enable(["table", "strikethrough"])


def _extension(state: StateInline, silent: bool) -> bool:
    match = _EXTENSION.match(state.src, state.pos, state.posMax)
    if match is None:
        return False
    if not silent:
        state.push("value" if match[1] else "mark", "", 0)
    state.pos = match.end()
    return True


def _with_places(rule: _Rule, state: StateInline, silent: bool) -> bool:
    """Apply a rule, and note in the tokens that it makes where they are. The parser does not keep that."""
    start = state.pos
    first = len(state.tokens) + bool(state.pending)
    if not rule(state, silent):
        return False
    tokens = state.tokens[first:]
    if tokens and tokens[0].type == "text":  # These are the signs of a run such as `***`, which may become emphasis.
        for token in tokens:
            token.meta["span"] = (start, start + len(token.content))
            start += len(token.content)
    elif tokens:
        tokens[0].meta["span"] = (start, state.pos)
        if state.src.startswith(("[", "!["), start) and tokens[0].type in ("link_open", "image"):
            bracket = state.src.index("[", start)
            tokens[0].meta["label"] = (bracket + 1, state.md.helpers.parseLinkLabel(state, bracket))
            tokens[-1].meta = tokens[0].meta
    return True


def _inline_parser() -> MarkdownIt:
    parser = new_parser().disable("fragments_join")
    ruler = parser.inline.ruler
    ruler.before("link", "extension", _extension)
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        ruler.at(name, partial(_with_places, rule))
    return parser


_PARSER = _inline_parser()


def translate_inline(draft: Draft, text: str, start: int, references: References, is_cell: bool = False) -> None:
    """Translate a paragraph, a heading or a cell. `text` begins at `start`, and has spaces for the signs of quotes."""
    items = _InlineReader(draft, text, start, references, is_cell).items()
    write = partial(_write, references=references, is_cell=is_cell)
    draft.translate(start, start + len(text), items, write, joins_lines=True)


class _InlineReader:
    def __init__(self, draft: Draft, text: str, offset: int, references: References, is_cell: bool) -> None:
        self._draft = draft
        self._text = text
        self._offset = offset
        self._references = references
        self._is_cell = is_cell

    def items(self) -> list[Item]:
        tokens = _PARSER.inline.parse(self._text, _PARSER, self._references, [])
        items: list[Item] = []
        done = 0
        for start, end, code in self._codes(tokens):
            items += self._text_items(done, start)
            items.append(code)
            done = end
        return items + list(self._text_items(done, len(self._text)))

    def _text_items(self, start: int, end: int) -> Iterator[Item]:
        for index, piece in enumerate(_HARD_BREAK.split(self._text[start:end])):
            yield self._code(Kind.BREAK, start, start + len(piece))[2] if index % 2 else unescapeAll(piece)
            start += len(piece)

    def _code(self, kind: Kind, start: int, end: int, name: str = "") -> tuple[int, int, Code]:
        is_link = kind == Kind.OPENING and name in ("link", "<a")
        return start, end, code_at(kind, self._offset + start, self._offset + end, name, is_link)

    def _codes(self, tokens: list[Token]) -> Iterator[tuple[int, int, Code]]:
        done = 0
        for token in tokens:
            if "span" not in token.meta:
                continue
            start, end = token.meta["span"]
            is_inside_code = (end - 1 if token.nesting < 0 else start) < done
            found = None if is_inside_code else self._code_for(token, start, end)
            if found:
                done = found[1]
                yield found

    def _code_for(self, token: Token, start: int, end: int) -> tuple[int, int, Code] | None:
        if token.tag in _EMPHASIS_WIDTHS:
            width = _EMPHASIS_WIDTHS[token.tag]
            if token.nesting > 0:
                return self._code(Kind.OPENING, end - width, end, token.tag)
            return self._code(Kind.CLOSING, start, start + width, token.tag)
        if token.type == "html_inline":
            return self._html_code(start, end)
        if "label" in token.meta:
            return self._link_code(token, start, end)
        if token.type in ("code_inline", "link_open", "value"):  # A link without a label is an address in brackets.
            return self._code(Kind.VALUE, start, end)
        return self._code(Kind.MARKUP, start, end) if token.type == "mark" else None

    def _link_code(self, token: Token, start: int, end: int) -> tuple[int, int, Code]:
        label_start, label_end = token.meta["label"]
        if token.type == "link_open":
            return self._code(Kind.OPENING, start, label_start, "link")
        if title := _LINK_TITLE.search(self._text, label_end, end):
            title_start, title_end = (self._offset + position for position in title.span(1))
            self._draft.translate(title_start, title_end, [unescapeAll(title[1])], _write_title, joins_lines=True)

        label = self._text[label_start:label_end]
        is_own_reference = self._text[label_end:end] in ("]", "][]")
        if token.type == "image":
            if not is_own_reference:
                translate_inline(self._draft, label, self._offset + label_start, self._references, self._is_cell)
            return self._code(Kind.MARKUP, start, end)
        _, _, code = self._code(Kind.CLOSING, label_end, end, "link")
        if is_own_reference:  # The translated words would name no definition.
            code = replace(code, pieces=(f"][{' '.join(label.split())}]",))
        return label_end, end, code

    def _html_code(self, start: int, end: int) -> tuple[int, int, Code]:
        tag = self._text[start:end]
        if tag.startswith("</"):
            return self._code(Kind.CLOSING, start, end, f"<{tag[2:-1].strip().lower()}")
        element = parse_html(self._draft, tag, self._offset + start).children[0]
        is_translated = html_page.translates(element)
        if is_translated:
            html_page.translate_attributes(self._draft, element)
        if not element.name or element.name in VOID_ELEMENTS or tag.endswith("/>"):
            return self._code(Kind.BREAK if element.name == "br" else Kind.MARKUP, start, end)
        if element.name in html_page.CODE_ELEMENTS or not is_translated:
            whole = parse_html(self._draft, self._text[start:], self._offset + start).children[0]
            return self._code(Kind.VALUE, start, whole.end - self._offset)
        return self._code(Kind.OPENING, start, end, f"<{element.name}")


def _write(items: list[Item], output: Output, references: References, is_cell: bool) -> str:
    """Write a translation. Where Markdown's signs would not count as emphasis, as inside a word, tags are used."""
    items = _with_tight_emphasis(items)
    text = _joined(items, output, is_cell, uses_tags=False)
    wanted = [(item.name, item.kind == Kind.OPENING) for item in items if _is_emphasis(item) and isinstance(item, Code)]
    if not wanted:
        return text
    tokens = _PARSER.inline.parse(text, _PARSER, references, [])
    found = [(token.tag, token.nesting > 0) for token in tokens if token.tag in _EMPHASIS_WIDTHS]
    return text if found == wanted else _joined(items, output, is_cell, uses_tags=True)


def _is_emphasis(item: Item) -> bool:
    return isinstance(item, Code) and item.name in _EMPHASIS_WIDTHS and item.kind in (Kind.OPENING, Kind.CLOSING)


def _with_tight_emphasis(items: list[Item]) -> list[Item]:
    """Move the spaces at the ends of an emphasis out of it, and drop one that is empty."""
    tight: list[Item] = []
    for item in items:
        last = tight[-1] if tight else ""
        follows_opening = isinstance(last, Code) and _is_emphasis(last) and last.kind == Kind.OPENING
        if isinstance(item, str) and follows_opening and item.startswith(" "):
            tight[-1:] = filter(None, [" ", last, item.lstrip(" ")])
        elif isinstance(item, str) or item.kind != Kind.CLOSING or not _is_emphasis(item):
            tight.append(item)
        elif follows_opening:
            tight.pop()
        elif isinstance(last, str) and last.endswith(" "):
            tight[-1:] = filter(None, [last.rstrip(" "), item, " "])
        else:
            tight.append(item)
    return tight


def _joined(items: list[Item], output: Output, is_cell: bool, uses_tags: bool) -> str:
    texts = [""]
    starts_line = True
    for item in items:
        if isinstance(item, str):
            text = _escape(item.replace("\n", " "), is_cell)
            if starts_line and not is_cell:
                text = _STARTS_BLOCK.sub(lambda match: match[0] + "\\", text)
            if text.startswith(("(", ":")) and texts[-1].endswith("]"):  # It would make a link or a definition.
                text = "\\" + text
            starts_line = starts_line and not item.strip()
        else:
            text = output.markup(item)
            if uses_tags and _is_emphasis(item):
                text = f"<{item.name}>" if item.kind == Kind.OPENING else f"</{item.name}>"
            if text.startswith("[") and texts[-1].endswith("!"):  # It would make an image.
                texts[-1] = texts[-1].removesuffix("!") + "\\!"
            starts_line = item.kind == Kind.BREAK and "\n" in text
        texts.append(text)
    return "".join(texts)


def _escape(text: str, is_cell: bool) -> str:
    text = _NEEDS_ESCAPE.sub(lambda match: match[1] or "\\" + match[0], text)
    return text.replace("|", "\\|") if is_cell else text


_write_title = escaping(lambda text: re.sub(r'["\\|&]', lambda match: "\\" + match[0], text))
