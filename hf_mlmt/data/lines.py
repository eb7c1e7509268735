"""Decoding bytes into lines.

Only LF ends a line, or CR in a file that has no LF. So no stray control character can shift one side of a corpus.
"""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase
from itertools import chain

import webencodings

from hf_mlmt.errors import UserError

MAX_LINE = 1_000_000  # A line may have this many characters.
BLOCK_BYTES = 2**18
_ENCODING_SETTING = "data.encoding="

# Bytes that cannot be decoded become a character that no text has, so that the lines before them are still read.
_UNDECODED = "\udc80"
_MARK_ERRORS = "hf_mlmt.mark"
codecs.register_error(_MARK_ERRORS, lambda error: (_UNDECODED, error.end))
# Text in UTF-16 can pass for UTF-8, but then has NUL at the start or the end of its lines.
_NOT_TEXT = re.compile(f"{_UNDECODED}|^\0|\0\r?$")


def read_lines(
    stream: BufferedIOBase, name: str, encoding: str | None = None, setting: str = _ENCODING_SETTING
) -> Iterator[str]:
    """Return the lines of a stream, without their endings. The arguments are those of `read_line_batches`."""
    return chain.from_iterable(read_line_batches(stream, name, encoding, setting))


def read_line_batches(
    stream: BufferedIOBase, name: str, encoding: str | None, setting: str = _ENCODING_SETTING
) -> Iterator[list[str]]:
    """Yield the lines that have arrived, without waiting for more. Those before a bad line come before its error.

    Args:
        stream: The bytes.
        name: What messages call the stream.
        encoding: The encoding, which is UTF-8 if None. A byte-order mark outranks it.
        setting: How the user names another encoding, for the message about bytes that cannot be decoded.
    """
    lines_before = 0
    for lines in _split_lines(_decoded_blocks(stream, name, encoding), name):
        for position, line in enumerate(lines):
            is_too_long = len(line) > MAX_LINE
            may_be_no_text = "\0" in line or _UNDECODED in line  # This is much faster than the pattern.
            if is_too_long or (may_be_no_text and _NOT_TEXT.search(line)):
                yield lines[:position]
                number = lines_before + position + 1
                if is_too_long:
                    raise UserError(f"{name}, line {number} is longer than {MAX_LINE:,} characters.")
                raise undecodable(name, number, encoding, setting)
        lines_before += len(lines)
        yield lines


def checked_text(
    stream: BufferedIOBase, name: str, encoding: str | None, setting: str = _ENCODING_SETTING
) -> Iterator[str]:
    """Yield a stream's text in blocks, for a format whose lines may be of any length. Bad bytes are an error."""
    line = 1
    for block in _decoded_blocks(stream, name, encoding):
        if match := _NOT_TEXT.search(block):
            raise undecodable(name, line + block.count("\n", 0, match.start()), encoding, setting)
        line += block.count("\n")
        yield block


def undecodable(name: str, line: int, encoding: str | None, setting: str = _ENCODING_SETTING) -> UserError:
    """Return the error for bytes that are not text in the encoding that was tried."""
    return UserError(
        f"{name}, line {line} is not valid {encoding or 'utf-8'}. Save it as UTF-8, or name its encoding, as in "
        f"{setting}cp1252 or {setting}utf-16-le."
    )


def _decoded_blocks(stream: BufferedIOBase, name: str, encoding: str | None) -> Iterator[str]:
    """Yield the text of a stream in blocks, as they arrive. What cannot be decoded is marked in it."""
    encoding = encoding or "utf-8"
    try:
        "".encode(encoding)  # Unlike a look-up, this also refuses codecs that are not for text, such as zlib.
    except LookupError:
        raise UserError(f"Unknown encoding '{encoding}' for {name}. Examples: utf-8, cp1252, shift_jis.") from None
    byte_blocks = iter(partial(stream.read1, BLOCK_BYTES), b"")
    without_mark = webencodings.Encoding(encoding, codecs.lookup(encoding))
    try:
        text_blocks, _ = webencodings.iter_decode(byte_blocks, without_mark, _MARK_ERRORS)
        yield from text_blocks
    except UnicodeError:  # Python's utf-16 and utf-32 do not start without a byte-order mark.
        raise UserError(f"{name} has no byte-order mark. Name its byte order too, as in {encoding}-le.") from None


def _split_lines(blocks: Iterator[str], name: str) -> Iterator[list[str]]:
    """Yield the lines that each block completes. A line that is too long is the last, and may be cut short."""
    longest_with_ending = MAX_LINE + 1
    pending = ""
    ending = None  # It is unknown until the first LF, or until there has been none for longer than a line may be.
    for block in blocks:
        pending += block
        if "\n" in block:
            if ending == "\r":
                raise UserError(f"{name} ends its first lines with CR and later ones with LF. Use one of them.")
            ending = "\n"
        elif ending is None and len(pending) > longest_with_ending and "\r" in pending:
            ending = "\r"
        if ending:
            *lines, pending = pending.split(ending)
            yield [line.removesuffix("\r") for line in lines]
        if len(pending) > longest_with_ending:
            break
    if pending:
        last_text = pending.removesuffix("\r")
        yield last_text.split("\r") if ending is None else [last_text]
