"""Translation memories."""

from collections.abc import Iterator
from pathlib import Path

from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import ReadOptions, Table, whole_file
from hf_mlmt.data.readers.xml_formats.parsing import Element, children, elements, text_of
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_code

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


def read_tmx(path: Path, options: ReadOptions) -> list[Table]:
    """Read a translation memory."""

    def records() -> Iterator[tuple[int, object]]:
        for unit in elements(path, ["tu"], options.encoding):
            variants = _variants(unit, path)
            # A unit with two wordings in one language gives a row for each.
            for index in range(max(map(len, variants.values()), default=0)):
                row = {language: texts[min(index, len(texts) - 1)] for language, texts in variants.items()}
                yield unit.sourceline, {"translation": row}

    return read_records(str(path), records, options, whole_file(path, "tmx", options.encoding), "line")


def _variants(unit: Element, path: Path) -> dict[str, list[str]]:
    variants: dict[str, list[str]] = {}
    for variant in children(unit, "tuv"):
        spelling = variant.get(_LANGUAGE) or variant.get("lang") or ""
        if (language := language_code(spelling)) is None:
            raise UserError(f"{path}, line {variant.sourceline}: xml:lang='{spelling}' is not a language.")
        variants.setdefault(language, []).append(" ".join(text_of(part, path) for part in children(variant, "seg")))
    return variants
