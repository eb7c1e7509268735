"""Claiming a folder or a file, so that no two commands write to it at once."""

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
    """Lock a folder for writing, and delete the unfinished files that a killed command left in it.

    The folder must be new or empty, or have the file `marker`, which shows that the same command wrote it.
    """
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
    """Return whether a path is a finished file, or a folder with one in it."""
    if path.name.startswith((PARTIAL, _LOCK)):
        return False
    if path.is_dir():
        # A killed command may have made a subfolder for a file that it never wrote.
        return any(_holds_anything(child) for child in path.iterdir())
    return True


@contextmanager
def claim_file(file: Path) -> Iterator[None]:
    """Lock the name of a file for writing, and leave no lock file behind."""
    lock = file.with_name(f"{_LOCK}-{file.name}")
    with _locked(lock, f"{file} is being written by another mlmt command. Wait for it, or use another name."):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes the lock file when the lock is released.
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
