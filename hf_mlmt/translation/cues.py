"""Joining the cues of subtitles into whole sentences, and dividing their translations between the same cues."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from hf_mlmt.model.capitals import is_in_capitals
from hf_mlmt.model.spans import UNSPACED, find_spans, without_spans

LONGEST_PAUSE = 3.0  # seconds within a sentence
LONGEST_PASSAGE = 400  # characters; captions with no punctuation would never end
PUNCTUATION_BONUS = 8  # a cut after punctuation is worth being so many characters off

_NEW_SPEAKER = re.compile(r"(?:<[^<>]*>|\{\\[^{}]*\})*(?:[-–—]|>>|&gt;&gt;|<v[ .])")
_SENTENCE_END = re.compile(r"""(?:[.!?…؟।。！？]["'”’»」』]*|[\])])$""")
_STYLES = r"(?:\{\\[^{}]*\}|<v[ .][^<>]*>)*"
_WRAPPED = re.compile(rf"({_STYLES}(?:<[a-zA-Z][^<>]*>)*)([^<>]*?)((?:</[^<>]*>)*)|({_STYLES})(.*?)(</v>|)")
_GAP = re.compile(rf" (?![!?:;»])|(?<=[{UNSPACED}、。，！？])(?=[{UNSPACED}])")


@dataclass(frozen=True)
class Cue:
    start: float  # in seconds
    end: float
    lines: list[str]


@dataclass(frozen=True)
class Turn:
    """What one speaker says in one cue."""

    cue: int
    before: str  # the tags around the whole of it, which stay with their cue
    text: str
    after: str
    lines: int


def passages(cues: Sequence[Cue]) -> list[list[Turn]]:
    """Group the turns of all cues, so that no sentence spans two groups."""
    groups: list[list[Turn]] = []
    for number, cue in enumerate(cues):
        for position, turn in enumerate(_turns(number, cue)):
            is_near = groups and not position and cue.start - cues[groups[-1][-1].cue].end <= LONGEST_PAUSE
            if is_near and _goes_on(groups[-1], turn):
                groups[-1].append(turn)
            else:
                groups.append([turn])
    return groups


def text_of(passage: Sequence[Turn]) -> str:
    """Return a passage as one text, without the dots that only say that a sentence goes on."""
    return re.sub(r"(?:\.\.\.|…)\n(?:(?:\.\.\.|…) ?)?|\n", " ", "\n".join(turn.text for turn in passage))


def cue_lines(count: int, groups: Sequence[Sequence[Turn]], translations: Iterable[str]) -> list[list[str]]:
    """Return the lines of each of `count` cues. A cue gets the share of a translation that it had of the source."""
    lines: list[list[str]] = [[] for _ in range(count)]
    for passage, translation in zip(groups, translations, strict=True):
        parts = _divided(translation, [len(turn.text) + 1 for turn in passage])
        for number, turn in enumerate(passage):
            part = parts[min(number, len(parts) - 1)]  # with too few words, the last stay on the screen
            lines[turn.cue] += (turn.before + "\n".join(_divided(part, [1] * turn.lines)) + turn.after).splitlines()
    return lines


def _turns(number: int, cue: Cue) -> Iterator[Turn]:
    lines = [line.strip() for line in cue.lines if line.strip()]
    starts = [position for position, line in enumerate(lines) if not position or _NEW_SPEAKER.match(line)]
    for start, end in pairwise([*starts, len(lines)]):
        text = re.sub(r"</(\w+)> <\1>", " ", " ".join(lines[start:end]))
        before, words, after = (part for part in _WRAPPED.fullmatch(text).groups() if part is not None)  # type: ignore[union-attr]
        yield Turn(number, before, words.strip(), after, end - start)


def _goes_on(passage: Sequence[Turn], turn: Turn) -> bool:
    before, after = (without_spans(one.text).strip() for one in (passage[-1], turn))
    if not all(any(map(str.isalpha, text)) for text in (before, after)) or _NEW_SPEAKER.match(turn.text):
        return False
    if sum(len(one.text) for one in [*passage, turn]) > LONGEST_PASSAGE or after.startswith(("[", "(")):
        return False
    if before.endswith(("...", "…")):
        return after.lstrip(".… ")[:1].islower()
    return not _SENTENCE_END.search(before) and is_in_capitals(before) == is_in_capitals(after)


def _divided(text: str, sizes: Sequence[int]) -> list[str]:
    """Cut a text between words into parts in about these proportions, or into fewer if it has too few words."""
    cuts, places = [0], _places_to_cut(text)
    for number, size in enumerate(accumulate(sizes[:-1]), 2):
        # Enough places are left for the parts to come, if there are that many.
        if free := places[: max(1, len(places) - (len(sizes) - number))]:
            wanted = len(text) * size / sum(sizes)
            cuts.append(
                min(free, key=lambda at: abs(at - wanted) - PUNCTUATION_BONUS * (text[at - 1] in ",.;:!?、。，"))
            )
            places = [place for place in places if place > cuts[-1]]
    return [text[start:end].strip() for start, end in pairwise([*cuts, len(text)])]


def _places_to_cut(text: str) -> list[int]:
    """A pair of tags must stay within one cue, and a speaker's dash with the first word."""
    whole, openings = [(0, 3)] * bool(_NEW_SPEAKER.match(text)), {}
    for span in find_spans(text):
        if span.kind == "opening":
            openings[span.name] = span.start
        whole.append((openings.pop(span.name, span.start) if span.kind == "closing" else span.start, span.end))
    return [gap.start() for gap in _GAP.finditer(text) if not any(start < gap.start() < end for start, end in whole)]
