"""XLIFF 1.2 and 2, the files that translation tools exchange."""

from collections.abc import Iterator
from pathlib import Path

from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table, whole_file
from hf_mlmt.data.readers.xml_formats.parsing import Element, children, elements, text_of

_LANGUAGES = {"source": ("source-language", "srcLang"), "target": ("target-language", "trgLang")}
_NOT_TRANSLATED = ("new", "needs-translation")  # such a target is only a placeholder


def read_xliff(path: Path, options: ReadOptions) -> list[Table]:
    """Read the units of an XLIFF file."""

    def records() -> Iterator[tuple[int, object]]:
        for unit in elements(path, ["trans-unit", "segment"], options.encoding):
            texts = {side: _text(unit, side, path) for side in _LANGUAGES}
            if options.named:
                yield unit.sourceline, texts
                continue
            languages = [_inherited(unit, *names) for names in _LANGUAGES.values()]
            if None in languages or len(set(languages)) < 2:
                raise NotParallel(str(path), "does not name a source and a target language", list(_LANGUAGES))
            yield unit.sourceline, {"translation": dict(zip(languages, texts.values(), strict=True))}

    return read_records(str(path), records, options, whole_file(path, "xliff", options.encoding), "line")


def _text(unit: Element, side: str, path: Path) -> str | None:
    found = children(unit, side)
    if not found or found[0].get("state") in _NOT_TRANSLATED or _inherited(unit, "translate") == "no":
        return None
    return text_of(found[0], path)


def _inherited(unit: Element, *names: str) -> str | None:
    """The nearest value of one of these attributes, on the unit or above it."""
    return next((one.get(name) for one in (unit, *unit.iterancestors()) for name in names if one.get(name)), None)
