"""tar and zip archives, unpacked once into the cache and then read as folders."""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.files import COMPRESSIONS, Allowance, Unpacking, unpack_into
from hf_mlmt.errors import UserError
from hf_mlmt.storage import atomic, file_digest

SUFFIXES = (".zip", ".tar", ".tgz", *(f".tar{suffix}" for suffix in COMPRESSIONS))
MAX_FILES, MAX_DEPTH = 100_000, 50


def unpack(path: Path) -> Path:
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
                    if not name.lower().endswith(SUFFIXES):  # an archive inside is only named, as not read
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
