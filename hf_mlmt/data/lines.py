"""Bytes to lines. Only LF ends a line, or CR in a file with no LF, so no stray character can shift a corpus."""

import codecs
import re
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import chain

import webencodings

from hf_mlmt.errors import UserError

MAX_LINE = 1_000_000
BLOCK_BYTES = 2**18
# What cannot be decoded becomes a character that no text has, so that the lines before it are still read.
_MARK_ERRORS, _UNDECODED = "hf_mlmt.mark", "\udc80"
codecs.register_error(_MARK_ERRORS, lambda error: (_UNDECODED, error.end))
# Text in UTF-16 can pass for UTF-8, but then has NUL at the start or the end of its lines.
_NOT_TEXT = re.compile(f"{_UNDECODED}|^\0|\0\r?$")


def read_text(stream: BufferedIOBase, name: str, encoding: str | None) -> Iterator[str]:
    """Yield the text of a stream, in blocks as they arrive.

    A byte-order mark outranks `encoding`, which is UTF-8 if None.
    """
    try:
        "".encode(encoding := encoding or "utf-8")
    except LookupError:
        raise UserError(f"Unknown encoding '{encoding}' for {name}. Examples: utf-8, cp1252, shift_jis.") from None
    blocks = iter(lambda: stream.read1(BLOCK_BYTES), b"")
    try:
        yield from webencodings.iter_decode(
            blocks, webencodings.Encoding(encoding, codecs.lookup(encoding)), _MARK_ERRORS
        )[0]
    except UnicodeError:  # Python's utf-16 and utf-32 do not start without a byte-order mark
        raise UserError(f"{name} has no byte-order mark. Name its byte order too, as in {encoding}-le.") from None


def checked_text(stream: BufferedIOBase, name: str, encoding: str | None) -> Iterator[str]:
    """Yield a stream's text, for a format whose lines may be of any length. What cannot be decoded is an error."""
    line = 1
    for text in read_text(stream, name, encoding):
        if found := _NOT_TEXT.search(text):
            raise undecodable(name, line + text.count("\n", 0, found.start()), encoding)
        line += text.count("\n")
        yield text


def read_lines(
    stream: BufferedIOBase, name: str, encoding: str | None = None, setting: str = "data.encoding="
) -> Iterator[str]:
    """Return the lines of a stream, without their endings."""
    return chain.from_iterable(read_line_batches(stream, name, encoding, setting))


def read_line_batches(
    stream: BufferedIOBase, name: str, encoding: str | None, setting: str = "data.encoding="
) -> Iterator[list[str]]:
    """Yield the lines that have arrived, without waiting for more.

    Those before a bad line are given before its error.
    """
    count = 0
    for lines in _split(read_text(stream, name, encoding), name):
        for position, line in enumerate(lines):
            if len(line) > MAX_LINE or (("\0" in line or _UNDECODED in line) and _NOT_TEXT.search(line)):
                yield lines[:position]
                if len(line) > MAX_LINE:
                    raise UserError(f"{name}, line {count + position + 1} is longer than {MAX_LINE:,} characters.")
                raise undecodable(name, count + position + 1, encoding, setting)
        count += len(lines)
        yield lines


def undecodable(name: str, line: int, encoding: str | None, setting: str = "data.encoding=") -> UserError:
    """Return the error for bytes that are not text in the encoding that was tried."""
    return UserError(
        f"{name}, line {line} is not valid {encoding or 'utf-8'}. Save it as UTF-8, or name its encoding, as in "
        f"{setting}cp1252 or {setting}utf-16-le."
    )


def _split(blocks: Iterator[str], name: str) -> Iterator[list[str]]:
    rest, ending = "", None
    for block in blocks:
        rest += block
        if ending == "\r" and "\n" in block:
            raise UserError(f"{name} ends its first lines with CR and later ones with LF. Use one of them.")
        ending = ending or ("\n" if "\n" in block else "\r" if len(rest) > MAX_LINE + 1 and "\r" in rest else None)
        if ending:
            *lines, rest = rest.split(ending)
            yield [line.removesuffix("\r") for line in lines]
        if len(rest) > MAX_LINE + 1:
            break
    if rest:
        yield rest.removesuffix("\r").split("\r") if ending is None else [rest.removesuffix("\r")]
