"""A file for each language with numbered segments: WMT's SGML, and IWSLT's XML, which is seldom well-formed."""

from collections.abc import Sequence
from html.parser import HTMLParser
from pathlib import Path

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.sides.aligned import Sides, sides_table
from hf_mlmt.data.readers.table import ReadOptions, Rows, Table
from hf_mlmt.errors import UserError

SUFFIXES = (".xml", ".sgm", ".sgml")


def read_segments(files: Sides, options: ReadOptions) -> Table:
    """Read a file of numbered segments for each language, joined by document and number, not by position."""

    def rows(languages: Sequence[str]) -> Rows:
        sides = {files[language]: _segments(files[language], options) for language in languages}
        for path, side in sides.items():
            for other, segments in sides.items():
                if lacking := next((key for key in segments if key not in side), None):
                    raise UserError(f"{path} lacks {lacking}, which {other} has on line {segments[lacking][0]}.")
        for key, (line, _) in sides[files[languages[0]]].items():
            yield line, ["".join(side[key][1]) for side in sides.values()]

    return sides_table(files, rows, "segments")


def _segments(path: Path, options: ReadOptions) -> dict[str, tuple[int, list[str]]]:
    parser = _SegmentParser(path)
    try:
        for line in file_lines(path, options.encoding):
            parser.feed(line + "\n")
        parser.close()
    except AssertionError as error:  # how the parser refuses a malformed declaration
        raise UserError(f"{path}, line {parser.getpos()[0]} cannot be read: {error}.") from None
    if parser.text is not None:
        raise UserError(f"{path} ends inside a <seg> element.")
    if not parser.segments:
        raise UserError(f"{path} is empty: it has no <seg> elements.")
    return parser.segments


class _SegmentParser(HTMLParser):
    """Collects each segment's line and the parts of its text. Inside a segment, what looks like a tag is text."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.document = path, ""
        self.segments: dict[str, tuple[int, list[str]]] = {}
        self.text: list[str] | None = None

    def set_cdata_mode(self, *_: object, **__: object) -> None:
        """No element has raw text here, as `script` has in HTML."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        line = self.getpos()[0]
        if tag == "seg":
            key = f"segment {dict(attrs).get('id', len(self.segments) + 1)}{self.document}"
            if key in self.segments:
                raise UserError(f"{self.path}, line {line} has {key} a second time.")
            self.text = []
            self.segments[key] = line, self.text
        elif self.text is not None:
            self.text.append(self.get_starttag_text() or "")
        elif tag == "doc":
            self.document = f" of document {name}" if (name := dict(attrs).get("docid")) else ""

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        if tag == "seg":
            self.text = None

    def handle_endtag(self, tag: str) -> None:
        if tag == "seg":
            self.text = None
        self.handle_data(f"</{tag}>")

    def handle_data(self, data: str) -> None:
        if self.text is not None:
            self.text.append(data)

    def unknown_decl(self, data: str) -> None:
        self.handle_data(data.removeprefix("CDATA["))
