"""An attempt at translating a segment. If the model damages it, the next attempt keeps more from the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import regex

from ..text.capitals import in_usual_case, is_in_capitals, with_capital
from ..text.cleaning import clean
from ..text.coverage import Coverage
from ..text.ids import subword_counter
from ..text.masking import ANY_STAND_IN, Masked, mask_sentence
from ..text.parts import Kind, as_typed, parse
from ..text.segments import Segment, base_language
from ..text.values import ProtectionLevel
from .glossary import Term, with_terms_as_values

# A name may have this many letters that the tokenizer cannot read. Any more are a text in another script.
LONGEST_NAME = 12
MOST_WORDS_IN_NAME = 2
# This matches a letter of a word, but no letter of a code such as A17.
_WORD_LETTER = regex.compile(r"(?<!\w)(?![A-Za-z_]++[0-9]\w*+)\w*?\p{L}")


class Attempt(NamedTuple):
    """A segment at one level of protection.

    Attributes:
        number: The segment's index in its window.
        original: The segment as it was given, with its parts.
        level: How much is kept from the model.
        masked: What the model gets, and what was taken out.
        was_in_capitals: Whether the model gets ordinary case in place of capitals.
        loses_text: Whether the tokenizer cannot carry all of the original.
        capitalized: The glossary's translations among its values that get a capital if they begin the translation.
    """

    number: int
    original: Segment
    level: ProtectionLevel
    masked: Masked
    was_in_capitals: bool = False
    loses_text: bool = False
    capitalized: tuple[str, ...] = ()

    @property
    def segment(self) -> Segment:
        """The segment with the text that the model sees."""
        return Segment(self.masked.text, self.original.language, self.original.place, self.original.source)

    def masked_for(self, translation: str) -> Masked:
        """Return what was taken out of the segment, in the case that it needs in a translation."""
        first = ANY_STAND_IN.match(translation)
        value = self.masked.values.get(first[1]) if first else None
        if not (first and value and value.typed in self.capitalized):
            return self.masked
        value = value._replace(typed=with_capital(value.typed, base_language(self.original.language)))
        return replace(self.masked, values=self.masked.values | {first[1]: value})


@dataclass(frozen=True)
class Protection:
    """Makes the attempts for one model. If it is off, the model gets each text as it is, and there is one attempt."""

    coverage: Coverage
    is_on: bool

    def attempt(
        self,
        number: int,
        segment: Segment,
        level: ProtectionLevel = ProtectionLevel.STAND_INS,
        loses_text: bool = False,
    ) -> Attempt:
        """Return the attempt at a segment at one level."""
        if not self.is_on:
            return Attempt(number, segment, level, Masked(clean(segment.text)))
        parts = parse(segment.text) if segment.parts is None else segment.parts
        masked = mask_sentence(parts, level, self.coverage.reads if loses_text else None)
        was_in_capitals = is_in_capitals(masked.words)
        if was_in_capitals:
            count_subwords = subword_counter(self.coverage.tokenizer, self.coverage.config)
            masked = replace(masked, text=in_usual_case(masked.text, base_language(segment.source), count_subwords))
        return Attempt(number, segment._replace(parts=parts), level, masked, was_in_capitals, loses_text)

    def next_attempt(self, failed: Attempt) -> Attempt:
        """Return the attempt at the next level that gives the model another text, or else at the last level."""
        level = ProtectionLevel(failed.level + 1)
        attempt = self.attempt(failed.number, failed.original, level, failed.loses_text)
        attempt = attempt._replace(capitalized=failed.capitalized)
        if attempt.masked.text == failed.masked.text and not self.is_last(attempt):
            return self.next_attempt(attempt)
        return attempt

    def attempt_with_terms(self, failed: Attempt, terms: Sequence[Term]) -> Attempt:
        """Return an attempt in which these terms have stand-ins, which then become their wanted translations."""
        original = failed.original
        parts = with_terms_as_values(original.parts or (), terms, base_language(original.language))
        segment = original._replace(text=as_typed(parts), parts=parts)
        attempt = self.attempt(failed.number, segment, failed.level, failed.loses_text)
        first_letter = next(filter(str.isalpha, failed.masked.words), "")
        if failed.capitalized or first_letter.isupper():
            return attempt._replace(capitalized=(*failed.capitalized, *(term.translations[0] for term in terms)))
        return attempt

    def is_last(self, attempt: Attempt) -> bool:
        """Return whether no attempt can follow this one, so that any translation must be accepted."""
        return not self.is_on or attempt.level == ProtectionLevel.REMOVED

    def has_words(self, attempt: Attempt) -> bool:
        """Return whether anything is left for the model to translate."""
        if not self.is_on:
            return bool(attempt.masked.text)
        return bool(_WORD_LETTER.search(attempt.masked.words))

    def is_unreadable(self, attempt: Attempt, ids: list[int]) -> bool:
        """Return whether the model got an unknown token, or most of the text had to be kept from it."""
        if self.coverage.unknown_id in ids:
            return self.has_words(attempt)
        if not attempt.loses_text:
            return False
        words = "".join(part.read_as for part in attempt.original.parts or () if part.kind == Kind.WORDS)
        letters = [character for character in words if character.isalpha()]
        lost = sum(not self.coverage.reads(letter) for letter in letters)
        is_lost_sentence = lost == len(letters) and len(words.split()) > MOST_WORDS_IN_NAME
        return is_lost_sentence or lost > max(LONGEST_NAME, len(letters) / 2)
