"""Replacing stretches of a file's text with their translations, and copying all the rest."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from hf_mlmt.data.lines import MAX_LINE
from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.decoding import Decoded
from hf_mlmt.documents.editing.tags import Code, Item, TaggedText
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment

# XML cannot have these characters, and other formats would take some of them for the end of a line.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")

# Such a function returns the new text of a stretch, or None to leave it as it is.
Rewrite = Callable[["Output"], str | None]
# Such a function writes a translation's text and codes in the file's own syntax.
Write = Callable[[list[Item], "Output"], str]


class Passage(NamedTuple):
    """A text of a document, and the index of its segment. A text without words has none."""

    tagged: TaggedText
    segment_index: int | None


class _Edit(NamedTuple):
    start: int
    end: int
    rewrite: Rewrite


class Draft:
    """A file's text, in which a format marks what is to be translated.

    Args:
        name: What messages call the file.
        text: The text.
        reading: The languages of the segments.
        segments: The list to add the segments to, if the document has several files.
    """

    def __init__(self, name: str, text: str, reading: Reading, segments: list[Segment] | None = None) -> None:
        self.name = name
        self.text = text
        self.reading = reading
        self.segments = [] if segments is None else segments
        self._edits: list[_Edit] = []

    def place(self, position: int) -> Place:
        """Return the line that a character of the text is in."""
        return Place(f"{self.name}, line", bisect_right(self._line_starts, position))

    def passage(self, items: Sequence[Item], place: Place, joins_lines: bool = False) -> Passage:
        """Add a segment for a text, if it has words."""
        if sum(len(item) for item in items if isinstance(item, str)) > MAX_LINE:
            raise UserError(f"{place} has a text of more than {MAX_LINE:,} characters.")
        tagged = TaggedText(items, joins_lines)
        if not tagged.has_words:
            return Passage(tagged, None)
        self.segments.append(Segment(tagged.text, self.reading.target, place, self.reading.source, tagged.parts))
        return Passage(tagged, len(self.segments) - 1)

    def translate(
        self,
        start: int,
        end: int,
        items: Sequence[Item],
        write: Write,
        joins_lines: bool = False,
        place: Place | None = None,
    ) -> None:
        """Replace a stretch with the translation of its items. If that is the same text, the stretch stays as it is."""
        passage = self.passage(items, place or self.place(start), joins_lines)

        def rewrite(output: Output) -> str | None:
            return write(output.items(passage), output) if output.has_changed(passage) else None

        if passage.segment_index is not None:
            self.replace(start, end, rewrite)

    def replace(self, start: int, end: int, new: str | Rewrite) -> None:
        """Replace a stretch. It may lie inside a code of another, as an image's description does in a paragraph."""
        self._edits.append(_Edit(start, end, (lambda output: new) if isinstance(new, str) else new))

    def written(self, translations: Sequence[str]) -> str:
        """Return the whole text with the translations of the segments."""
        # An insertion comes before the stretch that starts at its place, and an outer stretch before an inner one.
        edits = sorted(self._edits, key=lambda edit: (edit.start, edit.end > edit.start, -edit.end))
        return Output(self.text, edits, translations).copy(0, len(self.text))

    def document(self, decoded: Decoded) -> Document:
        """Return the document of a format that is one text file."""
        return Document(self.segments, lambda translations: decoded.encode(self.written(translations)))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]


@dataclass(frozen=True)
class Output:
    """A draft with its translations, from which a format's functions take what they write."""

    text: str
    edits: list[_Edit]
    translations: Sequence[str]

    def translation(self, passage: Passage) -> str:
        """Return a passage's translation, or its own text if it has none."""
        given = "" if passage.segment_index is None else self.translations[passage.segment_index]
        if given == passage.tagged.text:
            return given
        return _UNWRITABLE.sub(" ", given).replace("\r\n", "\n").replace("\r", "\n").strip() or passage.tagged.text

    def has_changed(self, passage: Passage) -> bool:
        return self.translation(passage) != passage.tagged.text

    def items(self, passage: Passage) -> list[Item]:
        """Return the text and the codes of a passage's translation."""
        return passage.tagged.items_of(self.translation(passage))

    def markup(self, code: Code) -> str:
        """Return what is written for a code."""
        return "".join(piece if isinstance(piece, str) else self.copy(piece.start, piece.stop) for piece in code.pieces)

    def copy(self, start: int, end: int) -> str:
        """Return a stretch of the file, with the replacements that lie inside it."""
        texts = []
        done = start
        for index in range(bisect_left(self.edits, start, key=attrgetter("start")), len(self.edits)):
            edit = self.edits[index]
            if edit.start >= end:
                break
            new = edit.rewrite(self) if done <= edit.start and edit.end <= end else None
            if new is not None:
                texts += [self.text[done : edit.start], new]
                done = edit.end
        return "".join(texts) + self.text[done:end]


def escaping(escape: Callable[[str], str]) -> Write:
    """Return the function that writes each code as it is, and each text with this escaping."""

    def write(items: list[Item], output: Output) -> str:
        return "".join(escape(item) if isinstance(item, str) else output.markup(item) for item in items)

    return write
