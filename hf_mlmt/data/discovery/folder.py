"""Going through a folder or an archive, so that every file becomes part of a table or is listed as unread."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.data.discovery.listing import files_under, holds_all_sides, with_other_sides
from hf_mlmt.data.discovery.proposals import unread_table
from hf_mlmt.data.discovery.side_names import parse_side, without_roles
from hf_mlmt.data.discovery.unidentified import explain_unidentified, is_tabbed_text
from hf_mlmt.data.files import file_lines, uncompressed_name
from hf_mlmt.data.readers.archive import ArchivePaths, is_archive, unpack
from hf_mlmt.data.readers.columns import SAMPLE_ROWS, holds_identifiers
from hf_mlmt.data.readers.formats import format_of, has_reader, is_numbered_side, read_file, read_sides
from hf_mlmt.data.readers.sides.aligned import Sides
from hf_mlmt.data.readers.sides.iwslt import TAGGED_PREFIX
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table, Unread
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import ALL
from hf_mlmt.settings.sources import Source


@dataclass
class Findings:
    """The tables in a source, and the parts of it that are left out."""

    tables: list[Table] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)

    def add(self, other: "Findings") -> None:
        """Add what was found in another part of the source."""
        self.tables += other.tables
        self.unread += other.unread


class _TextName(NamedTuple):
    """What the paths of all sides of one aligned text have in common."""

    folder: Path
    stem: str


def discover(path: Path, options: ReadOptions) -> Findings:
    """Return the tables in a folder, an archive or a file. One side of an aligned text stands for all its sides."""
    if is_archive(path):
        return _read_archive(path, options)
    if not path.is_dir():
        return _read_files(path.parent, with_other_sides(path, options), options)
    files, skipped = files_under(path)
    found = _read_files(path, files, options)
    found.unread += skipped
    return found


def _read_files(root: Path, files: Sequence[Path], options: ReadOptions) -> Findings:
    """Read the files that hold whole tables, then the aligned texts, then the archives. Labels begin below `root`."""
    found = Findings()
    texts: dict[_TextName, Sides] = defaultdict(dict)
    unidentified = []
    for file in files:
        side = parse_side(file, options)
        # A side that another entry claims is kept, since it may have other sides which that entry does not name.
        if _is_claimed(file, options) and (side is None or is_archive(file) or holds_all_sides(file, options)):
            continue
        if options.rules.skips_file and options.rules.skips_file(uncompressed_name(file)):
            found.unread.append(Unread(str(file), "was not read when this run began"))
            continue
        if is_archive(file):
            continue
        in_file = _read_tables(root, file, options, may_be_side=side is not None)
        if in_file is not None:
            found.add(in_file)
        elif side is None:
            unidentified.append(file)
        else:
            sides = texts[_TextName(file.parent, side.stem)]
            if side.language in sides:
                found.unread.append(_second_side(file, sides[side.language], side.language, options))
            else:
                sides[side.language] = file

    joined_texts, left_over = _join_lone_sides(texts)
    found.unread += left_over
    is_iwslt = any(file.name.startswith(TAGGED_PREFIX) for file in files)
    for name, sides in joined_texts.items():
        first_file, *other_files = sides.values()
        if not other_files and name.stem == "train." and is_iwslt:
            found.unread.append(Unread(str(first_file), "is IWSLT's text in one language"))
        elif all(_is_claimed(file, options) for file in sides.values()):
            continue
        elif not other_files and is_tabbed_text(first_file, options):
            unidentified.append(first_file)
        else:
            labels = (*name.folder.relative_to(root).parts, name.stem)
            found.tables.append(replace(_aligned_table(sides, options), labels=labels))
    found.unread += explain_unidentified(unidentified, options)

    if options.rules.reads_archives_in_folders:
        for file in files:
            if is_archive(file) and not _is_claimed(file, options):
                found.add(_read_archive_in_folder(root, file, found.tables, options))
    return found


def _is_claimed(file: Path, options: ReadOptions) -> bool:
    return bool(options.claimed_files) and file.resolve() in options.claimed_files


def _read_tables(root: Path, file: Path, options: ReadOptions, may_be_side: bool) -> Findings | None:
    """Read a file that holds all its languages. Return None if it is no such file, and so may be one side of a text."""
    is_table = (
        has_reader(file) or options.named_columns or (options.forces_column_languages and is_tabbed_text(file, options))
    )
    if not is_table or (may_be_side and is_numbered_side(file, options)):
        return None
    try:
        tables = read_file(file, options)
    except NotParallel as error:
        if may_be_side and format_of(file) == ".xml":
            return None
        return Findings(unread=[unread_table(file, error, options)])
    found = Findings()
    for table in tables:
        labels = file.relative_to(root).parts
        if table.sheet:
            labels += (table.sheet,)
        found.tables.append(replace(table, labels=labels, entry=Source(path=str(file), sheet=table.sheet)))
    return found


def _second_side(file: Path, first_file: Path, language: str, options: ReadOptions) -> Unread:
    """Leave out a second file for the same side of a text. If the language is wanted, the user has to choose."""
    if language in options.asked_languages or ALL in options.asked_languages:
        raise UserError(
            f"{first_file} and {file} are both the '{language}' side of one text. Name the one to read in "
            "the source's `files`."
        )
    return Unread(str(file), f"is in the same language as {first_file.name}")


def _join_lone_sides(texts: dict[_TextName, Sides]) -> tuple[dict[_TextName, Sides], list[Unread]]:
    """Join the texts that have one side each, if their paths differ only in words such as `src` and `ref`."""
    joined: dict[_TextName, Sides] = {}
    left_over = []
    first_names: dict[str, _TextName] = {}  # The keys are paths without their roles.
    for name, sides in texts.items():
        if len(sides) > 1:
            joined[name] = sides
            continue
        [(language, file)] = sides.items()
        path_without_roles = re.sub(r"[\W_]+", ".", without_roles(f"{name.folder}/{name.stem}"))
        first_name = first_names.setdefault(path_without_roles, name)
        joined_sides = joined.setdefault(first_name, {})
        if language in joined_sides:
            left_over.append(Unread(str(file), f"is a further text in {language} beside {joined_sides[language].name}"))
        else:
            joined_sides[language] = file
    return joined, left_over


def _aligned_table(sides: Sides, options: ReadOptions) -> Table:
    entry = Source.model_construct(files={language: str(file) for language, file in sides.items()})
    # A file such as train.id may hold Indonesian, or the identifiers of the lines.
    doubtful: frozenset[str] = frozenset()
    if "id" in sides and not has_reader(sides["id"]):
        sample = islice(file_lines(sides["id"], options.encoding), SAMPLE_ROWS)
        if holds_identifiers("id", sample) and len(sides) > 2:
            doubtful = frozenset(["id"])
    return replace(read_sides(sides, options), entry=entry, doubtful=doubtful)


def _read_archive(archive: Path, options: ReadOptions) -> Findings:
    folder = unpack(archive)
    paths = ArchivePaths(archive, folder)
    files, skipped = files_under(folder)
    inner_archives = [file for file in files if is_archive(file)]
    with paths.in_errors():
        found = _read_files(folder, [file for file in files if file not in inner_archives], options)
    found.unread += skipped
    found.unread += [Unread(str(file), "is an archive inside an archive") for file in inner_archives]
    tables = [replace(table, labels=(archive.name, *table.labels)) for table in found.tables]
    return Findings([paths.in_table(table) for table in tables], [paths.in_unread(part) for part in found.unread])


def _read_archive_in_folder(root: Path, archive: Path, known_tables: list[Table], options: ReadOptions) -> Findings:
    """Read an archive, apart from its copies of known tables. An archive often lies beside what it was unpacked to."""
    try:
        unpack(archive)
    except UserError as error:
        return Findings(unread=[Unread(str(archive), f"cannot be unpacked ({str(error).rstrip('.')})")])
    inside = _read_archive(archive, options)
    if not inside.tables:
        return inside
    known_names = {_content_key(table): table.name for table in known_tables}
    found = Findings()
    for table in inside.tables:
        original_name = known_names.get(_content_key(table))
        if original_name:
            found.unread.append(Unread(table.name, f"is a copy of {original_name}", is_routine=True))
        else:
            labels = (*archive.parent.relative_to(root).parts, *table.labels)
            found.tables.append(replace(table, labels=labels))
    found.unread += inside.unread
    return found


def _content_key(table: Table) -> str:
    return repr(table.fingerprint(table.languages))
