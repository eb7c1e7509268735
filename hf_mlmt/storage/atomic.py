"""Writing files whole or not at all."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hf_mlmt.errors import UserError

PARTIAL = ".mlmt-partial"
NO_ROOM = "the disk is full, or a quota is reached. What was saved before is whole. Make room and run it again."
# safetensors, tokenizers, Arrow and torch each report a full disk with a different error.
_FULL = re.compile(r"(?i)no space left|quota exceeded|file too large|failed writing file|unexpected pos|iostream")


class DiskFull(OSError):
    """A write failed because the disk is full or a quota is reached."""


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Force a file, or a folder's files, onto the disk, so that a later rename cannot reach the disk before them.

    The files also get the usual permissions, because safetensors makes its files readable by their owner alone.
    """
    permissions = 0o666 & ~_current_umask()
    files = [path] if path.is_file() else filter(Path.is_file, path.rglob("*"))
    for file in files:
        if file.suffix == ".safetensors" or file.name.startswith(PARTIAL):
            with suppress(PermissionError):  # Some file systems have no permissions.
                file.chmod(permissions)
        with file.open("rb+") as handle:
            os.fsync(handle.fileno())


def _current_umask() -> int:
    """Return the umask, which can only be read by setting it."""
    umask = os.umask(0o077)
    os.umask(umask)
    return umask


@contextmanager
def needing_room(path: Path) -> Iterator[None]:
    """Turn a full disk inside the block into one message, whichever library was writing."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError | DiskFull) or not _FULL.search(f"{error} {error.__context__}"):
            raise
        raise DiskFull(f"Cannot write {path}: {NO_ROOM}") from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or a new folder, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(_temporary_name())
    try:
        with needing_room(path):
            yield partial
            flush(partial)
        another_process_was_first = partial.is_dir() and path.is_dir() and any(path.iterdir())
        if not another_process_was_first:
            partial.replace(path)
    finally:
        remove(partial)


@contextmanager
def atomic_files(folder: Path, last: str) -> Iterator[Path]:
    """Yield a temporary folder whose files then replace those in `folder`, with the one named `last` at the end."""
    partial = folder / _temporary_name()
    try:
        with needing_room(folder):
            partial.mkdir(parents=True)
            yield partial
            flush(partial)
        for file in sorted(partial.iterdir(), key=lambda file: file.name == last):
            file.replace(folder / file.name)
    finally:
        remove(partial)


def write_text(path: Path, text: str | bytes) -> None:
    """Write a file whole or not at all."""
    with atomic(path) as partial:
        partial.write_bytes(text.encode() if isinstance(text, str) else text)


def _temporary_name() -> str:
    return f"{PARTIAL}-{uuid.uuid4().hex}"
