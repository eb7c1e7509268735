"""Translating the cues of any format of subtitles."""

import re
from collections.abc import Callable, Sequence

from hf_mlmt.documents.editing.draft import Draft, Output
from hf_mlmt.documents.subtitles.cues import Cue, cue_lines, passages, repeated_line_counts, text_of
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import base_language

_MARKUP = re.compile(r"<[^<>]*>|\{[^{}]*\}|\\\w|&#?\w+;|-->|[<{}\\&]")


def translate_cues(
    draft: Draft,
    cues: Sequence[Cue],
    spans: Sequence[tuple[int, int]],
    line_break: str,
    escapes: dict[str, str],
    escape_line: Callable[[str], str] = str,
) -> None:
    """Add a segment for each passage, and replace the text of each cue that a changed passage is in.

    Args:
        draft: The file.
        cues: Its cues.
        spans: Where each cue's text is.
        line_break: What stands between two lines of a cue.
        escapes: What is written for the signs of markup that the source does not have.
        escape_line: What is applied to each finished line.
    """
    groups = passages(cues, base_language(draft.reading.source))
    texts = []
    for group in groups:
        place = Place(f"{draft.name}, line", cues[group[0].cue_index].line_number)
        texts.append(draft.passage([text_of(group)], place))
    table = str.maketrans(escapes)

    def escaped(translation: str, source: str) -> str:
        return _MARKUP.sub(lambda match: match[0] if match[0] in source else match[0].translate(table), translation)

    def rewrite(output: Output) -> str:
        translations = [escaped(" ".join(output.translation(text).split("\n")), text.tagged.text) for text in texts]
        lines = cue_lines(cues, groups, translations)
        changed: set[int] = set()
        for group, text in zip(groups, texts, strict=True):
            if output.has_changed(text):
                changed.update(turn.cue_index for turn in group)
        pieces = []
        done = 0
        for index, ((start, end), repeated) in enumerate(zip(spans, repeated_line_counts(cues), strict=True)):
            if repeated and index - 1 in changed:
                changed.add(index)
            if index in changed:
                pieces += [draft.text[done:start], line_break.join(map(escape_line, lines[index]))]
                done = end
        return "".join(pieces) + draft.text[done:]

    draft.replace(0, len(draft.text), rewrite)
