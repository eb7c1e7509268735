"""Going through a folder or an archive: every file becomes part of a table, or is listed as unread."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from hf_mlmt.data.discovery.proposals import ROLES, unread_table
from hf_mlmt.data.discovery.side_names import parse_side, role_of, without_roles
from hf_mlmt.data.files import file_lines, plain_name
from hf_mlmt.data.readers import archive
from hf_mlmt.data.readers.columns import holds_keys
from hf_mlmt.data.readers.formats import format_of, has_reader, is_numbered_side, read_file, read_sides
from hf_mlmt.data.readers.sides.aligned import Sides
from hf_mlmt.data.readers.sides.iwslt import TAGGED
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table, Unread
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import ALL
from hf_mlmt.settings.sources import Source
from hf_mlmt.storage.versions import is_ours

# A folder with one of these was written by one of our commands.
_MARKERS = [
    f"{name}.json" for name in ("request", "trainer", "origin", "config", "analysis", "scores", "study", "export")
]
_NOTES = re.compile(
    r"(?i)(readme|licen[cs]e|citation|changelog)(?!.*\.(tsv|csv|jsonl|tmx|xlsx|parquet))(\..*)?"
    r"|(dataset_infos?|dataset_dict|state)\.json|cache-\w+\.arrow|vref\.txt"
)
_ADVICE = {".xls": "Save it as .xlsx", ".ods": "Save it as .xlsx", ".mo": "Give its .po file"}
_ADVICE |= dict.fromkeys(
    [".sfm", ".usfm"], "It is USFM: export it with a verse on each line, as the eBible corpus has it"
)


@dataclass
class Findings:
    tables: list[Table] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)


def discover(path: Path, options: ReadOptions) -> Findings:
    """Return the tables in a folder, an archive or a file. One side of an aligned text stands for all its sides."""
    if archive.is_archive(path):
        return _in_archive(path, options)
    if not path.is_dir():
        return _read(path.parent, _with_other_sides(path, options), options)
    files, skipped = _files_under(path)
    found = _read(path, files, options)
    return Findings(found.tables, found.unread + skipped)


def _files_under(folder: Path) -> tuple[list[Path], list[Unread]]:
    files, skipped, visited = [], [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_output = any(is_ours(Path(parent, marker)) for marker in _MARKERS if marker in names)
        if is_output:
            skipped.append(Unread(parent, "was written by hf_mlmt, and is no corpus", is_routine=True))
        if is_output or (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX", "__pycache__")))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))]
    skipped += [Unread(str(file), "describes the data", True) for file in files if _NOTES.fullmatch(file.name)]
    return [file for file in files if not _NOTES.fullmatch(file.name)], skipped


def _with_other_sides(path: Path, options: ReadOptions) -> list[Path]:
    def stem(file: Path) -> str | None:
        if side := parse_side(file, options):
            return without_roles(side.stem)
        return without_roles(file.name) if role_of(file) else None

    if options.named or _holds_all_sides(path, options) or (own := stem(path)) is None:
        return [path]
    return [file for file in sorted(path.parent.iterdir()) if file.is_file() and stem(file) == own]


def _holds_all_sides(file: Path, options: ReadOptions) -> bool:
    return has_reader(file) and format_of(file) != ".xml" and not is_numbered_side(file, options)


def _read(root: Path, files: Sequence[Path], options: ReadOptions) -> Findings:
    found, nameless = Findings(), []
    sides: dict[tuple[Path, str], Sides] = defaultdict(dict)
    taken = {file for file in files if file.resolve() in options.spelled_out}
    for file in files:
        side = parse_side(file, options)
        if file in taken and (side is None or archive.is_archive(file) or _holds_all_sides(file, options)):
            continue
        if options.rules.skips_file and options.rules.skips_file(plain_name(file)):
            found.unread.append(Unread(str(file), "was not read when this run began"))
        elif archive.is_archive(file) or _add_tables(found, root, file, side is not None, options):
            continue
        elif side is None:
            nameless.append(file)
        elif (other := sides[file.parent, side.stem].setdefault(side.language, file)) != file:
            if any(side.language in pair or ALL in pair for pair in options.pairs):
                raise UserError(
                    f"{other} and {file} are both the '{side.language}' side of one text. Name the one to read in "
                    "the source's `files`."
                )
            found.unread.append(Unread(str(file), f"is in the same language as {other.name}"))
    for (folder, stem), group in _joined(sides, found.unread).items():
        if len(group) == 1 and stem == "train." and any(file.name.startswith(TAGGED) for file in files):
            found.unread += [Unread(str(file), "is IWSLT's text in one language") for file in group.values()]
        elif taken.issuperset(group.values()):
            continue
        elif len(group) == 1 and _is_tabbed(file := next(iter(group.values())), options):
            nameless.append(file)
        else:
            labels = (*folder.relative_to(root).parts, stem)
            found.tables.append(replace(_aligned(group, options), labels=labels))
    found.unread += _nameless(nameless, options)
    for file in files:
        if archive.is_archive(file) and file not in taken and options.rules.reads_archives_in_folders:
            _add_archive(found, root, file, options)
    return found


def _add_tables(found: Findings, root: Path, file: Path, may_be_side: bool, options: ReadOptions) -> bool:
    """Returns whether the file is dealt with, and not to be tried as one side of an aligned text."""
    if not has_reader(file) and not (options.named or (options.forces_columns and _is_tabbed(file, options))):
        return False
    if may_be_side and is_numbered_side(file, options):
        return False
    try:
        tables = read_file(file, options)
    except NotParallel as error:
        if may_be_side and format_of(file) == ".xml":
            return False
        found.unread.append(unread_table(file, error, options))
        return True
    for table in tables:
        labels = (*file.relative_to(root).parts, *filter(None, [table.sheet]))
        found.tables.append(replace(table, labels=labels, entry=Source(path=str(file), sheet=table.sheet)))
    return True


def _joined(sides: dict[tuple[Path, str], Sides], unread: list[Unread]) -> dict[tuple[Path, str], Sides]:
    """Lone sides join if their paths differ only in words such as `src` and `ref`."""
    joined: dict[tuple[Path, str], Sides] = {}
    first_with: dict[str, tuple[Path, str]] = {}
    for key, group in sides.items():
        if len(group) > 1:
            joined[key] = group
            continue
        ((language, file),) = group.items()
        bare = re.sub(r"[\W_]+", ".", without_roles(f"{key[0]}/{key[1]}"))
        if (other := joined.setdefault(first_with.setdefault(bare, key), {}).setdefault(language, file)) != file:
            unread.append(Unread(str(file), f"is a further text in {language} beside {other.name}"))
    return joined


def _aligned(group: Sides, options: ReadOptions) -> Table:
    entry = Source.model_construct(files={language: str(file) for language, file in group.items()})
    has_keys = (
        "id" in group
        and not has_reader(group["id"])
        and holds_keys("id", islice(file_lines(group["id"], options.encoding), 200))
    )
    return replace(read_sides(group, options), entry=entry, doubtful=frozenset(["id"] * (has_keys and len(group) > 2)))


def _is_tabbed(file: Path, options: ReadOptions) -> bool:
    """Whether a text file begins as a table does, as Anki's `deu.txt` does."""
    try:
        top = list(islice(filter(None, file_lines(file, options.encoding)), 5)) if format_of(file) == ".txt" else []
    except UserError:
        return False
    return bool(top) and all("\t" in line for line in top)


def _nameless(files: Sequence[Path], options: ReadOptions) -> list[Unread]:
    roles: dict[str, dict[str | None, str]] = defaultdict(dict)
    for file in files:
        roles[without_roles(str(file))][role_of(file)] = str(file)
    unread = []
    for file in files:
        group, proposal = roles[without_roles(str(file))], None
        reason = "is in no known format, and has no language in its name"
        if role_of(file) and group.keys() >= set(ROLES):
            reason = f"is the {role_of(file)} of an aligned text, but its name does not say in which language"
            proposal = Source.model_construct(files={role: group[role] for role in ROLES})
        elif format_of(file) in _ADVICE:
            reason = f"is in a format that is not read. {_ADVICE[format_of(file)]}"
        elif _is_tabbed(file, options):
            unread.append(_tabbed_text(file, options))
            continue
        unread.append(Unread(str(file), reason, proposal=proposal))
    return unread


def _tabbed_text(file: Path, options: ReadOptions) -> Unread:
    try:
        [table, *_] = read_file(file, replace(options, columns=None))
    except NotParallel as error:
        error.reason = "looks like a table, but has no header that names two languages"
        return unread_table(file, error, options)
    except UserError as error:
        return Unread(str(file), f"looks like a table, but cannot be read as one ({str(error).rstrip('.')})")
    return Unread(str(file), f"looks like a table of {' and '.join(table.languages)}. Give it the suffix .tsv")


def _in_archive(path: Path, options: ReadOptions) -> Findings:
    folder = archive.unpack(path)
    files, skipped = _files_under(folder)
    packed = [file for file in files if archive.is_archive(file)]
    with archive.naming(folder, path):
        found = _read(folder, [file for file in files if file not in packed], options)
    unread = [*found.unread, *skipped, *(Unread(str(file), "is an archive inside an archive") for file in packed)]
    tables = [replace(table, labels=(path.name, *table.labels)) for table in found.tables]
    return Findings(
        [archive.relocated(table, folder, path) for table in tables],
        [archive.relocated_unread(one, folder, path) for one in unread],
    )


def _add_archive(found: Findings, root: Path, path: Path, options: ReadOptions) -> None:
    try:
        archive.unpack(path)
    except UserError as error:
        found.unread.append(Unread(str(path), f"cannot be unpacked ({str(error).rstrip('.')})"))
        return
    inside = _in_archive(path, options)
    # An archive often lies beside what was unpacked from it.
    known = {repr(table.fingerprint(table.languages)): table.name for table in found.tables} if inside.tables else {}
    for table in inside.tables:
        if other := known.get(repr(table.fingerprint(table.languages))):
            found.unread.append(Unread(table.name, f"is a copy of {other}", is_routine=True))
        else:
            found.tables.append(replace(table, labels=(*path.parent.relative_to(root).parts, *table.labels)))
    found.unread += inside.unread
