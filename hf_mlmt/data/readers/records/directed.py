"""Rows that name their own two languages, as those of `mlmt data --dump` and of many translation tools do."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.readers.records.fields import Records, cell_text
from hf_mlmt.data.readers.table import NotParallel, Rows, Table, Unread
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_code
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.versions import read_json, write_json

DUMP_FIELDS = ["src_lang", "tgt_lang", "src", "tgt"]
_LANGUAGE, _TEXT = "(lang|language|locale)(code)?", "(text|string|sentence|segment)?"
_SOURCE, _TARGET = "(src|source)", "(tgt|trg|target)"
# SMOL calls its languages sl and tl, and has lists of sentences in srcs and trgs.
_FIELDS = [
    re.compile(pattern)
    for pattern in (
        f"{_SOURCE}{_LANGUAGE}|sl",
        f"{_TARGET}{_LANGUAGE}|tl",
        f"{_SOURCE}{_TEXT}|srcs",
        f"{_TARGET}{_TEXT}|trgs",
    )
]
_INDEX, _BUFFERED_ROWS = "index.json", 50_000


def directed_fields(names: Iterable[object]) -> list[str] | None:
    """Return the names of the source language, the target language, the source and the target, if all four are
    there.
    """
    bare = {re.sub(r"[\W_]", "", name).lower(): name for name in names if isinstance(name, str)}
    found = [[name for key, name in bare.items() if pattern.fullmatch(key)] for pattern in _FIELDS]
    return [names[0] for names in found] if all(len(names) == 1 for names in found) else None


def read_directed(
    place: str, records: Records, fingerprint: Callable[[Sequence[str]], object], unit: str
) -> list[Table]:
    """Return a table for each direction. The rows are sorted into a file for each, so that none reads them all."""
    content = fingerprint(())
    if not (folder := cache_path(f"{digest(content)}.directed")).exists():
        with atomic(folder) as partial_folder:
            _sort_into(partial_folder, place, records, unit)
    index = read_json(folder / _INDEX)
    pairs, fields = [Pair(*pair) for pair in index["pairs"]], index["fields"]
    unread = tuple(Unread(f"{place}, column '{name}'", "holds neither side", True) for name in index["others"])
    return [
        Table(
            name=f"{place} ({pair})",
            origins={language: f"column '{name}'" for language, name in zip(pair, fields[2:], strict=True)},
            rows=partial(_rows, _file(folder, pair), pair),
            fingerprint=partial(_fingerprint, content, pair),
            unit=unit,
            unread=unread if pair == pairs[0] else (),
            # A dump of both directions has each sentence pair twice.
            direction=pair if fields == DUMP_FIELDS and pair[::-1] in pairs else None,
            is_smol=fields[0].lower() == "sl",
        )
        for pair in pairs
    ]


def _sort_into(folder: Path, place: str, records: Records, unit: str) -> None:
    folder.mkdir()
    waiting: dict[Pair, list[str]] = defaultdict(list)
    fields: list[str] = []
    others: list[str] = []

    def flush() -> None:
        for pair, lines in waiting.items():
            with _file(folder, pair).open("a", encoding="utf-8") as file:
                file.writelines(lines)
            lines.clear()

    for count, (number, record) in enumerate(records(), 1):
        here = f"{place}, {unit} {number}"
        if not isinstance(record, dict):
            raise UserError(f"{here} is not an object with named fields.")
        if not fields:
            fields = directed_fields(record) or DUMP_FIELDS
            others = [name for name in record if name not in fields]
        pair = Pair(*(_language(record, name, here) for name in fields[:2]))
        if pair.src == pair.tgt:
            raise UserError(f"{here} has the language '{pair.src}' on both sides.")
        for cells in _paired(record.get(fields[2]), record.get(fields[3]), here):
            texts = [cell_text(cell, name, here) for cell, name in zip(cells, fields[2:], strict=True)]
            waiting[pair].append(json.dumps([number, *texts]) + "\n")
        if count % _BUFFERED_ROWS == 0:
            flush()
    if not waiting:
        raise NotParallel(place, "is empty")
    flush()
    write_json(folder / _INDEX, {"pairs": list(waiting), "fields": fields, "others": others})


def _paired(source: object, target: object, place: str) -> list[tuple[object, object]]:
    """A list of targets holds the wordings of one source, or else the sentences of a document that is a list too."""
    if not isinstance(target, list):
        return [(source, target)]
    sources = source if isinstance(source, list) else [source] * len(target)
    if len(sources) != len(target):
        raise UserError(f"{place} has {len(sources)} source sentences, but {len(target)} translations.")
    return list(zip(sources, target, strict=True))


def _language(record: dict[str, Any], field: str, place: str) -> str:
    if (code := language_code(str(record.get(field) or ""))) is None:
        raise UserError(f"{place}: '{field}' holds '{record.get(field) or ''}', which is not a language.")
    return code


def _file(folder: Path, pair: Pair) -> Path:
    return folder / f"{pair.src}_{pair.tgt}.jsonl"


def _rows(file: Path, pair: Pair, languages: Sequence[str]) -> Rows:
    with file.open(encoding="utf-8") as lines:
        stored: Iterator[list[Any]] = map(json.loads, lines)
        for number, *texts in stored:
            yield number, [texts[pair.index(language)] for language in languages]


def _fingerprint(content: object, pair: Pair, _: Sequence[str]) -> object:
    return [content, pair]
