"""Plain text, in which each line is a segment."""

import re

from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft, escaping
from hf_mlmt.documents.recognising import refuse_by_content

_write_line = escaping(lambda text: text.replace("\n", " "))


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a text file."""
    decoded = decode(name, content, reading.encoding)
    refuse_by_content(name, decoded.text.splitlines())
    draft = Draft(name, decoded.text, reading)
    for line in re.finditer(r"[^\r\n]+", draft.text):
        draft.translate(line.start(), line.end(), [line[0]], _write_line)
    return draft.document(decoded)
