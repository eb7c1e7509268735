"""Bytes to lines. Only LF ends a line, or CR in a file with no LF, so no stray character can shift a corpus."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from hf_mlmt.errors import UserError

MAX_LINE = 1_000_000
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED = re.compile("[\udc80-\udcff]")


def read_lines(stream: Any, name: str, encoding: str | None = None, setting: str = "data.encoding=") -> Iterator[str]:
    """The lines of a binary stream, without their endings. A byte-order mark outranks `encoding`."""
    chunks = read_chunks(stream, name, encoding, setting)
    first = next(chunks, "")
    if first.endswith("\n") or "\r" not in first:
        lines: Iterator[str] = (
            line.removesuffix("\n").removesuffix("\r") for line in chain([first] if first else [], chunks)
        )
    else:
        lines = _cut_at_cr(first, chunks, name)
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise UserError(f"{name}, line {number} is longer than {MAX_LINE:,} characters.")
        yield line


def read_chunks(stream: Any, name: str, encoding: str | None, setting: str = "data.encoding=") -> Iterator[str]:
    """The text up to each LF, or in pieces where that is further than a line may be long."""
    stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    encoding = _encoding(stream.peek(4096)[:4096], encoding, name)
    text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="\n")
    advice = f"is not valid {encoding}. Save it as UTF-8, or name its encoding, as in {setting}cp1252."
    by_lf = by_cr = 0  # the lines that have ended
    try:
        while chunk := text.readline(MAX_LINE + 2):
            ends = chunk.endswith("\n")
            if not chunk.isascii() and (bad := _UNDECODED.search(chunk)):
                before = by_lf if by_lf or ends else by_cr + chunk.count("\r", 0, bad.start())
                raise UserError(f"{name}, line {before + 1} {advice}")
            by_lf, by_cr = by_lf + ends, by_cr if ends else by_cr + chunk.count("\r")
            yield chunk
    except UnicodeError:
        raise UserError(f"{name}, after line {by_lf or by_cr}, {advice}") from None
    finally:
        if not text.closed:
            text.detach()  # the stream is the caller's to close


def _encoding(start: bytes, named: str | None, place: str) -> str:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if named is not None:
        try:
            "".encode(named)
        except LookupError:
            raise UserError(f"Unknown encoding '{named}' for {place}. Examples: utf-8, cp1252, shift_jis.") from None
        return named
    # UTF-16 with no mark: spaces and line ends put their zero byte always on one side.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(1, len(start) // 64, 8 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _cut_at_cr(first: str, rest: Iterator[str], name: str) -> Iterator[str]:
    line = ""
    for chunk in chain([first], rest):
        if "\n" in chunk:
            raise UserError(f"{name} ends its first lines with CR and later ones with LF. Use one of them.")
        *whole, line = (line + chunk).split("\r")
        yield from whole
        if len(line) > MAX_LINE:
            break
    if line:
        yield line
