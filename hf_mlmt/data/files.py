"""The content of a corpus file. A compressed file is unpacked once into the cache, within a limit on its size."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import zlib
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.lines import checked_text, read_lines
from hf_mlmt.data.unpacking import UnpackingLimit
from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.digests import file_digest

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")

_Decompressor = Callable[[io.BufferedReader], io.BufferedIOBase]
# The first bytes decide, since a download or pandas may leave `.gz` on a file that is not compressed.
_DECOMPRESSORS: dict[bytes, _Decompressor] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": partial(pa.input_stream, compression="zstd"),
}


class UnpackingStream(io.RawIOBase):
    """The bytes of a stream, decompressed if they are compressed, and counted against a limit."""

    def __init__(self, stream: io.BufferedReader, name: str, limit: UnpackingLimit) -> None:
        decompress = _decompressor_for(stream)
        self._stream = decompress(stream) if decompress else stream
        self._name = name
        self._limit = limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        try:
            size = self._stream.readinto(buffer)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise UserError(f"Cannot read {self._name}: {error}.") from None
        self._limit.spend(size)
        return size


def unpack_into(target: Path, stream: io.BufferedReader, name: str, limit: UnpackingLimit) -> None:
    """Write a stream into a file, and decompress it if it is compressed. Messages call the stream `name`."""
    content: io.BufferedReader = io.BufferedReader(UnpackingStream(stream, name, limit))
    if _decompressor_for(content):
        raise UserError(f"{name} is compressed twice. Unpack it once yourself.")
    with target.open("wb") as file:
        shutil.copyfileobj(content, file)


def uncompressed(path: Path) -> Path:
    """Return the file itself, or its uncompressed copy in the cache if it is compressed."""
    with path.open("rb") as stream:
        if _decompressor_for(stream) is None:
            return path
        copy = cache_path(f"{file_digest(path)[:32]}.plain")
        if not copy.exists():
            with atomic(copy) as partial_copy:
                unpack_into(partial_copy, stream, str(path), UnpackingLimit.of(path))
    return copy


def uncompressed_name(path: Path) -> str:
    """Return a file's name without the suffix of its compression."""
    return path.stem if path.suffix.lower() in COMPRESSIONS else path.name


def file_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield the lines of a file, which may be compressed."""
    with uncompressed(path).open("rb") as stream:
        yield from read_lines(stream, str(path), encoding)


def file_text(path: Path, encoding: str | None) -> Generator[str, None, None]:
    """Yield the text of a file, which may be compressed, in blocks."""
    with uncompressed(path).open("rb") as stream:
        yield from checked_text(stream, str(path), encoding)


def _decompressor_for(stream: io.BufferedReader) -> _Decompressor | None:
    first_bytes = stream.peek(10)
    for signature, decompressor in _DECOMPRESSORS.items():
        if re.match(signature, first_bytes):
            return decompressor
    return None
