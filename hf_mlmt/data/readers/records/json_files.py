"""JSON Lines, and JSON arrays of objects."""

import json
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import ijson

from hf_mlmt.data.files import file_lines, file_text
from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table, file_fingerprint, short_reason
from hf_mlmt.errors import UserError


def read_jsonl(path: Path, options: ReadOptions) -> list[Table]:
    """Read a JSON object from each line."""
    records = partial(jsonl_records, path, options.encoding)
    return read_records(str(path), records, options, file_fingerprint(path, "jsonl", options.encoding), "line")


def read_json(path: Path, options: ReadOptions) -> list[Table]:
    """Read an array of objects, or JSON Lines, which often have this suffix. Any other JSON is not a corpus."""
    beginning = _first_block(path, options.encoding)
    if beginning.startswith("[") and beginning[1:].lstrip().startswith("{"):
        records = partial(_array_records, path, options.encoding)
        return read_records(str(path), records, options, file_fingerprint(path, "array", options.encoding), "item")
    first_line = beginning.partition("\n")[0]
    try:
        json.loads(first_line, strict=False)
    except (ValueError, RecursionError):
        raise NotParallel(str(path), "is neither an array of objects nor one object on each line") from None
    return read_jsonl(path, options)


def jsonl_records(path: Path, encoding: str | None) -> Iterator[tuple[int, object]]:
    """Yield the object on each line, with the line's number. Numbers in it stay text, as they were written."""
    for number, line in enumerate(file_lines(path, encoding), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, strict=False, parse_int=str, parse_float=str)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "nested too deeply")
            raise UserError(f"{path}, line {number} is not valid JSON ({reason}). Put one object a line.") from None
        yield number, record


def _first_block(path: Path, encoding: str | None) -> str:
    """Return the first block of a file's text, without the white space that it begins with."""
    with closing(file_text(path, encoding)) as blocks:
        for block in blocks:
            if block.strip():
                return block.lstrip()
    return ""


def _array_records(path: Path, encoding: str | None) -> Iterator[tuple[int, object]]:
    """Yield each item of an array with its number, without holding the whole array in memory."""
    parsed = ijson.sendable_list()  # The parser appends each item to this list as soon as it is complete.
    parser = ijson.items_coro(parsed, "item")
    yielded = 0
    try:
        for block in file_text(path, encoding):
            parser.send(block.encode())
            yield from enumerate(parsed, yielded + 1)
            yielded += len(parsed)
            parsed.clear()
        parser.close()
        yield from enumerate(parsed, yielded + 1)
    except ijson.JSONError as error:
        number = yielded + len(parsed) + 1
        raise UserError(f"{path}, item {number} is not valid JSON ({short_reason(error)}).") from None
