"""From what the user typed after `--data` to tables."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from hf_mlmt.data.files import plain_name
from hf_mlmt.data.readers import archive
from hf_mlmt.data.readers.aligned import Sides, parse_name, read_aligned
from hf_mlmt.data.readers.delimited import read_csv, read_tsv
from hf_mlmt.data.readers.hub import HUB_ID, read_hub, read_ted
from hf_mlmt.data.readers.iwslt import TAGGED, read_segments, read_tagged
from hf_mlmt.data.readers.phrasebook import read_phrasebook
from hf_mlmt.data.readers.records import read_arrow, read_json_file, read_jsonl, read_parquet
from hf_mlmt.data.readers.table import ReadOptions, Table, split_of
from hf_mlmt.data.readers.tmx import read_tmx, read_xml_file
from hf_mlmt.data.readers.xlsx import read_xlsx
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import Pair

log = logging.getLogger(__name__)

BUILT_IN = {"phrasebook": read_phrasebook, "ted": read_ted}
READERS: dict[str, Callable[[Path, str, ReadOptions], list[Table]]] = {
    ".tsv": read_tsv,
    ".csv": read_csv,
    ".jsonl": read_jsonl,
    ".json": read_json_file,
    ".ndjson": read_jsonl,
    ".parquet": read_parquet,
    ".arrow": read_arrow,
    ".xlsx": read_xlsx,
    ".tmx": read_tmx,
    ".xml": read_xml_file,
}
_FORMATS = f"aligned text (train.en with train.de) and {', '.join(READERS)} files"
_ADVICE = {".xls": "Save it as .xlsx.", ".ods": "Save it as .xlsx.", ".json": "JSON needs one object a line."}
# Beside the data in a Datasets folder or a download, and not worth a notice.
_METADATA = re.compile(r"(?i)(readme|licen[cs]e|citation|dataset_info|dataset_dict|state\.json|cache-).*")


def open_source(source: str, pairs: Sequence[Pair], options: ReadOptions) -> list[Table]:
    return _with_regions_dropped(_open(source, pairs, options), pairs, source)


def _open(source: str, pairs: Sequence[Pair], options: ReadOptions) -> list[Table]:
    if source in BUILT_IN:
        if Path(source).exists():
            log.warning(f"'{source}' is the built-in corpus. For the one in this folder, write ./{source}")
        return BUILT_IN[source]()
    path = Path(source).expanduser()
    if not path.exists():
        if HUB_ID.fullmatch(source) and not Path(path.parts[0]).exists() and _format(path) not in READERS:
            return read_hub(source, pairs)
        raise UserError(
            f"No such file or folder: {source}. Data is a folder, a file, an archive, "
            f"a Hub dataset (owner/name), or one of: {', '.join(BUILT_IN)}."
        )
    if path.is_dir():
        tables = _read_files(path, _files_under(path), options)
    elif path.name.lower().endswith(archive.SUFFIXES):
        folder = archive.unpack(path)
        tables = _read_files(folder, _files_under(folder), options)
        tables = [replace(table, name=table.name.replace(str(folder), str(path))) for table in tables]
    else:
        tables = _read_files(path.parent, _with_other_sides(path), options)
    if not tables:
        advice = _ADVICE.get(_format(path), f"hf_mlmt reads {_FORMATS}.")
        raise UserError(f"Found no parallel text in {source}. {advice}")
    return tables


def _with_regions_dropped(tables: list[Table], pairs: Sequence[Pair], source: str) -> list[Table]:
    """A translation memory's `de-DE` serves for `de`, if the source has no other German."""
    asked = {language for pair in pairs for language in pair}
    present = {language for table in tables for language in table.languages}
    variants = {name: [code for code in present if re.fullmatch(rf"{name}(-(..|\d+))?", code)] for name in asked}
    bare = {found[0]: name for name, found in sorted(variants.items()) if len(found) == 1 and found[0] not in asked}
    if not bare:
        return tables
    log.info(f"In {source}, " + " and ".join(f"{code} is read as {name}" for code, name in bare.items()) + ".")
    return [table.renamed(bare) for table in tables]


def _format(path: Path) -> str:
    return Path(plain_name(path)).suffix.lower()


def _files_under(folder: Path) -> list[Path]:
    files, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))]
    return [file for file in files if not _METADATA.fullmatch(file.name)]


def _with_other_sides(path: Path) -> list[Path]:
    """One side of an aligned text stands for all its sides."""
    parsed = None if _format(path) in READERS.keys() - {".xml"} else parse_name(path)
    if parsed is None:
        return [path]
    return [file for file in sorted(path.parent.iterdir()) if (other := parse_name(file)) and other[0] == parsed[0]]


def _read_files(root: Path, files: list[Path], options: ReadOptions) -> list[Table]:
    tables, skipped = [], []
    aligned: dict[tuple[Path, str], Sides] = defaultdict(dict)
    for file in files:
        reader = READERS.get(_format(file))
        if reader and (found := reader(file, split_of(file.relative_to(root)), options)):
            tables += found
        elif parsed := parse_name(file):
            stem, language = parsed
            if (other := aligned[file.parent, stem].setdefault(language, file)) != file:
                raise UserError(f"{other} and {file} are both the '{language}' side of one text. Remove one.")
        else:
            skipped.append(str(file.relative_to(root)))
    for (folder, stem), sides in aligned.items():
        if len(sides) == 1 and stem == "train." and any(file.name.startswith(TAGGED) for file in files):
            skipped += [str(file.relative_to(root)) for file in sides.values()]  # IWSLT's monolingual text
            continue
        read = read_segments if stem.endswith(".xml") else read_tagged if stem.startswith(TAGGED) else read_aligned
        tables.append(read(sides, split_of(folder.relative_to(root) / f"{stem}_"), options))
    if skipped and tables:
        more = f" and {len(skipped) - 5} more" if len(skipped) > 5 else ""
        log.warning(f"Not read, as no parallel text in a known format: {', '.join(skipped[:5])}{more} in {root}")
    return tables
