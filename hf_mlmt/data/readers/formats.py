"""Which reader a file gets."""

from collections.abc import Callable
from pathlib import Path

from hf_mlmt.data.files import plain_name
from hf_mlmt.data.readers import segments
from hf_mlmt.data.readers.aligned import Sides, read_aligned
from hf_mlmt.data.readers.arrow_files import read_arrow, read_parquet
from hf_mlmt.data.readers.delimited import read_csv, read_tsv
from hf_mlmt.data.readers.gettext_po import read_gettext
from hf_mlmt.data.readers.iwslt import TAGGED, read_tagged
from hf_mlmt.data.readers.json_files import read_json, read_jsonl
from hf_mlmt.data.readers.markup import root_name
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table
from hf_mlmt.data.readers.tmx import read_tmx
from hf_mlmt.data.readers.wmt_xml import read_wmt_xml
from hf_mlmt.data.readers.xliff import read_xliff
from hf_mlmt.data.readers.xlsx import read_xlsx
from hf_mlmt.errors import UserError

Reader = Callable[[Path, ReadOptions], list[Table]]
_BY_ROOT: dict[str, Reader] = {"tmx": read_tmx, "xliff": read_xliff, "dataset": read_wmt_xml}


def _read_xml(path: Path, options: ReadOptions) -> list[Table]:
    try:
        root = root_name(path, options.encoding)
    except UserError as error:
        raise NotParallel(str(path), f"cannot be read as XML ({str(error).rstrip('.')})") from None
    if root not in _BY_ROOT or (options.is_version_1 and root != "tmx"):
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


def read_sides(files: Sides, options: ReadOptions) -> Table:
    """Return the table that a file for each language makes."""
    first = next(iter(files.values()))
    if format_of(first) in segments.SUFFIXES:
        return segments.read_segments(files, options)
    return (read_tagged if first.name.startswith(TAGGED) else read_aligned)(files, options)
