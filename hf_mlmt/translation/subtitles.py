"""Reading and writing SRT and WebVTT files. Only the text of the cues changes."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import srt
import webvtt

from hf_mlmt.data.lines import read_lines
from hf_mlmt.errors import UserError
from hf_mlmt.translation.cues import Cue

_TIMES = re.compile(r"\d:\d\d[,.:]\d.*\d:\d\d[,.:]\d")


@dataclass(frozen=True)
class Subtitles:
    cues: list[Cue]
    with_lines: Callable[[Iterable[list[str]]], str]  # gives the file with other lines in each cue


def read_subtitles(path: Path, encoding: str | None) -> Subtitles:
    """Read a file in the format that its suffix names."""
    with path.open("rb") as stream:
        lines = [line.rstrip() for line in read_lines(stream, str(path), encoding, "--encoding ")]
    return (_read_srt if path.suffix.lower() == ".srt" else _read_vtt)(path, "\n".join([*lines, ""]))


def _read_srt(path: Path, text: str) -> Subtitles:
    try:
        items = list(srt.parse(text))
    except srt.SRTParseError as error:
        raise _no_cue(path, text, error.unmatched_content) from None
    # The library takes a cue with damaged times for more text of the one before.
    if damaged := next((line for item in items for line in item.content.split("\n") if _TIMES.search(line)), None):
        raise _no_cue(path, text, damaged)

    def with_lines(translated: Iterable[list[str]]) -> str:
        for number, (item, lines) in enumerate(zip(items, translated, strict=True), 1):
            item.content, item.index = "\n".join(lines), number if item.index is None else item.index
        return srt.compose(items, reindex=False)

    cues = [Cue(item.start.total_seconds(), item.end.total_seconds(), item.content.splitlines()) for item in items]
    return Subtitles(cues, with_lines)


def _read_vtt(path: Path, text: str) -> Subtitles:
    try:
        track = webvtt.from_string(text.lstrip())
    except webvtt.errors.MalformedFileError:
        raise UserError(f"{path} does not begin with WEBVTT, as a WebVTT file must.") from None
    except webvtt.errors.MalformedCaptionError as error:
        raise UserError(f"{path} has a cue that cannot be read: {error}.") from None
    # The library passes over what it cannot read, which would then be missing from the translation.
    for block in re.split(r"\n\n+", text.strip())[1:]:
        if not block.startswith(("NOTE", "STYLE", "REGION")) and not webvtt.from_string(f"WEBVTT\n\n{block}").captions:
            raise _no_cue(path, text, block)

    def with_lines(translated: Iterable[list[str]]) -> str:
        for caption, lines in zip(track.captions, translated, strict=True):
            caption.lines = [line.replace("-->", "--&gt;") for line in lines]
        return track.content

    return Subtitles([Cue(one.start_in_seconds, one.end_in_seconds, one.lines) for one in track.captions], with_lines)


def _no_cue(path: Path, text: str, part: str) -> UserError:
    line = text.count("\n", 0, text.index(part.strip())) + 1
    example = "00:01:02,500 --> 00:01:04,000" if path.suffix.lower() == ".srt" else "00:01:02.500 --> 00:01:04.000"
    return UserError(f"{path}, line {line} is not part of a cue with times such as {example}.")
