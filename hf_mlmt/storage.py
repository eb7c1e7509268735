"""Writing files whole or not at all, and claiming a folder to write into."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hf_mlmt.errors import UserError

FORMAT_VERSION = 2
PARTIAL = ".mlmt-partial"
_LOCK = ".mlmt-lock"
NO_ROOM = "the disk is full, or a quota is reached. What was saved before is whole. Make room and run it again."
# safetensors, tokenizers, Arrow and torch each report it in an error of their own.
_FULL = re.compile(r"(?i)no space left|quota exceeded|file too large|failed writing file|unexpected pos|iostream")


class DiskFull(OSError):
    pass


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Put a file, or a folder's files, on the disk, with the usual permissions: a rename must not get there first."""
    os.umask(umask := os.umask(0o077))
    for file in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
        if file.suffix == ".safetensors" or file.name.startswith(PARTIAL):  # safetensors writes for the owner alone
            with suppress(PermissionError):  # some file systems have no permissions
                file.chmod(0o666 & ~umask)
        with file.open("rb+") as handle:
            os.fsync(handle.fileno())


@contextmanager
def needing_room(path: Path) -> Iterator[None]:
    """A full disk gets one message, whichever library was writing."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError | DiskFull) or not _FULL.search(f"{error} {error.__context__}"):
            raise
        raise DiskFull(f"Cannot write {path}: {NO_ROOM}") from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary name for a file or a new folder, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}-{uuid.uuid4().hex}")
    try:
        with needing_room(path):
            yield partial
            flush(partial)
        if not (partial.is_dir() and path.is_dir() and any(path.iterdir())):  # else another process got there first
            partial.replace(path)
    finally:
        remove(partial)


@contextmanager
def atomic_files(folder: Path, last: str) -> Iterator[Path]:
    """A temporary folder whose files then replace those in `folder`, with the one named `last` at the end."""
    partial = folder / f"{PARTIAL}-{uuid.uuid4().hex}"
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
    with atomic(path) as partial:
        partial.write_bytes(text.encode() if isinstance(text, str) else text)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """The content of one of our files, of this format version or an earlier one."""
    return read_versioned(path)[1]


def read_versioned(path: Path) -> tuple[int, dict[str, Any]]:
    """A file's format version and its content, for a caller that migrates older versions."""
    try:
        content = json.loads(path.read_bytes())
        version = content.pop("format_version")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged, or was not written by hf_mlmt.") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(f"{path} has format version {version}, which this hf_mlmt cannot read. Upgrade hf_mlmt.")
    return version, content


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def bytes_digest(values: Any) -> str:
    """Of anything that has its bytes in one buffer, such as a NumPy array."""
    return hashlib.sha256(values).hexdigest()[:32]


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def is_ours(marker: Path) -> bool:
    """Anyone might have a `scores.json`."""
    try:
        return "format_version" in json.loads(marker.read_bytes())
    except (OSError, ValueError, TypeError):
        return False


@contextmanager
def claim(folder: Path, marker: str) -> Iterator[None]:
    """Hold a folder that is new, empty, or shown by the file `marker` to be this command's own."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file; the output needs a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    present = sorted(path.name for path in folder.iterdir() if not path.name.startswith((PARTIAL, _LOCK)))
    if present and not is_ours(folder / marker):
        shown = marker if marker in present else present[0]
        raise UserError(f"{folder} holds files that this command did not write ({shown}). Use a new folder.")
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(f"{folder} is in use by another mlmt command. Wait for it, or use another folder.") from None
    try:
        for leftover in folder.glob(f"{PARTIAL}*"):
            remove(leftover)
        yield
    finally:
        lock.release()
