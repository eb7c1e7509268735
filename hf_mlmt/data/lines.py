"""Bytes to lines. Only LF ends a line, or CR in a file with no LF, so no stray character can shift a corpus."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hf_mlmt.errors import UserError

MAX_LINE = 1_000_000
COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED = re.compile("[\udc80-\udcff]")


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """A file's content, decompressed if its name says so."""
    try:
        with COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def file_lines(path: Path, encoding: str | None) -> Iterator[str]:
    with open_bytes(path) as stream:
        yield from read_lines(stream, str(path), encoding)


def read_lines(stream: Any, name: str, encoding: str | None = None, setting: str = "data.encoding=") -> Iterator[str]:
    """The lines of a binary stream, without their endings. A byte-order mark outranks `encoding`."""
    stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    encoding = _encoding(stream.peek(4096)[:4096], encoding)
    text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="\n")
    advice = f"is not valid {encoding}. Save it as UTF-8, or name its encoding, as in {setting}cp1252."
    number = 0
    try:
        for number, line in enumerate(_split(text, name), 1):
            if len(line) > MAX_LINE:
                raise UserError(f"{name}, line {number} is longer than {MAX_LINE:,} characters.")
            if not line.isascii() and _UNDECODED.search(line):
                raise UserError(f"{name}, line {number} {advice}")
            yield line
    except UnicodeError:
        raise UserError(f"{name}, after line {number}, {advice}") from None
    finally:
        if not text.closed:
            text.detach()  # the stream is the caller's to close


def _encoding(start: bytes, named: str | None) -> str:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if named is not None:
        try:
            "".encode(named)
        except LookupError:
            raise UserError(f"Unknown encoding '{named}'. Examples: utf-8, cp1252, cp1251, shift_jis.") from None
        return named
    # UTF-16 with no mark: spaces and line ends put their zero byte always on one side.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(1, len(start) // 64, 8 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _split(text: io.TextIOWrapper, name: str) -> Iterator[str]:
    line = text.readline(MAX_LINE + 2)
    if line.endswith("\n") or "\r" not in line:
        while line:
            yield line.removesuffix("\n").removesuffix("\r")
            line = text.readline(MAX_LINE + 2)
        return
    while True:
        *whole, line = line.split("\r")
        yield from whole
        more = text.read(MAX_LINE) if len(line) <= MAX_LINE else ""
        if "\n" in more:
            raise UserError(f"{name} ends its first lines with CR and later ones with LF. Use one of them.")
        if not more:
            break
        line += more
    if line:
        yield line
