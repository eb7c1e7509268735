"""USFM, the markup of Bible translations. A verse is one segment, and so is a heading and the text of a note."""

import re
from collections.abc import Iterator

from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft, escaping
from hf_mlmt.documents.editing.tags import Item, code_at
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.parts import Kind

# A marker takes along the number of a chapter or a verse, and one space. An end marker takes its attributes along.
_MARKER = re.compile(
    r"\\(?P<note>f|fe|ef|x|ex|fig|rq|va|vp|ca)\s(?P<content>(?:(?!\\(?:[cv]|(?P=note))\s).)*?)\\(?P=note)\*"
    r"|(?P<milestone>\\[a-z][\w-]*+[^\\]*+\\\*|//)"
    r"|(?:\|[^\\|]*+)?\\\+?(?P<closed>[a-z]\w*+)\*"
    r"|\\(?P<numbered>[cv])\s++\S++ ?"
    r"|\\\+?(?P<name>[a-z]\w*+) ?",
    re.DOTALL,
)
_NOTES = ("f", "fe", "ef", "x", "ex", "fig")
_CHARACTER_STYLES = re.compile(
    r"add|addpn|bk|dc|k|nd|ord|pn|png|qs|qt|qac|sig|sls|tl|wj|em|bd|it|bdit|no|sc|sup|w[gha]?|"
    r"rb|jmp|ior|iqt|lik|liv\d*|litl|ref|fv|fm|ndx|pro|z\w*"
)
# The text after these markers is for programs, or is a reference.
_NOT_TRANSLATED = re.compile(r"id|ide|usfm|sts|rem|restore|cp|r|mr|sr|fr|xt|xo|cat|periph")
# A sentence goes on over the lines of a poem.
_LINE_OF_POEM = re.compile(r"q[mrc]?\d?")
_CALLER = re.compile(r"[^\s\\]*")

_LOOKALIKES = str.maketrans("\\|", "\u2216\u00a6")  # USFM has no way to escape its signs.
_write = escaping(lambda text: text.translate(_LOOKALIKES))


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a book."""
    decoded = decode(name, content, reading.encoding)
    draft = Draft(name, decoded.text, reading)
    _translate_stretch(draft, 0, len(draft.text))
    return draft.document(decoded)


def _translate_stretch(draft: Draft, start: int, end: int) -> None:
    """Translate the texts between the markers of paragraphs and verses, or those between the markers in a note."""
    items: list[Item] = []
    is_translated = True
    done = start
    for marker in _MARKER.finditer(draft.text, start, end):
        before = draft.text[done : marker.start()]
        done = marker.end()
        if is_translated and (inline := list(_inline_items(draft, before, marker))):
            items += inline
            continue
        if not is_translated and not (marker["name"] or marker["numbered"]):
            continue
        if is_translated:
            draft.translate(start, marker.start(), [*items, before], _write, joins_lines=True)
        elif _CHARACTER_STYLES.fullmatch(marker["name"] or ""):
            continue
        items = []
        start = done
        is_translated = not _NOT_TRANSLATED.fullmatch(marker["name"] or "")
    if is_translated:
        draft.translate(start, end, [*items, draft.text[done:end]], _write, joins_lines=True)


def _inline_items(draft: Draft, before: str, marker: re.Match[str]) -> Iterator[Item]:
    """Yield the text before a marker, and the marker's code. Yield nothing if the marker ends the segment."""
    name = marker["name"] or ""
    if name in _NOTES:
        raise UserError(f"{draft.place(marker.start())} opens a note with \\{name}, but no \\{name}* closes it.")
    if _LINE_OF_POEM.fullmatch(name):
        words = before.rstrip()
        yield words
        yield code_at(Kind.MARKUP, marker.start() - len(before) + len(words), marker.end())
    elif _CHARACTER_STYLES.fullmatch(name):
        yield before
        yield code_at(Kind.OPENING, *marker.span(), name)
    elif marker["closed"]:
        yield before
        yield code_at(Kind.CLOSING, *marker.span(), marker["closed"])
    elif marker["note"] or marker["milestone"]:
        _translate_note(draft, marker)
        yield before
        yield code_at(Kind.MARKUP, *marker.span())


def _translate_note(draft: Draft, marker: re.Match[str]) -> None:
    start, end = marker.span("content")
    if marker["note"] in ("f", "fe", "ef"):
        caller = _CALLER.match(draft.text, start, end)
        _translate_stretch(draft, caller.end() if caller else start, end)
    elif marker["note"] == "fig":
        fields = marker["content"].split("|")
        # The caption is the first field, but the sixth of seven in USFM 2.
        index = 5 if len(fields) == 7 else 0
        start += sum(len(field) + 1 for field in fields[:index])
        _translate_stretch(draft, start, start + len(fields[index]))
