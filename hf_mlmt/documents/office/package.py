"""The zip file of XML parts that a Word document and an Excel workbook both are."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from copy import copy

from hf_mlmt.data.unpacking import MAX_FILES, UnpackingLimit
from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.decoding import Decoded, decode
from hf_mlmt.documents.editing.draft import Draft
from hf_mlmt.documents.editing.elements import Element
from hf_mlmt.documents.editing.xml_tree import DECLARED_ENCODING, parse_xml
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.segments import Segment


class Package:
    """An opened file. A part that is not edited is copied, so pictures, charts and styles stay as they are."""

    def __init__(self, name: str, content: bytes, reading: Reading) -> None:
        self.name = name
        self._content = content
        self._reading = reading
        self._segments: list[Segment] = []
        self._drafts: dict[str, tuple[Draft, Decoded]] = {}
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                self._entries = archive.infolist()
                if len(self._entries) > MAX_FILES:
                    raise UserError(f"{name} holds more than {MAX_FILES:,} files.")
                UnpackingLimit(name, len(content)).spend(sum(entry.file_size for entry in self._entries))
                self.parts = {entry.filename: _unpacked(archive, entry) for entry in self._entries}
        except UserError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError) as error:
            raise UserError(f"Cannot unpack {name}: {error}. It may be damaged, or have a password.") from None

    def draft(self, part: str) -> Draft:
        """Return the draft of a part."""
        if part not in self.parts:
            raise UserError(f"{self.name} is not what its suffix says: it has no {part}.")
        if part not in self._drafts:
            place = f"{part} in {self.name}"
            decoded = decode(place, self.parts[part], None, DECLARED_ENCODING)
            self._drafts[part] = (Draft(place, decoded.text, self._reading, self._segments), decoded)
        return self._drafts[part][0]

    def related_parts(self, part: str) -> list[tuple[str, str, str]]:
        """Return the id, the type and the name of each part that a part refers to. The package itself is `""`."""
        folder, slash, file = part.rpartition("/")
        listing = f"{folder}{slash}_rels/{file}.rels"
        if part and listing not in self.parts:
            return []
        related = []
        for link in self.root(listing).descendants("Relationship"):
            target = link.get("target")
            name = target[1:] if target.startswith("/") else folder + slash + target
            related.append((link.get("id"), link.get("type").rpartition("/")[2], name))
        return related

    def main_part(self, root_name: str) -> tuple[str, Element]:
        """Return the name and the outermost element of the main part, which must be of the expected kind."""
        for _, kind, part in self.related_parts(""):
            if kind == "officeDocument" and (root := self.root(part)).name == root_name:
                return part, root
        raise UserError(f"{self.name} is not what its suffix says: it holds no {root_name}.")

    def root(self, part: str) -> Element:
        """Parse a part, and return its outermost element."""
        return parse_xml(self.draft(part))

    def document(self) -> Document:
        return Document(self._segments, self._written)

    def _written(self, translations: Sequence[str]) -> bytes:
        changed = {}
        for part, (draft, decoded) in self._drafts.items():
            text = draft.written(translations)
            if text != draft.text:
                changed[part] = decoded.encode(text)
        if not changed:
            return self._content
        parts = self.parts | changed
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for entry in self._entries:
                archive.writestr(copy(entry), parts[entry.filename])
        return buffer.getvalue()


def _unpacked(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """Return an entry's bytes. No more are unpacked than it declares, whatever it really holds."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile(f"{entry.filename} is compressed in a way that Office does not use")
    with archive.open(entry) as stream:
        return stream.read(entry.file_size + 1)
