"""Records as Datasets has them: a `translation` column, TED's parallel lists, or a column a language."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.files import Allowance, file_lines, plain
from hf_mlmt.data.readers.table import ReadOptions, Rows, Table, doubtful_columns, language_columns, whole_file
from hf_mlmt.errors import UserError
from hf_mlmt.storage import digest, read_json, write_json

Records = Callable[[], Iterable[tuple[int, Any]]]  # each record with its number


def read_jsonl(path: Path, split: str, options: ReadOptions) -> list[Table]:
    def records() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(file_lines(path, options.encoding), 1):
            try:
                if line.strip():
                    yield number, json.loads(line, strict=False, parse_int=str, parse_float=str)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "nested too deeply")
                raise UserError(f"{path}, line {number} is not valid JSON ({reason}). Put one object a line.") from None

    return [read_records(str(path), records, split, whole_file(path, "jsonl", options.encoding), "line")]


def read_json_file(path: Path, split: str, options: ReadOptions) -> list[Table]:
    """JSON Lines often go by this name. Any other JSON file is not a corpus."""
    try:
        first = next(line for line in file_lines(path, options.encoding) if line.strip())
        is_corpus = len(_cells(json.loads(first), str(path))) >= 2
    except (StopIteration, ValueError, RecursionError):
        return []
    return read_jsonl(path, split, options) if is_corpus else []


def read_parquet(path: Path, split: str, _: ReadOptions) -> list[Table]:
    def batches() -> Iterable[pa.RecordBatch]:
        file = pq.ParquetFile(plain(path))
        Allowance(path).spend(sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
        return file.iter_batches(500)

    return [_read_batches(path, split, batches)]


def read_arrow(path: Path, split: str, _: ReadOptions) -> list[Table]:
    """A file that `save_to_disk` wrote."""
    return [_read_batches(path, split, lambda: pa.ipc.open_stream(pa.memory_map(str(plain(path)))))]


def _read_batches(path: Path, split: str, batches: Callable[[], Iterable[pa.RecordBatch]]) -> Table:
    def records() -> Iterator[tuple[int, Any]]:
        try:
            yield from enumerate((record for batch in batches() for record in batch.to_pylist()), 1)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"Cannot read {path}: {error}") from None

    return read_records(str(path), records, split, whole_file(path), "row")


def read_records(
    place: str,
    records: Records,
    split: str,
    fingerprint: Callable[[Sequence[str]], object],
    unit: str,
    languages: Sequence[str] | None = None,
) -> Table:
    """Without `languages`, they are found by reading all records once, since any record may add one."""

    def rows(wanted: Sequence[str]) -> Rows:
        for number, record in records():
            cells = _cells(record, here := f"{place}, {unit} {number}")
            yield number, [_text(cells.get(language), language, here) for language in wanted]

    if languages is not None:
        return Table(place, split, tuple(languages), rows, fingerprint, unit=unit)
    memo = cache_path(f"{digest(fingerprint(()))}.json")
    if not memo.exists():
        write_json(memo, _survey(place, records, unit))
    found = read_json(memo)
    return Table(place, split, tuple(found["languages"]), rows, fingerprint, frozenset(found["doubtful"]), unit)


def _survey(place: str, records: Records, unit: str) -> dict[str, list[str]]:
    seen: dict[str, None] = {}
    number, nested = 0, False
    for number, record in records():
        seen |= dict.fromkeys(_cells(record, f"{place}, {unit} {number}"))
        nested = nested or _translations(record) is not record
    if number == 0:
        raise UserError(f"{place} is empty.")
    if len(seen) < 2 and nested:
        raise UserError(f"{place} has sentences in fewer than two languages.")
    if len(seen) < 2:
        raise UserError(f"{place} has neither a `translation` column nor a column for each language.")
    top = [_cells(record, place) for _, record in islice(records(), 200)]
    sample = [[str(cells.get(language) or "") for language in seen] for cells in top]
    return {"languages": list(seen), "doubtful": [] if nested else sorted(doubtful_columns(list(seen), sample))}


def _translations(record: dict[str, Any]) -> Any:
    nested = record.get("translation", record.get("translations"))
    return nested if isinstance(nested, dict | list) else record


def _cells(record: Any, place: str) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise UserError(f"{place} is not an object with named fields.")
    cells = _translations(record)
    if isinstance(cells, list):
        if not all(isinstance(entry, dict) for entry in cells):
            raise UserError(f"{place} holds a list of translations that does not name their languages.")
        names, texts = [entry.get("language") for entry in cells], [entry.get("translation") for entry in cells]
    elif isinstance(cells.get("language"), list):
        names, texts = cells["language"], cells.get("translation") or []
    else:
        names, texts = list(cells), list(cells.values())
    if len(names) != len(texts):
        raise UserError(f"{place} lists {len(names)} languages but {len(texts)} translations.")
    return {language: texts[position] for language, position in language_columns(names, place).items()}


def _text(cell: Any, language: str, place: str) -> str | None:
    if isinstance(cell, dict | list | bytes):
        raise UserError(f"{place}: '{language}' holds a {type(cell).__name__}, not a sentence.")
    if cell is None or cell != cell:  # NaN is how pandas writes a missing cell
        return None
    try:
        return str(cell).encode().decode()
    except UnicodeError:
        raise UserError(f"{place}: '{language}' holds half of a surrogate pair.") from None
