"""Reading and writing SRT and WebVTT files. Only the text of the cues changes.

The libraries for these formats write the times anew, so a file is kept as its lines.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from hf_mlmt.data.lines import read_lines
from hf_mlmt.errors import UserError
from hf_mlmt.translation.cues import Cue

_TIME = r"(?:(\d+):)?(\d+):(\d+)(?:[,.:](\d+))?"
TIMING = re.compile(rf"\s*{_TIME}\s*-[ -]? *>\s*{_TIME}(?:\s.*)?")
_DAMAGED_TIMING = re.compile(r"\s*\d+:\d\d[\d:,.]*\s*(?:\S{1,3}\s*\d+:\d\d[\d:,.]*\s*$|-->)|.*-->\s*\d+:\d\d")
_OTHER_BLOCKS = ("WEBVTT", "NOTE", "STYLE", "REGION")


@dataclass(frozen=True)
class Subtitles:
    lines: list[str]
    cues: list[Cue]
    is_webvtt: bool

    def with_lines(self, translated: Iterable[list[str]]) -> Iterator[str]:
        """Yield the file's lines, with other text in each cue."""
        done = 0
        for cue, lines in zip(self.cues, translated, strict=True):
            first = cue.line_number - 1
            yield from self.lines[done:first]
            yield from (line.replace("-->", "--&gt;") if self.is_webvtt else line for line in lines)
            done = first + len(cue.lines)
        yield from self.lines[done:]


def read_subtitles(path: Path, encoding: str | None) -> Subtitles:
    """Read a file in the format that its suffix names."""
    with path.open("rb") as stream:
        lines = list(read_lines(stream, str(path), encoding, "--encoding "))
    is_webvtt = path.suffix.lower() == ".vtt"
    if is_webvtt and not next(filter(str.strip, lines), "").lstrip().startswith("WEBVTT"):
        raise UserError(f"{path} does not begin with WEBVTT, as a WebVTT file must.")
    timings = {index: found for index, line in enumerate(lines) if (found := TIMING.fullmatch(line))}
    starts = [_cue_start(lines, timing, is_webvtt) for timing in timings]
    _check_outside_cues(path, lines, range(starts[0] if starts else len(lines)), is_webvtt)
    cues = []
    for (timing, times), next_start in zip(timings.items(), [*starts[1:], len(lines)], strict=False):
        text = _text_lines(path, lines, range(timing + 1, next_start), is_webvtt)
        _check_outside_cues(path, lines, range(text.stop, next_start), is_webvtt)
        start, end = _seconds(times.groups()[:4]), _seconds(times.groups()[4:])
        cues.append(Cue(start, end, lines[text.start : text.stop], text.start + 1))
    return Subtitles(lines, cues, is_webvtt)


def _cue_start(lines: Sequence[str], timing: int, is_webvtt: bool) -> int:
    """Return the line of a cue's number or name, or else that of its times."""
    before, above = (lines[index].strip() if index >= 0 else "" for index in (timing - 1, timing - 2))
    is_name = is_webvtt and before and not above and not TIMING.fullmatch(before) and not before.startswith("WEBVTT")
    return timing - 1 if is_name or before.isdecimal() else timing


def _text_lines(path: Path, lines: Sequence[str], after_times: range, is_webvtt: bool) -> range:
    """Return the lines of a cue's text. In SRT, it may go on after a blank line."""
    filled = [index for index in after_times if lines[index].strip()]
    # Rolling captions begin with a line of one space, which does not end the cue as an empty line would.
    if not filled or (is_webvtt and filled[0] > after_times.start + bool(lines[after_times.start])):
        return range(after_times.start, after_times.start)
    for previous, index in pairwise([after_times.start - 1, *filled]):
        follows_blank = index > previous + 1
        if follows_blank and is_webvtt and index > filled[0]:
            return range(filled[0], previous + 1)
        if (follows_blank and lines[index].strip().isdecimal()) or _DAMAGED_TIMING.match(lines[index]):
            raise _no_cue(path, index, is_webvtt)
    return range(filled[0], filled[-1] + 1)


def _check_outside_cues(path: Path, lines: Sequence[str], outside: range, is_webvtt: bool) -> None:
    """Text that is in no cue would be missing from the translation."""
    for index in outside:
        begins_block = lines[index].strip() and (index == outside.start or not lines[index - 1].strip())
        if begins_block and not (is_webvtt and lines[index].lstrip().startswith(_OTHER_BLOCKS)):
            raise _no_cue(path, index, is_webvtt)


def _seconds(fields: Sequence[str | None]) -> float:
    hours, minutes, seconds, fraction = (field or "0" for field in fields)
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _no_cue(path: Path, index: int, is_webvtt: bool) -> UserError:
    example = "00:01:02.500 --> 00:01:04.000" if is_webvtt else "00:01:02,500 --> 00:01:04,000"
    return UserError(f"{path}, line {index + 1} is not part of a cue with times such as {example}.")
