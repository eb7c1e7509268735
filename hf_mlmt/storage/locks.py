"""Claiming a folder to write into, or a file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import PARTIAL, remove
from hf_mlmt.storage.versions import is_ours

_LOCK = ".mlmt-lock"


@contextmanager
def claim(folder: Path, marker: str) -> Iterator[None]:
    """Hold a folder that is new, empty, or shown by the file `marker` to be this command's own."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file; the output needs a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    present = sorted(path.name for path in folder.iterdir() if _holds_anything(path))
    if present and not is_ours(folder / marker):
        shown = marker if marker in present else present[0]
        raise UserError(f"{folder} holds files that this command did not write ({shown}). Use a new folder.")
    with _locked(folder / _LOCK, f"{folder} is in use by another mlmt command. Wait for it, or use another folder."):
        for leftover in folder.glob(f"{PARTIAL}*"):
            remove(leftover)
        yield


def _holds_anything(path: Path) -> bool:
    """A kill may leave a subfolder that was made for a file which is not there yet."""
    return not path.name.startswith((PARTIAL, _LOCK)) and (
        not path.is_dir() or any(map(_holds_anything, path.iterdir()))
    )


@contextmanager
def claim_file(file: Path) -> Iterator[None]:
    """Hold the name of a file, and leave nothing beside it afterwards."""
    lock = file.with_name(f"{_LOCK}-{file.name}")
    with _locked(lock, f"{file} is being written by another mlmt command. Wait for it, or use another name."):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes it when it is released
                lock.unlink()


@contextmanager
def _locked(path: Path, message: str) -> Iterator[None]:
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(message) from None
    try:
        yield
    finally:
        lock.release()
