"""Subtitles in ASS and SSA. Only the text of `Dialogue` lines changes, and not that of drawings."""

import re

from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft
from hf_mlmt.documents.subtitles.cue_edits import translate_cues
from hf_mlmt.documents.subtitles.cues import Cue
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import Place

_EVENT = re.compile(r"(?m)^[ \t]*(Format|Dialogue):([^\r\n]*)")
_TIME = re.compile(r"\s*(\d{1,3}):(\d\d?):(\d\d?(?:\.\d+)?)\s*")
_DRAWING = re.compile(r"\{[^{}]*\\p[1-9]")
_USUAL_FIELDS = "layer,start,end,style,name,marginl,marginr,marginv,effect,text"
_ESCAPES = {"{": "(", "}": ")", "\\": "\u2216"}  # The format has no way to escape these.


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a file of subtitles."""
    decoded = decode(name, content, reading.encoding)
    draft = Draft(name, decoded.text, reading)
    names = _USUAL_FIELDS.split(",")
    cues = []
    spans = []
    for event in _EVENT.finditer(draft.text):
        if event[1] == "Format":
            listed = [field.strip().lower() for field in event[2].split(",")]
            names = listed if listed[-1] == "text" else names  # The styles have such a line too.
            continue
        place = draft.place(event.start())
        fields = dict(zip(names, event[2].split(",", len(names) - 1), strict=False))
        if "text" not in fields:
            raise UserError(f"{place} has {len(fields)} fields, but its format has {len(names)}.")
        if _DRAWING.search(fields["text"]):
            continue
        start, end = (_seconds(fields.get(time, ""), place) for time in ("start", "end"))
        lines = re.split(r"\\[Nn]", fields["text"].replace("\\h", "\xa0"))
        cues.append(Cue(start, end, lines, place.number, voice=f"{fields.get('style')},{fields.get('name')}"))
        spans.append((event.end() - len(fields["text"]), event.end()))
    translate_cues(draft, cues, spans, "\\N", _ESCAPES, lambda line: line.replace("\xa0", "\\h"))
    return draft.document(decoded)


def _seconds(time: str, place: Place) -> float:
    match = _TIME.fullmatch(time)
    if match is None:
        raise UserError(f"{place} has '{time}' in place of a time such as 0:01:02.50.")
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])
