"""Writing a translation to a file, which must be neither its own source nor the output of another running command."""

import os
from collections.abc import Iterable
from pathlib import Path
from stat import S_ISREG
from typing import TextIO

from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import needing_room, write_text
from hf_mlmt.storage.locks import claim_file


def refuse_own_source(source: Path | TextIO, out: Path | TextIO) -> None:
    """Refuse to write to the file that is being read, whichever name or redirection leads to it."""
    source_identity = _identity(source)
    if source_identity is None:
        return
    written = [out, _partial_file(out)] if isinstance(out, Path) else [out]
    if any(_identity(file) == source_identity for file in written):
        name = source if isinstance(source, Path) else "the file on standard input"
        raise UserError(f"The translation would replace its source, {name}. Give the output another name.")


def write_lines(lines: Iterable[str], out: Path) -> None:
    """Write a file that gets its name once it is complete. After an error, the lines so far are kept beside it."""
    is_device_or_pipe = out.exists() and not out.is_file()
    if is_device_or_pipe:
        _write(lines, out, shown_as=out)
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial_file(out)
    with claim_file(out.resolve()):
        try:
            _write(lines, partial, shown_as=out)
        except BaseException as error:
            if partial.exists() and partial.stat().st_size == 0:
                partial.unlink()
            elif isinstance(error, UserError):
                raise UserError(f"{error} The lines before it are in {partial}.") from None
            raise
        partial.replace(out.resolve())


def write_bytes(content: bytes, out: Path) -> None:
    """Write a file whole or not at all."""
    if out.exists() and not out.is_file():  # This is a device or a pipe.
        out.write_bytes(content)
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    with claim_file(out.resolve()):
        write_text(out.resolve(), content)


def _write(lines: Iterable[str], path: Path, shown_as: Path) -> None:
    with needing_room(shown_as), path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def _partial_file(out: Path) -> Path:
    file = out.resolve() if out.is_symlink() else out
    return file.with_name(f"{file.name}.partial")


def _identity(file: Path | TextIO) -> tuple[int, int] | None:
    """Return the device and inode of a regular file. A terminal or a pipe holds nothing that could be replaced."""
    try:
        status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if S_ISREG(status.st_mode) else None
