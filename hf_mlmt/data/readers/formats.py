"""Which reader a file gets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from hf_mlmt.data.files import plain_name
from hf_mlmt.data.readers.grids.delimited import read_csv, read_tsv
from hf_mlmt.data.readers.grids.xlsx import read_xlsx
from hf_mlmt.data.readers.records.arrow_files import parquet_rows, read_arrow, read_parquet
from hf_mlmt.data.readers.records.by_id import has_id_and_text, rows_by_id
from hf_mlmt.data.readers.records.fields import Records
from hf_mlmt.data.readers.records.gettext_po import read_gettext
from hf_mlmt.data.readers.records.json_files import json_lines, read_json, read_jsonl
from hf_mlmt.data.readers.sides import segments
from hf_mlmt.data.readers.sides.aligned import Sides, read_aligned, sides_table
from hf_mlmt.data.readers.sides.iwslt import TAGGED, read_tagged
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table
from hf_mlmt.data.readers.xml_formats.parsing import root_name
from hf_mlmt.data.readers.xml_formats.tmx import read_tmx
from hf_mlmt.data.readers.xml_formats.wmt import read_wmt_xml
from hf_mlmt.data.readers.xml_formats.xliff import read_xliff
from hf_mlmt.errors import UserError

Reader = Callable[[Path, ReadOptions], list[Table]]
_BY_ROOT: dict[str, Reader] = {"tmx": read_tmx, "xliff": read_xliff, "dataset": read_wmt_xml}


def _read_xml(path: Path, options: ReadOptions) -> list[Table]:
    try:
        root = root_name(path, options.encoding)
    except UserError as error:
        raise NotParallel(str(path), f"cannot be read as XML ({str(error).rstrip('.')})") from None
    if root not in _BY_ROOT or (root != "tmx" and not options.rules.reads_xliff_and_wmt_xml):
        raise NotParallel(str(path), "is XML, but not TMX, XLIFF or a WMT test set")
    return _BY_ROOT[root](path, options)


READERS: dict[str, Reader] = {
    ".tsv": read_tsv,
    ".csv": read_csv,
    ".xlsx": read_xlsx,
    ".json": read_json,
    **dict.fromkeys([".jsonl", ".ndjson"], read_jsonl),
    ".parquet": read_parquet,
    ".arrow": read_arrow,
    ".tmx": read_tmx,
    **dict.fromkeys([".xlf", ".xliff", ".sdlxliff", ".mqxliff"], read_xliff),
    ".po": read_gettext,
    ".xml": _read_xml,
}


def format_of(path: Path) -> str:
    """Return the file's ending, under that of its compression."""
    return Path(plain_name(path)).suffix.lower()


def has_reader(path: Path) -> bool:
    """Return whether a file's ending is that of a format which holds all its languages."""
    return format_of(path) in READERS


def read_file(path: Path, options: ReadOptions) -> list[Table]:
    """Return the tables in a file that holds all its languages. With any other ending, it is read as TSV."""
    return READERS.get(format_of(path), read_tsv)(path, options)


def is_numbered_side(path: Path, options: ReadOptions) -> bool:
    """Return whether a file has sentences with an `id`, by which they are joined with those of other languages."""
    is_records = format_of(path) in (".jsonl", ".ndjson", ".parquet")
    return (
        is_records
        and options.rules.joins_records_by_id
        and not options.named
        and has_id_and_text(_records_in(path, options))
    )


def _records_in(path: Path, options: ReadOptions) -> Records:
    return partial(parquet_rows, path) if format_of(path) == ".parquet" else partial(json_lines, path, options.encoding)


def read_sides(files: Sides, options: ReadOptions) -> Table:
    """Return the table that a file for each language makes."""
    first = next(iter(files.values()))
    if format_of(first) in segments.SUFFIXES:
        return segments.read_segments(files, options)
    if is_numbered_side(first, options):
        sides = {language: (str(file), _records_in(file, options)) for language, file in files.items()}
        return replace(sides_table(files, rows_by_id(sides), "by id"), unit="sentence")
    return (read_tagged if first.name.startswith(TAGGED) else read_aligned)(files, options)
