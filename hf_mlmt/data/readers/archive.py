"""tar and zip archives, unpacked once into the cache and then read as folders."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from hf_mlmt.data.cache import cache_path
from hf_mlmt.errors import UserError
from hf_mlmt.storage import atomic, file_digest

SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
MAX_FILES = 100_000
MAX_RATIO, ALWAYS_ALLOWED = 200, 2**28


def unpack(path: Path) -> Path:
    folder = cache_path(file_digest(path)[:32])
    if folder.exists():
        return folder
    room = max(ALWAYS_ALLOWED, MAX_RATIO * path.stat().st_size)
    try:
        with atomic(folder) as partial:
            partial.mkdir()
            for count, (name, size, content) in enumerate(_members(path), 1):
                room -= size
                if room < 0 or count > MAX_FILES:
                    raise UserError(
                        f"{path} unpacks to more than {MAX_RATIO} times its size, or {MAX_FILES:,} files. "
                        "If you trust it, unpack it yourself and give the folder."
                    )
                inside = PurePosixPath(name.replace("\\", "/"))
                if inside.is_absolute() or ".." in inside.parts or ":" in inside.parts[0]:
                    raise UserError(f"{path} holds '{name}', which would land outside its folder.")
                (partial / inside).parent.mkdir(parents=True, exist_ok=True)
                with (partial / inside).open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError) as error:
        raise UserError(f"Cannot unpack {path}: {str(error).splitlines()[0].rstrip(':')}.") from None
    return folder


def _members(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    yield entry.filename, entry.file_size, archive.open(entry)
        return
    with tarfile.open(path, "r|*") as tar:
        for member in tar:
            if member.issym() or member.islnk():
                raise UserError(f"{path} holds the link '{member.name}'. Unpack it yourself and give the folder.")
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, member.size, content
