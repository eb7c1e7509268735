"""Joining the cues of subtitles into whole sentences, and dividing their translations between the same cues.

A cue holds one turn for each of its speakers. A passage is a run of turns that is translated as one text.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import regex

from hf_mlmt.model.text.capitals import is_in_capitals
from hf_mlmt.model.text.parts import UNSPACED, Kind, parse
from hf_mlmt.model.text.sentence_ends import sentence_ends

# No sentence continues after a pause of more than this many seconds.
LONGEST_PAUSE = 3.0
# Rolling captions repeat a line of the previous cue, within this many seconds.
LONGEST_ROLLING_PAUSE = 0.1
# A passage has at most this many characters, since captions without punctuation would never end.
LONGEST_PASSAGE = 400
# A cut after punctuation is preferred to a cut that is up to this many characters nearer to the ideal place.
PUNCTUATION_BONUS = 8
_PAUSING_PUNCTUATION = ",.;:!?、。，"

_TAGS = r"(?:<[^<>]*>|\{\\[^{}]*\})*"
_SPEAKER_NAME = r"\p{Lu}[\p{Lu}\d.'’-]+(?: [\p{Lu}\d#.'’-]+){0,2}: "
_NEW_SPEAKER = regex.compile(rf"{_TAGS}(?:[-–—]|>>|&gt;&gt;|<v[ .])")
# A turn begins with the mark of a new speaker, with the mark of a song, or with a name.
_NEW_TURN = regex.compile(rf"{_NEW_SPEAKER.pattern}|{_TAGS}(?:[♪♫♬]|# |{_SPEAKER_NAME}|\p{{Lu}}\p{{Ll}}+: \p{{Lu}})")
_END_OF_SUNG_LINE = regex.compile(rf"(?:[♪♫♬]| #){_TAGS}$")
_SENTENCE_END = regex.compile(r"""(?:[.!?…؟।。！？។။།]["'”’»」』]*|[\])])$""")
# These are the styles of a whole turn. A style that ends within the text belongs to its words, and does not match.
_STYLES = r"(?:(?!\{\\[ibus]1\}.*\{\\[ibus]0\}.)\{\\[^{}]*\}|<v[ .][^<>]*>)*"
_OPTIONAL_NAME = rf"(?:(?:- ?|>> )?{_SPEAKER_NAME})?"
# Either alternative has three groups: what stands before a turn's words, the words, and what stands after them.
# The first is for words without tags of their own.
_WRAPPED_WORDS = regex.compile(
    rf"({_STYLES}(?:<[a-zA-Z][^<>]*>)*{_OPTIONAL_NAME})([^<>]*?)((?:</[^<>]*>)*)"
    rf"|({_STYLES}{_OPTIONAL_NAME})(.*?)(</v>|)"
)
_TAG_REOPENED_ON_NEXT_LINE = regex.compile(r"</(\w+)> <\1>")
# This matches the break between two turns, with the dots that only say that the sentence continues.
_BREAK_BETWEEN_TURNS = regex.compile(r"(?:\.\.\.|…)\n(?:(?:\.\.\.|…) ?)?|\n")
_TIME_OF_WORD = regex.compile(r"<[\d:.]{9,}>(?:<c>([^<>]*)</c>)?")
# This matches a space that a line may break at, or the place between two characters of a script without spaces.
_GAP_BETWEEN_WORDS = regex.compile(rf" (?![!?:;»♪♫♬])(?<![♪♫♬] )|(?<=[{UNSPACED}、。，！？])(?=[{UNSPACED}])")


@dataclass(frozen=True)
class Cue:
    """The text that is on the screen between two times.

    Attributes:
        start: When the text appears, in seconds.
        end: When the text disappears, in seconds.
        lines: The lines of the text.
        line_number: The number of the first of those lines in the file.
        voice: The style and the speaker, if the format names them. No sentence continues in another voice.
    """

    start: float
    end: float
    lines: list[str]
    line_number: int
    voice: str = ""


@dataclass(frozen=True)
class Turn:
    """What one speaker says in one cue.

    Attributes:
        cue_index: The index of the cue.
        before: The tags that open before the whole turn, and the speaker's name. They stay with their cue.
        text: The words to translate.
        after: The tags that close after the whole turn.
        line_count: The number of lines that the turn takes on the screen.
        is_marked_as_new: Whether the turn is marked as another speaker's, or as a line of a song.
    """

    cue_index: int
    before: str
    text: str
    after: str
    line_count: int
    is_marked_as_new: bool


def passages(cues: Sequence[Cue], language: str) -> list[list[Turn]]:
    """Group the turns of all cues into passages, so that no sentence spans two passages."""
    groups: list[list[Turn]] = []
    for cue_index, (cue, repeated) in enumerate(zip(cues, repeated_line_counts(cues), strict=True)):
        new_lines = _shown_lines(cue)[repeated:]
        for position, turn in enumerate(_turns(cue_index, new_lines)):
            # Only the first turn of a cue can continue a passage.
            if groups and position == 0:
                passage = groups[-1]
                previous = cues[passage[-1].cue_index]
                follows = abs(cue.start - previous.end) <= LONGEST_PAUSE and cue.voice == previous.voice
                if follows and _continues(passage, turn, language):
                    passage.append(turn)
                    continue
            groups.append([turn])
    return groups


def text_of(passage: Sequence[Turn]) -> str:
    """Return a passage as one text."""
    return _BREAK_BETWEEN_TURNS.sub(" ", "\n".join(turn.text for turn in passage))


def cue_lines(cues: Sequence[Cue], groups: Sequence[Sequence[Turn]], translations: Iterable[str]) -> list[list[str]]:
    """Return the translated lines of each cue. A turn gets the share of a translation that it had of the source."""
    lines: list[list[str]] = [[] for _ in cues]
    for passage, translation in zip(groups, translations, strict=True):
        shares = _divide(translation, [len(turn.text) + 1 for turn in passage])
        for index, turn in enumerate(passage):
            # If there are too few words for all the turns, the last words stay on the screen.
            share = shares[min(index, len(shares) - 1)]
            wrapped = "\n".join(_divide(share, [1] * turn.line_count))
            lines[turn.cue_index] += (turn.before + wrapped + turn.after).splitlines()
    for cue_index, repeated in enumerate(repeated_line_counts(cues)):
        if repeated:
            lines[cue_index] = lines[cue_index - 1][-repeated:] + lines[cue_index]
    return lines


def _shown_lines(cue: Cue) -> list[str]:
    """Return the lines that have text. The times of single words are removed, since a translation has other words."""
    lines = [_TIME_OF_WORD.sub(r"\1", line).strip() for line in cue.lines]
    return [line for line in lines if line]


def repeated_line_counts(cues: Sequence[Cue]) -> list[int]:
    """Return for each cue how many of its first lines repeat the last lines of the previous cue."""
    counts = [0] * len(cues)
    for cue_index, (previous, cue) in enumerate(pairwise(cues), 1):
        if cue.start - previous.end > LONGEST_ROLLING_PAUSE:
            continue
        previous_lines = _shown_lines(previous)
        lines = _shown_lines(cue)
        for count in range(1, len(lines) + 1):
            if previous_lines[-count:] == lines[:count]:
                counts[cue_index] = count
    return counts


def _turns(cue_index: int, lines: Sequence[str]) -> Iterator[Turn]:
    starts = []
    for index, line in enumerate(lines):
        if index == 0 or _NEW_TURN.match(line) or _END_OF_SUNG_LINE.search(lines[index - 1]):
            starts.append(index)
    for start, end in pairwise([*starts, len(lines)]):
        text = _TAG_REOPENED_ON_NEXT_LINE.sub(" ", " ".join(lines[start:end]))
        groups = _WRAPPED_WORDS.fullmatch(text).groups()
        before, words, after = (group for group in groups if group is not None)
        yield Turn(cue_index, before, words.strip(), after, end - start, bool(_NEW_TURN.match(text)))


def _continues(passage: Sequence[Turn], turn: Turn, language: str) -> bool:
    """Return whether a turn continues the last sentence of a passage."""
    before = _spoken_text(passage[-1])
    after = _spoken_text(turn)
    if not _has_letter(before) or not _has_letter(after):
        return False
    if turn.is_marked_as_new or _END_OF_SUNG_LINE.search(passage[-1].text):
        return False
    if sum(len(earlier.text) for earlier in passage) + len(turn.text) > LONGEST_PASSAGE:
        return False
    if after.startswith(("[", "(")):  # Brackets describe a sound.
        return False
    if before.endswith(("...", "…")):
        return after.lstrip(".… ")[:1].islower()
    if is_in_capitals(before) != is_in_capitals(after):
        return False
    if before.endswith("."):
        # The full stop may belong to an abbreviation or an ordinal.
        joined = f"{before} {after[0].upper()}{after[1:]}"
        return len(before) not in sentence_ends(joined, language)
    return not _SENTENCE_END.search(before)


def _spoken_text(turn: Turn) -> str:
    return "".join(part.read_as for part in parse(turn.text)).strip()


def _has_letter(text: str) -> bool:
    return any(character.isalpha() for character in text)


def _divide(text: str, sizes: Sequence[int]) -> list[str]:
    """Cut a text between words into parts in about these proportions, or into fewer if it has too few words."""
    places = _places_to_cut(text)
    cuts = [0]
    for index, size_so_far in enumerate(accumulate(sizes[:-1])):
        if not places:
            break
        # The last places are saved for the cuts that are still to come, if there are enough.
        cuts_to_come = len(sizes) - 2 - index
        candidates = places[: max(1, len(places) - cuts_to_come)]
        cut = _best_cut(text, candidates, ideal=len(text) * size_so_far / sum(sizes))
        cuts.append(cut)
        places = [place for place in places if place > cut]
    return [text[start:end].strip() for start, end in pairwise([*cuts, len(text)])]


def _best_cut(text: str, places: Sequence[int], ideal: float) -> int:
    def cost(place: int) -> float:
        bonus = PUNCTUATION_BONUS if text[place - 1] in _PAUSING_PUNCTUATION else 0
        return abs(place - ideal) - bonus

    return min(places, key=cost)


def _places_to_cut(text: str) -> list[int]:
    """Return the gaps between words, except those that would part a pair of tags, or a dash from its first word."""
    unbreakable = [(0, 3)] if _NEW_SPEAKER.match(text) else []
    opened_at = {}
    start = 0
    for part in parse(text):
        end = start + len(part.typed)
        if part.kind == Kind.OPENING:
            opened_at[part.name] = start
        if part.kind == Kind.CLOSING:
            unbreakable.append((opened_at.pop(part.name, start), end))
        elif part.kind != Kind.WORDS:
            unbreakable.append((start, end))
        start = end
    gaps = [gap.start() for gap in _GAP_BETWEEN_WORDS.finditer(text)]
    return [gap for gap in gaps if not any(start < gap < end for start, end in unbreakable)]
