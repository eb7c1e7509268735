"""Reading and writing SRT and WebVTT files, so that only the text of the cues changes.

The libraries for these formats rewrite the times, so a file is kept as its lines instead.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft
from hf_mlmt.documents.recognising import TIMING
from hf_mlmt.documents.subtitles.cue_edits import translate_cues
from hf_mlmt.documents.subtitles.cues import Cue
from hf_mlmt.errors import UserError

_DAMAGED_TIMING = re.compile(r"\s*\d+:\d\d[\d:,.]*\s*(?:\S{1,3}\s*\d+:\d\d[\d:,.]*\s*$|-->)|.*-->\s*\d+:\d\d")
# WebVTT's blocks that are no cues begin with these words.
_OTHER_BLOCKS = ("WEBVTT", "NOTE", "STYLE", "REGION")
_ESCAPES_IN_WEBVTT = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_ESCAPES_IN_SRT = {"<": "‹", ">": "›", "{": "(", "}": ")"}  # SRT has no way to escape these.


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a file in the format that its suffix names."""
    decoded = decode(name, content, reading.encoding)
    draft = Draft(name, decoded.text, reading)
    lines = list(re.finditer(r"(?m)^[^\n]*?(?=\r?$)", draft.text))
    is_webvtt = name.lower().endswith(".vtt")
    cues = find_cues(name, [line[0] for line in lines], is_webvtt)
    cues = [cue for cue in cues if cue.lines]
    spans = [(lines[cue.line_number - 1].start(), lines[cue.line_number + len(cue.lines) - 2].end()) for cue in cues]
    if is_webvtt:  # An arrow would begin a new cue.
        translate_cues(draft, cues, spans, "\n", _ESCAPES_IN_WEBVTT, lambda line: line.replace("-->", "--&gt;"))
    else:
        translate_cues(draft, cues, spans, "\n", _ESCAPES_IN_SRT)
    return draft.document(decoded)


def find_cues(name: str, lines: list[str], is_webvtt: bool) -> list[Cue]:
    """Return the cues among a file's lines. Messages call the file `name`."""
    first_line = next((line.strip() for line in lines if line.strip()), "")
    if is_webvtt and not first_line.startswith("WEBVTT"):
        raise UserError(f"{name} does not begin with WEBVTT, as a WebVTT file must.")
    return _CueFinder(name, lines, is_webvtt).cues()


@dataclass(frozen=True)
class _CueFinder:
    """Finds the cues among a file's lines. It refuses text that is in no cue, which would stay untranslated."""

    name: str
    lines: list[str]
    is_webvtt: bool

    def cues(self) -> list[Cue]:
        timings = {}
        for index, line in enumerate(self.lines):
            match = TIMING.fullmatch(line)
            if match:
                timings[index] = match.groups()
        # A cue ends where the next one starts, and the last cue ends with the file.
        boundaries = [*(self._cue_start(index) for index in timings), len(self.lines)]
        self._check_outside_cues(range(boundaries[0]))

        cues = []
        for (index, fields), cue_end in zip(timings.items(), boundaries[1:], strict=True):
            text = self._text_lines(range(index + 1, cue_end))
            self._check_outside_cues(range(text.stop, cue_end))
            start = _seconds(fields[:4])
            end = _seconds(fields[4:])
            cues.append(Cue(start, end, self.lines[text.start : text.stop], line_number=text.start + 1))
        return cues

    def _cue_start(self, timing_index: int) -> int:
        """Return the index of the line with a cue's number or name, or else of the line with its times."""
        label = self._stripped(timing_index - 1)
        if label.isdecimal():
            return timing_index - 1
        begins_block = bool(label) and not self._stripped(timing_index - 2)
        is_name = self.is_webvtt and begins_block and not TIMING.fullmatch(label) and not label.startswith("WEBVTT")
        return timing_index - 1 if is_name else timing_index

    def _text_lines(self, after_timing: range) -> range:
        """Return the indices of a cue's text. A blank line ends the text in WebVTT, but not in SRT."""
        first = after_timing.start
        filled = [index for index in after_timing if self._stripped(index)]
        if not filled:
            return range(first, first)
        # Rolling captions begin with a line of one space, which does not end the cue as an empty line would.
        latest_start = first + 1 if self.lines[first] else first
        if self.is_webvtt and filled[0] > latest_start:
            return range(first, first)

        for previous, index in pairwise([first - 1, *filled]):
            follows_blank = index > previous + 1
            if follows_blank and self.is_webvtt and index > filled[0]:
                return range(filled[0], previous + 1)
            is_number_without_times = follows_blank and self._stripped(index).isdecimal()
            if is_number_without_times or _DAMAGED_TIMING.match(self.lines[index]):
                raise self._not_in_cue(index)
        return range(filled[0], filled[-1] + 1)

    def _check_outside_cues(self, outside: range) -> None:
        for index in outside:
            line = self._stripped(index)
            begins_block = bool(line) and (index == outside.start or not self._stripped(index - 1))
            is_allowed = self.is_webvtt and line.startswith(_OTHER_BLOCKS)
            if begins_block and not is_allowed:
                raise self._not_in_cue(index)

    def _stripped(self, index: int) -> str:
        """Return a line without its outer spaces. A line before the start of the file is blank."""
        return self.lines[index].strip() if index >= 0 else ""

    def _not_in_cue(self, index: int) -> UserError:
        example = "00:01:02.500 --> 00:01:04.000" if self.is_webvtt else "00:01:02,500 --> 00:01:04,000"
        return UserError(f"{self.name}, line {index + 1} is not part of a cue with times such as {example}.")


def _seconds(fields: Sequence[str | None]) -> float:
    hours, minutes, seconds, fraction = (field or "0" for field in fields)
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")
