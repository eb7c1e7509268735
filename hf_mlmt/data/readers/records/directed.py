"""Rows that name their own two languages, as those of `mlmt data --dump` and of many translation tools do."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.readers.records.fields import Record, Records, cell_text, no_record
from hf_mlmt.data.readers.table import Fingerprint, NotParallel, Rows, Table, Unread
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_code
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.versions import read_json, write_json


class DirectedFields(NamedTuple):
    """The names of the four fields of a row."""

    source_language: str
    target_language: str
    source: str
    target: str


DUMP_FIELDS = DirectedFields("src_lang", "tgt_lang", "src", "tgt")
_SOURCE = "(src|source)"
_TARGET = "(tgt|trg|target)"
_LANGUAGE = "(lang|language|locale)(code)?"
_TEXT = "(text|string|sentence|segment)?"
# The patterns are in the order of `DirectedFields`. The SMOL corpus has sl and tl, and lists in srcs and trgs.
_FIELD_PATTERNS = [
    re.compile(f"{_SOURCE}{_LANGUAGE}|sl"),
    re.compile(f"{_TARGET}{_LANGUAGE}|tl"),
    re.compile(f"{_SOURCE}{_TEXT}|srcs"),
    re.compile(f"{_TARGET}{_TEXT}|trgs"),
]
_INDEX = "index.json"
_BUFFERED_ROWS = 50_000


def directed_fields(names: Iterable[object]) -> DirectedFields | None:
    """Return the four fields, if the names have each of them exactly once."""
    by_bare_name = {re.sub(r"[\W_]", "", name).lower(): name for name in names if isinstance(name, str)}
    fields = []
    for pattern in _FIELD_PATTERNS:
        matches = [name for bare_name, name in by_bare_name.items() if pattern.fullmatch(bare_name)]
        if len(matches) != 1:
            return None
        fields.append(matches[0])
    return DirectedFields(*fields)


def read_directed(place: str, records: Records, fingerprint: Fingerprint, unit: str) -> list[Table]:
    """Return a table for each direction. The rows are sorted into a file for each, so that no table reads them all."""
    content = fingerprint(())
    folder = cache_path(f"{digest(content)}.directed")
    if not folder.exists():
        with atomic(folder) as partial_folder:
            _sort_into(partial_folder, place, records, unit)
    index = read_json(folder / _INDEX)
    pairs = [Pair(*pair) for pair in index["pairs"]]
    fields = DirectedFields(*index["fields"])
    unread = [Unread(f"{place}, column '{name}'", "holds neither side", is_routine=True) for name in index["others"]]

    tables = []
    for pair in pairs:
        # A dump of both directions has each sentence pair twice, so neither table may serve the other direction.
        has_reverse_copy = fields == DUMP_FIELDS and pair.reversed() in pairs
        table = Table(
            name=f"{place} ({pair})",
            origins={pair.src: f"column '{fields.source}'", pair.tgt: f"column '{fields.target}'"},
            rows=partial(_rows, _file_for(folder, pair), pair),
            fingerprint=partial(_fingerprint, content, pair),
            unit=unit,
            unread=tuple(unread) if pair == pairs[0] else (),
            direction=pair if has_reverse_copy else None,
            is_smol=fields.source_language.lower() == "sl",
        )
        tables.append(table)
    return tables


def _sort_into(folder: Path, place: str, records: Records, unit: str) -> None:
    """Write a file of rows for each direction, and an index of the directions and the fields."""
    folder.mkdir()
    buffers: dict[Pair, list[str]] = defaultdict(list)
    fields = None
    other_fields: list[str] = []
    for count, (number, record) in enumerate(records(), 1):
        row_place = f"{place}, {unit} {number}"
        if not isinstance(record, dict):
            raise no_record(row_place)
        if fields is None:
            fields = directed_fields(record) or DUMP_FIELDS
            other_fields = [name for name in record if name not in fields]
        pair = _pair_of(record, fields, row_place)
        for source, target in _sentence_pairs(record.get(fields.source), record.get(fields.target), row_place):
            row = [number, cell_text(source, fields.source, row_place), cell_text(target, fields.target, row_place)]
            buffers[pair].append(json.dumps(row) + "\n")
        if count % _BUFFERED_ROWS == 0:
            _flush(buffers, folder)
    if not buffers:
        raise NotParallel(place, "is empty")
    _flush(buffers, folder)
    write_json(folder / _INDEX, {"pairs": list(buffers), "fields": fields, "others": other_fields})


def _flush(buffers: dict[Pair, list[str]], folder: Path) -> None:
    for pair, lines in buffers.items():
        with _file_for(folder, pair).open("a", encoding="utf-8") as file:
            file.writelines(lines)
        lines.clear()


def _pair_of(record: Record, fields: DirectedFields, place: str) -> Pair:
    source_language = _language_in(record, fields.source_language, place)
    target_language = _language_in(record, fields.target_language, place)
    if source_language == target_language:
        raise UserError(f"{place} has the language '{source_language}' on both sides.")
    return Pair(source_language, target_language)


def _language_in(record: Record, field: str, place: str) -> str:
    spelling = str(record.get(field) or "")
    code = language_code(spelling)
    if code is None:
        raise UserError(f"{place}: '{field}' holds '{spelling}', which is not a language.")
    return code


def _sentence_pairs(source: object, target: object, place: str) -> list[tuple[object, object]]:
    """Return a row's pairs. A list of targets has the wordings of one source, or translates a list of sources."""
    if not isinstance(target, list):
        return [(source, target)]
    if not isinstance(source, list):
        return [(source, wording) for wording in target]
    if len(source) != len(target):
        raise UserError(f"{place} has {len(source)} source sentences, but {len(target)} translations.")
    return list(zip(source, target, strict=True))


def _file_for(folder: Path, pair: Pair) -> Path:
    return folder / f"{pair.src}_{pair.tgt}.jsonl"


def _rows(file: Path, pair: Pair, languages: Sequence[str]) -> Rows:
    sides = [pair.index(language) for language in languages]
    with file.open(encoding="utf-8") as lines:
        for line in lines:
            number, *texts = json.loads(line)
            yield number, [texts[side] for side in sides]


def _fingerprint(content: object, pair: Pair, languages: Sequence[str]) -> object:
    return [content, pair]
