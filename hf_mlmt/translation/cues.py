"""Joining the cues of subtitles into whole sentences, and dividing their translations between the same cues."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import regex

from hf_mlmt.model.text.capitals import is_in_capitals
from hf_mlmt.model.text.parts import UNSPACED, Kind, parse
from hf_mlmt.model.text.sentence_ends import sentence_ends

LONGEST_PAUSE = 3.0  # seconds within a sentence
LONGEST_ROLLING_PAUSE = 0.1  # seconds for which a line that rolls on is off the screen
LONGEST_PASSAGE = 400  # characters; captions with no punctuation would never end
PUNCTUATION_BONUS = 8  # a cut after punctuation is worth being so many characters off

_TAGS = r"(?:<[^<>]*>|\{\\[^{}]*\})*"
_SPEAKER_NAME = r"\p{Lu}[\p{Lu}\d.'’-]+(?: [\p{Lu}\d#.'’-]+){0,2}: "
_NEW_SPEAKER = regex.compile(rf"{_TAGS}(?:[-–—]|>>|&gt;&gt;|<v[ .])")
_NEW_TURN = regex.compile(rf"{_NEW_SPEAKER.pattern}|{_TAGS}(?:[♪♫♬]|# |{_SPEAKER_NAME}|\p{{Lu}}\p{{Ll}}+: \p{{Lu}})")
_END_OF_SUNG_LINE = regex.compile(rf"(?:[♪♫♬]| #){_TAGS}$")
_SENTENCE_END = regex.compile(r"""(?:[.!?…؟।。！？។။།]["'”’»」』]*|[\])])$""")
# A style that ends within the text belongs to its words.
_STYLES = r"(?:(?!\{\\[ibus]1\}.*\{\\[ibus]0\}.)\{\\[^{}]*\}|<v[ .][^<>]*>)*"
_NAME = rf"(?:(?:- ?|>> )?{_SPEAKER_NAME})?"
_WRAPPED = regex.compile(
    rf"({_STYLES}(?:<[a-zA-Z][^<>]*>)*{_NAME})([^<>]*?)((?:</[^<>]*>)*)|({_STYLES}{_NAME})(.*?)(</v>|)"
)
_WORD_TIME = regex.compile(r"<[\d:.]{9,}>(?:<c>([^<>]*)</c>)?")
_GAP = regex.compile(rf" (?![!?:;»♪♫♬])(?<![♪♫♬] )|(?<=[{UNSPACED}、。，！？])(?=[{UNSPACED}])")


@dataclass(frozen=True)
class Cue:
    start: float  # in seconds
    end: float
    lines: list[str]
    line_number: int  # of the first of them in the file


@dataclass(frozen=True)
class Turn:
    """What one speaker says in one cue."""

    cue: int
    before: str  # the tags around the whole of it, and the speaker's name, which stay with their cue
    text: str
    after: str
    lines: int
    is_new: bool  # whether it is marked as another speaker's, or as a line of a song


def passages(cues: Sequence[Cue], language: str) -> list[list[Turn]]:
    """Group the turns of all cues, so that no sentence spans two groups."""
    groups: list[list[Turn]] = []
    for number, (cue, rolled) in enumerate(zip(cues, _rolled_lines(cues), strict=True)):
        for position, turn in enumerate(_turns(number, _shown_lines(cue)[rolled:])):
            is_near = groups and not position and cue.start - cues[groups[-1][-1].cue].end <= LONGEST_PAUSE
            if is_near and _goes_on(groups[-1], turn, language):
                groups[-1].append(turn)
            else:
                groups.append([turn])
    return groups


def text_of(passage: Sequence[Turn]) -> str:
    """Return a passage as one text, without the dots that only say that a sentence goes on."""
    return regex.sub(r"(?:\.\.\.|…)\n(?:(?:\.\.\.|…) ?)?|\n", " ", "\n".join(turn.text for turn in passage))


def cue_lines(cues: Sequence[Cue], groups: Sequence[Sequence[Turn]], translations: Iterable[str]) -> list[list[str]]:
    """Return the lines of each cue. A cue gets the share of a translation that it had of the source."""
    lines: list[list[str]] = [[] for _ in cues]
    for passage, translation in zip(groups, translations, strict=True):
        parts = _divided(translation, [len(turn.text) + 1 for turn in passage])
        for number, turn in enumerate(passage):
            part = parts[min(number, len(parts) - 1)]  # with too few words, the last stay on the screen
            lines[turn.cue] += (turn.before + "\n".join(_divided(part, [1] * turn.lines)) + turn.after).splitlines()
    for number, rolled in enumerate(_rolled_lines(cues)):
        if rolled:
            lines[number] = lines[number - 1][-rolled:] + lines[number]
    return lines


def _shown_lines(cue: Cue) -> list[str]:
    """The times of single words are left out, since the translation has other words."""
    return [shown for line in cue.lines if (shown := _WORD_TIME.sub(r"\1", line).strip())]


def _rolled_lines(cues: Sequence[Cue]) -> list[int]:
    """For each cue, the number of its first lines that are the last of the cue before it."""
    counts = [0] * len(cues)
    for number, (before, cue) in enumerate(pairwise(cues), 1):
        if cue.start - before.end <= LONGEST_ROLLING_PAUSE:
            old, new = _shown_lines(before), _shown_lines(cue)
            counts[number] = max((n for n in range(1, len(new) + 1) if old[-n:] == new[:n]), default=0)
    return counts


def _turns(number: int, lines: Sequence[str]) -> Iterator[Turn]:
    starts = [
        position
        for position, line in enumerate(lines)
        if not position or _NEW_TURN.match(line) or _END_OF_SUNG_LINE.search(lines[position - 1])
    ]
    for start, end in pairwise([*starts, len(lines)]):
        text = regex.sub(r"</(\w+)> <\1>", " ", " ".join(lines[start:end]))
        before, words, after = (part for part in _WRAPPED.fullmatch(text).groups() if part is not None)
        yield Turn(number, before, words.strip(), after, end - start, bool(_NEW_TURN.match(text)))


def _goes_on(passage: Sequence[Turn], turn: Turn, language: str) -> bool:
    before, after = ("".join(part.read_as for part in parse(one.text)).strip() for one in (passage[-1], turn))
    if not all(any(map(str.isalpha, text)) for text in (before, after)):
        return False
    if turn.is_new or _END_OF_SUNG_LINE.search(passage[-1].text):
        return False
    if sum(len(one.text) for one in [*passage, turn]) > LONGEST_PASSAGE or after.startswith(("[", "(")):
        return False
    if before.endswith(("...", "…")):
        return after.lstrip(".… ")[:1].islower()
    if is_in_capitals(before) != is_in_capitals(after):
        return False
    if before.endswith("."):  # which may be that of an abbreviation or an ordinal
        return len(before) not in sentence_ends(f"{before} {after[0].upper()}{after[1:]}", language)
    return not _SENTENCE_END.search(before)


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
    whole = [(0, 3)] if _NEW_SPEAKER.match(text) else []
    openings = {}
    start = 0
    for part in parse(text):
        end = start + len(part.typed)
        if part.kind == Kind.OPENING:
            openings[part.name] = start
        if part.kind != Kind.WORDS:
            whole.append((openings.pop(part.name, start) if part.kind == Kind.CLOSING else start, end))
        start = end
    return [gap.start() for gap in _GAP.finditer(text) if not any(start < gap.start() < end for start, end in whole)]
