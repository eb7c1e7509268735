"""XLIFF 1.2 and 2, the files that translation tools exchange."""

from collections.abc import Iterator
from pathlib import Path

from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table, file_fingerprint
from hf_mlmt.data.readers.xml_formats.parsing import Element, children, elements, text_of

_PLACEHOLDER_STATES = ("new", "needs-translation")  # A target in such a state is no translation yet.


def read_xliff(path: Path, options: ReadOptions) -> list[Table]:
    """Read the units of an XLIFF file."""

    def records() -> Iterator[tuple[int, object]]:
        for unit in elements(path, ["trans-unit", "segment"], options.encoding):
            source = _side_text(unit, "source", path)
            target = _side_text(unit, "target", path)
            if options.named_columns:
                yield unit.sourceline, {"source": source, "target": target}
            else:
                source_language, target_language = _languages(unit, path)
                yield unit.sourceline, {"translation": {source_language: source, target_language: target}}

    return read_records(str(path), records, options, file_fingerprint(path, "xliff", options.encoding), "line")


def _languages(unit: Element, path: Path) -> tuple[str, str]:
    source_language = _inherited(unit, "source-language", "srcLang")
    target_language = _inherited(unit, "target-language", "trgLang")
    if source_language is None or target_language is None or source_language == target_language:
        raise NotParallel(str(path), "does not name a source and a target language", ["source", "target"])
    return source_language, target_language


def _side_text(unit: Element, side_name: str, path: Path) -> str | None:
    sides = children(unit, side_name)
    if not sides or sides[0].get("state") in _PLACEHOLDER_STATES or _inherited(unit, "translate") == "no":
        return None
    return text_of(sides[0], path)


def _inherited(unit: Element, *attributes: str) -> str | None:
    """Return the nearest value of one of these attributes, on the unit or above it."""
    for element in (unit, *unit.iterancestors()):
        for attribute in attributes:
            if value := element.get(attribute):
                return value
    return None
