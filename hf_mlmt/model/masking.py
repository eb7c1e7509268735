"""A sentence as the model gets it, without what must not be translated, and the way back from its translation."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import count

from torch import Tensor

from .cleaning import clean
from .placement import Markup, Placement, by_position, word_spans
from .spans import Span, find_spans, line_start, long_numbers

STAND_IN = "X{}"
_STAND_IN = re.compile(r"X ?(\d+)")


class Caution(IntEnum):
    """How much is kept from the model. A sentence that it damages is translated again with the next."""

    STAND_INS = 0  # for placeholders, addresses and code
    NUMBERS_TOO = 1
    REMOVED = 2  # all are taken out, and put back as tags are


@dataclass(frozen=True)
class Masked:
    start: str  # indentation and list markers
    text: str
    stand_ins: dict[str, str]  # by their numbers
    markup: list[Markup]

    @staticmethod
    def of(sentence: str, caution: Caution) -> "Masked":
        """Take out of a sentence what must not be translated."""
        start = line_start(sentence)
        spans = _spans(rest := sentence[len(start) :], caution)
        unused = (str(number) for number in count(1) if str(number) not in _STAND_IN.findall(rest))
        text, stand_ins, places = "", {}, list[int]()
        for span, before in zip([*spans, None], _between(rest, spans), strict=True):
            if before.startswith(tuple(".,;:!?)")):  # no space is left before it
                places = [min(place, len(text.rstrip())) for place in places]
                text = text.rstrip()
            text = _continued(text, before)
            places.append(len(text))
            if span and span.kind == "value":
                stand_ins[number := next(unused)] = rest[span.start : span.end]
                text += STAND_IN.format(number)
            elif span and span.kind == "markup" and text[-1:].isalnum() and rest[span.end : span.end + 1].isalnum():
                text += " "
        return Masked(start, text.rstrip(), stand_ins, _nested(rest, spans, places, text.rstrip()))

    @property
    def words(self) -> str:
        """The text without the stand-ins."""
        return _STAND_IN.sub(lambda found: "" if found[1] in self.stand_ins else found[0], self.text)

    @property
    def needs_alignment(self) -> bool:
        return not all(one.is_at_the_ends_of(self.text) for one in self.markup)

    def is_intact_in(self, translation: str) -> bool:
        """Return whether a translation has each stand-in and each long number exactly as often as the source."""
        if self.stand_ins and Counter(_STAND_IN.findall(translation)) != Counter(_STAND_IN.findall(self.text)):
            return False
        wanted, found = (Counter(one.digits for one in long_numbers(text)) for text in (self.text, translation))
        return all(found[digits] == times for digits, times in wanted.items())

    def restored(self, translation: str, alignment: Tensor | None, recase: Callable[[str], str]) -> str:
        """Return a translation with all that was taken out. `recase` is applied to the model's own words."""

        def filled(text: str) -> str:
            return _STAND_IN.sub(lambda found: self.stand_ins.get(found[1], found[0]), recase(text))

        insertions = []
        if self.markup:
            alignment = by_position(self.text, translation) if alignment is None else alignment
            placement = Placement(self.text, translation, self._with_stand_ins(alignment, translation))
            insertions = placement.insertions(self.markup)
        text, done = self.start, 0
        for position, inserted in insertions:
            text, done = text + filled(translation[done:position]) + inserted, position
        return text + filled(translation[done:])

    def _with_stand_ins(self, alignment: Tensor, translation: str) -> Tensor:
        """A word that is a stand-in, or a long number, is known to come from itself and from nothing else."""
        alignment, source_words = alignment.clone(), [self.text[a:b] for a, b in word_spans(self.text)]
        for row, word in enumerate(translation[a:b] for a, b in word_spans(translation)):
            if source_words.count(word) == 1 and (_STAND_IN.fullmatch(word) or long_numbers(word)):
                alignment[:, source_words.index(word)], alignment[row] = 0, 0
                alignment[row, source_words.index(word)] = 1
        return alignment


def _spans(text: str, caution: Caution) -> list[Span]:
    spans = list(find_spans(text))
    if caution >= Caution.NUMBERS_TOO:
        for start, between in zip([0, *(span.end for span in spans)], _between(text, spans), strict=True):
            spans.extend(Span(start + one.start, start + one.end, "value") for one in long_numbers(between))
    joined: list[Span] = []
    for span in sorted(spans):  # as in {day}/{month}, which a model would take apart
        if (
            joined
            and joined[-1].kind == span.kind == "value"
            and re.fullmatch(r"[-/:._]?", text[joined[-1].end : span.start])
        ):
            span = span._replace(start=joined.pop().start)
        joined.append(span)
    if caution < Caution.REMOVED:
        return joined
    return [span._replace(kind="markup") if span.kind == "value" else span for span in joined]


def _between(text: str, spans: Sequence[Span]) -> list[str]:
    starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def _continued(text: str, more: str) -> str:
    """Append cleaned text, with no space left over from what was taken out between the two."""
    words = clean(more)
    if text and more[:1].isspace() and not text.endswith(" "):
        text += " "
    return text + words + " " * bool(words and more[-1].isspace())


def _nested(sentence: str, spans: Sequence[Span], places: Sequence[int], text: str) -> list[Markup]:
    """Return the markup as a tree. `places` has each span's position in `text`, which is what is left of it."""
    found: list[tuple[Span, Markup]] = []
    for span, place in zip(spans, places, strict=False):
        if span.kind == "value":
            continue
        spaces = sentence[: span.start][-1:].isspace(), sentence[span.end :][:1].isspace()
        place = min(place, len(text))
        openings = [n for n, (other, _) in enumerate(found) if (other.kind, other.name) == ("opening", span.name)]
        if span.kind != "closing" or not openings:
            found.append((span, Markup(sentence[span.start : span.end], place, place, None, spaces)))
            continue
        (opened, pair), inside = found[openings[-1]], [one for _, one in found[openings[-1] + 1 :]]
        if text[pair.start : place].strip():
            pair = Markup(pair.opening, pair.start, place, sentence[span.start : span.end], pair.spaces, inside)
        else:  # it has no words, and moves as one thing
            pair = Markup(sentence[opened.start : span.end], pair.start, pair.start, None, (pair.spaces[0], spaces[1]))
        found[openings[-1] :] = [(opened._replace(kind="markup"), pair)]
    return [one for _, one in found]
