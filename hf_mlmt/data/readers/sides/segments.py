"""A file for each language with numbered segments: WMT's SGML, and IWSLT's XML, which is seldom well-formed."""

from collections.abc import Sequence
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.sides.aligned import Sides, sides_table
from hf_mlmt.data.readers.table import ReadOptions, Rows, Table
from hf_mlmt.errors import UserError

SEGMENT_SUFFIXES = (".xml", ".sgm", ".sgml")


class _Segment(NamedTuple):
    line: int
    text_parts: list[str]


_Segments = dict[str, _Segment]  # The keys are names such as "segment 3 of document news1".


def read_segments(files: Sides, options: ReadOptions) -> Table:
    """Read a file of numbered segments for each language, joined by document and number, and not by position."""

    def rows(languages: Sequence[str]) -> Rows:
        sides = {files[language]: _parse(files[language], options.encoding) for language in languages}
        _check_same_segments(sides)
        first_side = sides[files[languages[0]]]
        for name, segment in first_side.items():
            yield segment.line, ["".join(side[name].text_parts) for side in sides.values()]

    return sides_table(files, rows, "segments")


def _check_same_segments(sides: dict[Path, _Segments]) -> None:
    for path, segments in sides.items():
        for other_path, other_segments in sides.items():
            for name, segment in other_segments.items():
                if name not in segments:
                    raise UserError(f"{path} lacks {name}, which {other_path} has on line {segment.line}.")


def _parse(path: Path, encoding: str | None) -> _Segments:
    parser = _SegmentParser(path)
    try:
        for line in file_lines(path, encoding):
            parser.feed(line + "\n")
        parser.close()
    except AssertionError as error:  # The parser refuses a malformed declaration in this way.
        raise UserError(f"{path}, line {parser.getpos()[0]} cannot be read: {error}.") from None
    if parser.open_segment is not None:
        raise UserError(f"{path} ends inside a <seg> element.")
    if not parser.segments:
        raise UserError(f"{path} is empty: it has no <seg> elements.")
    return parser.segments


class _SegmentParser(HTMLParser):
    """Collects the segments of a file. Inside a segment, what looks like a tag is text."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.document_id: str | None = None
        self.segments: _Segments = {}
        self.open_segment: _Segment | None = None

    def set_cdata_mode(self, *_: object, **__: object) -> None:
        """Do nothing, since no element has raw text here, as `script` has in HTML."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "seg":
            self._begin_segment(dict(attrs).get("id", len(self.segments) + 1))
        elif self.open_segment is not None:
            self.handle_data(self.get_starttag_text() or "")
        elif tag == "doc":
            self.document_id = dict(attrs).get("docid")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        if tag == "seg":
            self.open_segment = None

    def handle_endtag(self, tag: str) -> None:
        if tag == "seg":
            self.open_segment = None
        else:
            self.handle_data(f"</{tag}>")

    def handle_data(self, data: str) -> None:
        if self.open_segment is not None:
            self.open_segment.text_parts.append(data)

    def unknown_decl(self, data: str) -> None:
        self.handle_data(data.removeprefix("CDATA["))

    def _begin_segment(self, segment_id: object) -> None:
        line, _ = self.getpos()
        name = f"segment {segment_id}"
        if self.document_id:
            name += f" of document {self.document_id}"
        if name in self.segments:
            raise UserError(f"{self.path}, line {line} has {name} a second time.")
        self.open_segment = _Segment(line, [])
        self.segments[name] = self.open_segment
