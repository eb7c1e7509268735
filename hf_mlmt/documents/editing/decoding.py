"""A text file's bytes as text, and back. The output is always UTF-8, with the line endings that the file had."""

import codecs
import io
import re
from dataclasses import dataclass

import webencodings

from hf_mlmt.data.lines import checked_text

ENCODING_OPTION = "--encoding "


@dataclass(frozen=True)
class Decoded:
    """A file's text. If all its lines end alike, they end with LF here, and `line_ending` is what they had."""

    text: str
    line_ending: str
    has_byte_order_mark: bool

    def encode(self, text: str) -> bytes:
        """Return the bytes of a changed text."""
        mark = codecs.BOM_UTF8 if self.has_byte_order_mark else b""
        return mark + text.replace("\n", self.line_ending).encode()


def decode(name: str, content: bytes, encoding: str | None, declaration: str | None = None) -> Decoded:
    """Decode a file.

    Args:
        name: What messages call the file.
        content: Its bytes.
        encoding: The encoding that the user named.
        declaration: A pattern for the format's declaration of its encoding, whose first group is that encoding.
    """
    if declaration and not encoding:
        encoding = _declared_encoding(re.search(declaration, content.decode("latin-1")))
    text = "".join(checked_text(io.BytesIO(content), name, encoding, ENCODING_OPTION))
    declared = re.search(declaration, text) if declaration else None
    if declared and declared[1].lower() not in ("utf-8", "utf8"):
        text = text[: declared.start(1)] + "UTF-8" + text[declared.end(1) :]

    endings = set(re.findall(r"\r\n?|\n", text))
    line_ending = endings.pop() if len(endings) == 1 else "\n"
    return Decoded(text.replace(line_ending, "\n"), line_ending, content.startswith(codecs.BOM_UTF8))


def _declared_encoding(declared: re.Match[str] | None) -> str | None:
    """Return the codec for a declaration. One that can be read as ASCII is wrong if it says UTF-16."""
    known = webencodings.lookup(declared[1]) if declared else None
    if known is None or known.name.startswith(("utf-16", "replacement", "x-user")):
        return None
    return known.codec_info.name
