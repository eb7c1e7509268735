"""Translation memories in TMX."""

from collections.abc import Iterator
from pathlib import Path

from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import ReadOptions, Table, file_fingerprint
from hf_mlmt.data.readers.xml_formats.parsing import Element, children, elements, text_of
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_code

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def read_tmx(path: Path, options: ReadOptions) -> list[Table]:
    """Read a translation memory."""

    def records() -> Iterator[tuple[int, object]]:
        for unit in elements(path, ["tu"], options.encoding):
            wordings = _wordings(unit, path)
            # A unit with two wordings in one language gives a row for each. The other languages repeat their last.
            row_count = max(map(len, wordings.values()), default=0)
            for index in range(row_count):
                row = {language: texts[min(index, len(texts) - 1)] for language, texts in wordings.items()}
                yield unit.sourceline, {"translation": row}

    return read_records(str(path), records, options, file_fingerprint(path, "tmx", options.encoding), "line")


def _wordings(unit: Element, path: Path) -> dict[str, list[str]]:
    """Return the texts that a translation unit has in each language."""
    wordings: dict[str, list[str]] = {}
    for variant in children(unit, "tuv"):
        spelling = variant.get(_XML_LANG) or variant.get("lang") or ""
        language = language_code(spelling)
        if language is None:
            raise UserError(f"{path}, line {variant.sourceline}: xml:lang='{spelling}' is not a language.")
        text = " ".join(text_of(segment, path) for segment in children(variant, "seg"))
        wordings.setdefault(language, []).append(text)
    return wordings
