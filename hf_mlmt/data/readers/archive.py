"""tar and zip archives, unpacked once into the cache and then read as folders."""

import io
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.files import COMPRESSIONS, Allowance, Unpacking, unpack_into
from hf_mlmt.data.readers.table import Rows, Table, Unread
from hf_mlmt.errors import UserError
from hf_mlmt.settings.sources import Source
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.digests import file_digest

SUFFIXES = (".zip", ".tar", ".tgz", *(f".tar{suffix}" for suffix in COMPRESSIONS))
MAX_FILES, MAX_DEPTH = 100_000, 50


def is_archive(path: Path) -> bool:
    """Return whether a file is an archive, by its name. But `train.tar` beside `train.es` may be Tarahumara text."""
    if not (path.name.lower().endswith(SUFFIXES) and path.is_file()):
        return False
    has_sibling = path.suffix == ".tar" and any(one.stem == path.stem and one != path for one in path.parent.iterdir())
    return not has_sibling or tarfile.is_tarfile(path)


def unpack(path: Path) -> Path:
    """Unpack an archive into the cache, once, and return its folder there."""
    folder = cache_path(file_digest(path)[:32])
    if folder.exists():
        return folder
    allowance = Allowance(path)  # one for all members, also for those that are compressed themselves
    try:
        with atomic(folder) as partial:
            partial.mkdir()
            for count, (name, content) in enumerate(_members(path), 1):
                if count > MAX_FILES:
                    raise UserError(f"{path} holds more than {MAX_FILES:,} files. Unpack it and give the folder.")
                if content is not None:
                    target = _new_file(partial, name, path)
                    if name.endswith(".tar") or not name.lower().endswith(SUFFIXES):  # else it is only listed
                        unpack_into(target, io.BufferedReader(content), f"{name} in {path}", allowance)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, RuntimeError) as error:
        raise UserError(f"Cannot unpack {path}: {str(error).splitlines()[0].rstrip(':')}.") from None
    return folder


def _new_file(folder: Path, name: str, archive: Path) -> Path:
    inside = PurePosixPath(name.replace("\\", "/"))
    if inside.is_absolute() or not inside.parts or ".." in inside.parts or ":" in inside.parts[0]:
        raise UserError(f"{archive} holds '{name}', which would land outside its folder.")
    if len(inside.parts) > MAX_DEPTH:
        raise UserError(f"{archive} holds folders nested more than {MAX_DEPTH} deep.")
    try:
        (folder / inside).parent.mkdir(parents=True, exist_ok=True)
        (folder / inside).touch(exist_ok=False)
    except (FileExistsError, NotADirectoryError):
        raise UserError(f"{archive} holds '{name}' twice. Unpack it yourself and give the folder.") from None
    return folder / inside


def _members(path: Path) -> Iterator[tuple[str, Any]]:
    """Each name, with a stream if it is a file's."""
    if path.suffix.lower() == ".zip":
        with open_zip(path, path) as archive:
            for entry in archive.infolist():
                yield entry.filename, None if entry.is_dir() else archive.open(entry)
        return
    with path.open("rb") as file, tarfile.open(fileobj=Unpacking(file, path, Allowance(path)), mode="r|") as tar:
        for member in tar:
            if member.issym() or member.islnk():
                raise UserError(f"{path} holds the link '{member.name}'. Unpack it yourself and give the folder.")
            yield member.name, tar.extractfile(member)


def open_zip(file: Path, packed: Path) -> zipfile.ZipFile:
    """Refused at once if it declares more than `packed`, the user's file, may unpack to."""
    archive = zipfile.ZipFile(file)
    Allowance(packed).spend(sum(entry.file_size for entry in archive.infolist()))
    return archive


def located(path: Path) -> Path:
    """Return where a path is on the disk, also one that leads through an archive, as `corpus.zip/train.en` does."""
    packed = None if path.exists() else next(filter(is_archive, path.parents), None)
    return unpack(packed) / path.relative_to(packed) if packed else path


@contextmanager
def naming(folder: Path, packed: Path) -> Iterator[None]:
    """Make a message from inside the block name the archive, and not the folder that it was unpacked to."""
    try:
        yield
    except UserError as error:
        raise UserError(str(error).replace(str(folder), str(packed))) from None


def relocated(table: Table, folder: Path, packed: Path) -> Table:
    """Return the table with the archive's path in place of the folder's, wherever the user sees it."""

    def rows(languages: Sequence[str]) -> Rows:
        with naming(folder, packed):
            yield from table.rows(languages)

    return replace(
        table,
        name=table.name.replace(str(folder), str(packed)),
        rows=rows,
        unread=tuple(relocated_unread(one, folder, packed) for one in table.unread),
        entry=_relocated_entry(table.entry, folder, packed),
    )


def relocated_unread(unread: Unread, folder: Path, packed: Path) -> Unread:
    """Return what is unread with the archive's path in place of the folder's."""
    place = unread.place.replace(str(folder), str(packed))
    return replace(unread, place=place, proposal=_relocated_entry(unread.proposal, folder, packed))


def _relocated_entry(entry: Source | None, folder: Path, packed: Path) -> Source | None:
    if entry is None:
        return None
    paths = [path.replace(str(folder), str(packed)) for path in entry.paths()]
    return entry.model_copy(
        update={"files": dict(zip(entry.files, paths, strict=True))} if entry.files else {"path": paths[0]}
    )
