"""Listing the files that may hold the text of a source."""

import os
import re
from pathlib import Path

from hf_mlmt.data.discovery.side_names import parse_side, role_of, without_roles
from hf_mlmt.data.readers.formats import format_of, has_reader, is_numbered_side
from hf_mlmt.data.readers.table import ReadOptions, Unread
from hf_mlmt.storage.versions import is_ours

# A folder in which one of these files is ours was written by one of our commands.
_OUTPUT_FILES = (
    "request.json",
    "trainer.json",
    "origin.json",
    "config.json",
    "analysis.json",
    "scores.json",
    "study.json",
    "export.json",
)
_DESCRIPTION_FILE = re.compile(
    r"(?i)(readme|licen[cs]e|citation|changelog)(?!.*\.(tsv|csv|jsonl|tmx|xlsx|parquet))(\..*)?"
    r"|(dataset_infos?|dataset_dict|state)\.json|cache-\w+\.arrow|vref\.txt"
)
_HIDDEN_FOLDER_PREFIXES = (".", "__MACOSX", "__pycache__")
_HIDDEN_FILE_PREFIXES = (".", "~$")  # Excel keeps a file with the second beside a workbook that is open.


def files_under(folder: Path) -> tuple[list[Path], list[Unread]]:
    """Return the files in a folder and below it, and what is skipped because it cannot be a corpus."""
    files = []
    outputs = []
    descriptions = []
    visited = set()  # A link may lead to a folder a second time, or in a circle.
    for parent, folder_names, file_names in os.walk(folder, followlinks=True):
        real_path = os.path.realpath(parent)
        is_output = any(is_ours(Path(parent, name)) for name in _OUTPUT_FILES if name in file_names)
        if is_output:
            outputs.append(Unread(parent, "was written by hf_mlmt, and is no corpus", is_routine=True))
        # The walk goes on into the folders that are left in the list, in their order.
        if is_output or real_path in visited:
            folder_names.clear()
            continue
        visited.add(real_path)
        folder_names[:] = sorted(name for name in folder_names if not name.startswith(_HIDDEN_FOLDER_PREFIXES))
        for name in sorted(file_names):
            if _DESCRIPTION_FILE.fullmatch(name):
                descriptions.append(Unread(str(Path(parent, name)), "describes the data", is_routine=True))
            elif not name.startswith(_HIDDEN_FILE_PREFIXES):
                files.append(Path(parent, name))
    return files, outputs + descriptions


def with_other_sides(file: Path, options: ReadOptions) -> list[Path]:
    """Return a file, and if it is one side of an aligned text, the other sides in its folder."""
    if options.named_columns or holds_all_sides(file, options):
        return [file]
    stem = _common_stem(file, options)
    if stem is None:
        return [file]
    return [
        other for other in sorted(file.parent.iterdir()) if other.is_file() and _common_stem(other, options) == stem
    ]


def holds_all_sides(file: Path, options: ReadOptions) -> bool:
    """Return whether a file surely has all its languages in itself. An XML file may be one side, as IWSLT's are."""
    return has_reader(file) and format_of(file) != ".xml" and not is_numbered_side(file, options)


def _common_stem(file: Path, options: ReadOptions) -> str | None:
    """Return what a file's name has in common with those of its other sides, or None if it names no side."""
    side = parse_side(file, options)
    if side is not None:
        return without_roles(side.stem)
    return without_roles(file.name) if role_of(file) else None
