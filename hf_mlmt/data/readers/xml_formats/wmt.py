"""WMT's test sets since 2021: one XML file, with a source and references for each document."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import ReadOptions, Table, Unread, whole_file
from hf_mlmt.data.readers.xml_formats.parsing import children, elements, text_of


def read_wmt_xml(path: Path, options: ReadOptions) -> list[Table]:
    """Read a WMT test set. Of several references in one language, the first is taken."""

    def records() -> Iterator[tuple[int, object]]:
        for document in elements(path, ["doc"], options.encoding):
            sides = _sides(document)[0]
            segments = {language: {one.get("id"): one for one in side.iter("seg")} for language, side in sides.items()}
            for key, first in next(iter(segments.values()), {}).items():
                texts = {name: text_of(side[key], path) for name, side in segments.items() if key in side}
                yield first.sourceline, {"translation": texts}

    (table,) = read_records(str(path), records, options, whole_file(path, "wmt", options.encoding), "line")
    further = {name: None for document in elements(path, ["doc"], options.encoding) for name in _sides(document)[1]}
    unread = (Unread(f"{path}, {name}", "is a further reference, and only the first is read") for name in further)
    return [replace(table, unread=(*table.unread, *unread))]


def _sides(document: Any) -> tuple[dict[str, Any], list[str]]:
    """The first text in each language, and the names of the others."""
    sides: dict[str, Any] = {}
    further = []
    for side in [*children(document, "src"), *children(document, "ref")]:
        if sides.setdefault(side.get("lang"), side) is not side:
            further.append(f"{side.get('lang')} by translator {side.get('translator')}")
    return sides, further
