"""Writing a translation to a file, which neither its own source nor another command's output may be."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import IO, Any

from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import needing_room
from hf_mlmt.storage.locks import claim_file

Stream = Path | IO[Any]


def refuse_own_source(source: Stream, out: Stream) -> None:
    """Refuse to write to the file that is read, by whichever name or redirection the two are given."""
    written = [out, _partial(out)] if isinstance(out, Path) else [out]
    if (identity := _identity(source)) and identity in map(_identity, written):
        name = source if isinstance(source, Path) else "the file on standard input"
        raise UserError(f"The translation would replace its source, {name}. Give the output another name.")


def write_lines(lines: Iterable[str], out: Path) -> None:
    """Write a file that gets its name once it is whole. After an error, what was translated is kept beside it."""
    if out.exists() and not out.is_file():  # a device or a pipe
        return _write(lines, out, out)
    out.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(out)
    with claim_file(out.resolve()):
        try:
            _write(lines, partial, out)
        except BaseException as error:
            if partial.exists() and not partial.stat().st_size:
                partial.unlink()
            elif isinstance(error, UserError):
                raise UserError(f"{error} The lines before it are in {partial}.") from None
            raise
        partial.replace(out.resolve())
    return None


def _write(lines: Iterable[str], path: Path, out: Path) -> None:
    with needing_room(out), path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def _partial(out: Path) -> Path:
    file = out.resolve() if out.is_symlink() else out
    return file.with_name(f"{file.name}.partial")


def _identity(stream: Stream) -> tuple[int, int] | None:
    """Return what tells a file from all others. A terminal or a pipe has nothing that could be replaced."""
    with suppress(OSError):
        facts = stream.stat() if isinstance(stream, Path) else os.fstat(stream.fileno())
        return (facts.st_dev, facts.st_ino) if S_ISREG(facts.st_mode) else None
    return None
