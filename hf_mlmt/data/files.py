"""A corpus file's content. A compressed file is unpacked once into the cache, within a limit."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.lines import checked_text, read_lines
from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.digests import file_digest

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
MAX_RATIO, ALWAYS_ALLOWED = 200, 2**28
# By their first bytes, since a download or pandas may leave `.gz` on a file that is not.
_OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda stream: pa.input_stream(stream, compression="zstd"),
}


class Allowance:
    """How much a packed file may still unpack to."""

    def __init__(self, path: Path) -> None:
        self.path, self.left = path, max(ALWAYS_ALLOWED, MAX_RATIO * path.stat().st_size)

    def spend(self, size: int) -> None:
        """Count bytes that were unpacked, and refuse more than are allowed."""
        self.left -= size
        if self.left < 0:
            raise UserError(
                f"{self.path} unpacks to more than {MAX_RATIO} times its size, and {ALWAYS_ALLOWED >> 20} MiB. "
                "If you trust it, store its text uncompressed and give that."
            )


class Unpacking(io.RawIOBase):
    """A stream's bytes, decompressed if need be, and paid for from an allowance."""

    def __init__(self, stream: Any, name: object, allowance: Allowance) -> None:
        opener = _opener(stream)
        self._stream, self._name, self._allowance = opener(stream) if opener else stream, name, allowance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._stream.readinto(buffer)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise UserError(f"Cannot read {self._name}: {error}.") from None
        self._allowance.spend(size)
        return size


def _opener(stream: Any) -> Any:
    start = stream.peek(10)
    return next((opener for mark, opener in _OPENERS.items() if re.match(mark, start)), None)


def unpack_into(target: Path, stream: Any, name: object, allowance: Allowance) -> None:
    """Write a stream into a file, within an allowance."""
    content = io.BufferedReader(Unpacking(stream, name, allowance))
    if _opener(content):
        raise UserError(f"{name} is compressed twice. Unpack it once yourself.")
    with target.open("wb") as file:
        shutil.copyfileobj(content, file)


def plain(path: Path) -> Path:
    """Return the file, or its uncompressed copy."""
    with path.open("rb") as stream:
        if _opener(stream) is None:
            return path
        if not (copy := cache_path(f"{file_digest(path)[:32]}.plain")).exists():
            with atomic(copy) as partial:
                unpack_into(partial, stream, path, Allowance(path))
    return copy


def plain_name(path: Path) -> str:
    """Return a file's name without the ending of its compression."""
    return path.stem if path.suffix.lower() in COMPRESSIONS else path.name


def file_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Return the lines of a file, which may be compressed."""
    with plain(path).open("rb") as stream:
        yield from read_lines(stream, str(path), encoding)


def file_text(path: Path, encoding: str | None) -> Generator[str, None, None]:
    """Return the text of a file in blocks."""
    with plain(path).open("rb") as stream:
        yield from checked_text(stream, str(path), encoding)
