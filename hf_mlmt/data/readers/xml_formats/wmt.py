"""WMT's test sets since 2021: one XML file, with a source and references for each document."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import ReadOptions, Table, Unread, file_fingerprint
from hf_mlmt.data.readers.xml_formats.parsing import Element, children, elements, text_of


def read_wmt_xml(path: Path, options: ReadOptions) -> list[Table]:
    """Read a WMT test set. Of several references in one language, the first is taken."""

    def records() -> Iterator[tuple[int, object]]:
        for document in elements(path, ["doc"], options.encoding):
            yield from _records_of(document, path)

    (table,) = read_records(str(path), records, options, file_fingerprint(path, "wmt", options.encoding), "line")
    further_references = []
    for document in elements(path, ["doc"], options.encoding):
        _, names = _sides(document)
        further_references += names
    reason = "is a further reference, and only the first is read"
    unread = [Unread(f"{path}, {name}", reason) for name in dict.fromkeys(further_references)]
    return [replace(table, unread=(*table.unread, *unread))]


def _records_of(document: Element, path: Path) -> Iterator[tuple[int, object]]:
    """Yield each segment of a document's first side, with the segments of the same id on its other sides."""
    sides, _ = _sides(document)
    segments = {}
    for language, side in sides.items():
        segments[language] = {segment.get("id"): segment for segment in side.iter("seg")}
    first_side = next(iter(segments.values()), {})
    for segment_id, first_segment in first_side.items():
        texts = {}
        for language, by_id in segments.items():
            if segment_id in by_id:
                texts[language] = text_of(by_id[segment_id], path)
        yield first_segment.sourceline, {"translation": texts}


def _sides(document: Element) -> tuple[dict[str, Element], list[str]]:
    """Return a document's first text in each language, and the names of the further ones."""
    sides: dict[str, Element] = {}
    further_names = []
    for side in [*children(document, "src"), *children(document, "ref")]:
        language = side.get("lang")
        if language in sides:
            further_names.append(f"{language} by translator {side.get('translator')}")
        else:
            sides[language] = side
    return sides, further_names
