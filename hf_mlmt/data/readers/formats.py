"""Choosing the reader for a file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from hf_mlmt.data.files import uncompressed_name
from hf_mlmt.data.readers.grids.delimited import read_csv, read_tsv
from hf_mlmt.data.readers.grids.xlsx import read_xlsx
from hf_mlmt.data.readers.records.arrow_files import parquet_records, read_arrow, read_parquet
from hf_mlmt.data.readers.records.by_id import has_id_and_text, rows_by_id
from hf_mlmt.data.readers.records.fields import Records
from hf_mlmt.data.readers.records.gettext_po import read_gettext
from hf_mlmt.data.readers.records.json_files import jsonl_records, read_json, read_jsonl
from hf_mlmt.data.readers.sides.aligned import Sides, read_aligned, sides_table
from hf_mlmt.data.readers.sides.iwslt import TAGGED_PREFIX, read_tagged
from hf_mlmt.data.readers.sides.segments import SEGMENT_SUFFIXES, read_segments
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table
from hf_mlmt.data.readers.xml_formats.parsing import root_name
from hf_mlmt.data.readers.xml_formats.tmx import read_tmx
from hf_mlmt.data.readers.xml_formats.wmt import read_wmt_xml
from hf_mlmt.data.readers.xml_formats.xliff import read_xliff
from hf_mlmt.errors import UserError

Reader = Callable[[Path, ReadOptions], list[Table]]


def _read_xml(path: Path, options: ReadOptions) -> list[Table]:
    """Read a file that ends in .xml, whose outermost element says which format it has."""
    try:
        root = root_name(path, options.encoding)
    except UserError as error:
        raise NotParallel(str(path), f"cannot be read as XML ({str(error).rstrip('.')})") from None
    readers: dict[str, Reader] = {"tmx": read_tmx}
    if options.rules.reads_xliff_and_wmt_xml:
        readers |= {"xliff": read_xliff, "dataset": read_wmt_xml}
    if root not in readers:
        raise NotParallel(str(path), "is XML, but not TMX, XLIFF or a WMT test set")
    return readers[root](path, options)


READERS: dict[str, Reader] = {
    ".tsv": read_tsv,
    ".csv": read_csv,
    ".xlsx": read_xlsx,
    ".json": read_json,
    ".jsonl": read_jsonl,
    ".ndjson": read_jsonl,
    ".parquet": read_parquet,
    ".arrow": read_arrow,
    ".tmx": read_tmx,
    ".xlf": read_xliff,
    ".xliff": read_xliff,
    ".sdlxliff": read_xliff,
    ".mqxliff": read_xliff,
    ".po": read_gettext,
    ".xml": _read_xml,
}


def format_of(path: Path) -> str:
    """Return a file's suffix in lower case, or the suffix before it if the file is compressed."""
    return Path(uncompressed_name(path)).suffix.lower()


def has_reader(path: Path) -> bool:
    """Return whether a file's suffix is that of a format which holds all its languages."""
    return format_of(path) in READERS


def read_file(path: Path, options: ReadOptions) -> list[Table]:
    """Return the tables in a file that holds all its languages. A file with an unknown suffix is read as TSV."""
    reader = READERS.get(format_of(path), read_tsv)
    return reader(path, options)


def is_numbered_side(path: Path, options: ReadOptions) -> bool:
    """Return whether a file has sentences with an `id`, by which they are joined with those of other languages."""
    if format_of(path) not in (".jsonl", ".ndjson", ".parquet"):
        return False
    if options.named_columns or not options.rules.joins_records_by_id:
        return False
    return has_id_and_text(_records_in(path, options))


def read_sides(files: Sides, options: ReadOptions) -> Table:
    """Return the table that a file for each language makes. The first file decides the format."""
    first_file = next(iter(files.values()))
    if format_of(first_file) in SEGMENT_SUFFIXES:
        return read_segments(files, options)
    if is_numbered_side(first_file, options):
        sides = {language: (str(file), _records_in(file, options)) for language, file in files.items()}
        return replace(sides_table(files, rows_by_id(sides), "by id"), unit="sentence")
    if first_file.name.startswith(TAGGED_PREFIX):
        return read_tagged(files, options)
    return read_aligned(files, options)


def _records_in(path: Path, options: ReadOptions) -> Records:
    if format_of(path) == ".parquet":
        return partial(parquet_records, path)
    return partial(jsonl_records, path, options.encoding)
