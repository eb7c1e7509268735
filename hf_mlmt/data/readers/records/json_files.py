"""JSON Lines, and JSON arrays of objects."""

import json
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path

import ijson

from hf_mlmt.data.files import file_lines, file_text
from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table, whole_file
from hf_mlmt.errors import UserError


def read_jsonl(path: Path, options: ReadOptions) -> list[Table]:
    """Read a JSON object from each line."""
    records = partial(json_lines, path, options.encoding)
    return read_records(str(path), records, options, whole_file(path, "jsonl", options.encoding), "line")


def read_json(path: Path, options: ReadOptions) -> list[Table]:
    """Read an array of objects, or JSON Lines, which often go by this name. Any other JSON is not a corpus."""
    with closing(file_text(path, options.encoding)) as blocks:
        start = next(filter(None, map(str.lstrip, blocks)), "")
    if start.startswith("[") and start[1:].lstrip().startswith("{"):
        records = partial(_items, path, options.encoding)
        return read_records(str(path), records, options, whole_file(path, "array", options.encoding), "item")
    try:
        json.loads(start.partition("\n")[0], strict=False)
    except (ValueError, RecursionError):
        raise NotParallel(str(path), "is neither an array of objects nor one object on each line") from None
    return read_jsonl(path, options)


def json_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, object]]:
    """Yield the object on each line, with the line's number."""
    for number, line in enumerate(file_lines(path, encoding), 1):
        try:
            if line.strip():
                yield number, json.loads(line, strict=False, parse_int=str, parse_float=str)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "nested too deeply")
            raise UserError(f"{path}, line {number} is not valid JSON ({reason}). Put one object a line.") from None


def _items(path: Path, encoding: str | None) -> Iterator[tuple[int, object]]:
    found, count = ijson.sendable_list(), 0
    parser = ijson.items_coro(found, "item")
    try:
        for block in chain(file_text(path, encoding), [None]):
            parser.close() if block is None else parser.send(block.encode())
            yield from enumerate(found, count + 1)
            count += len(found)
            found.clear()
    except ijson.JSONError as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"{path}, item {count + len(found) + 1} is not valid JSON ({reason}).") from None
