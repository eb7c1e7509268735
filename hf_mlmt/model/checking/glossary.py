"""A glossary: finding its terms in a source, and their wanted translations in a target."""

import html
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import regex

from ..errors import UserError
from ..text.capitals import in_capitals, is_in_capitals, with_capital
from ..text.parts import Kind, Part
from ..text.values import WITHOUT_SPACES

_IN_TERM_WORD = rf"(?:(?![{WITHOUT_SPACES}])[\p{{L}}\p{{M}}\p{{N}}_\u00ad\u200c\u200d])"
# A hyphen joins words into one. Any other character, such as a Chinese one, is a word by itself.
_TERM_WORD = regex.compile(rf"{_IN_TERM_WORD}+(?:-{_IN_TERM_WORD}+)*|\S\p{{M}}*")
_SAME_IN_TERMS = str.maketrans({"’": "'", "\u00ad": None, "İ": "i"})
# An inflected form has its word's stem, which is the word without its last vowels, and a short ending.
_LAST_VOWELS = "aeiouyаеиоуыэюяіьйαεηιουως"
SHORTEST_STEM = 3
LONGEST_ENDING = 3


class Term(NamedTuple):
    """A term in a source.

    Attributes:
        start: The index of its first character in the text that a reader sees.
        end: The index after its last.
        translations: The wanted translations. Any of them will do, and the first is preferred.
    """

    start: int
    end: int
    translations: tuple[str, ...]

    def is_respected_in(self, translation: str) -> bool:
        """Return whether a translation has a wanted translation, or an inflected form of one."""
        words = _compound_parts(translation)
        ignores_case = is_in_capitals(translation)
        for wanted in map(_compound_parts, self.translations):
            for start in range(len(words) - len(wanted) + 1):
                side_by_side = zip(words[start : start + len(wanted)], wanted, strict=True)
                if all(_is_form_of(word, wanted_word, ignores_case) for word, wanted_word in side_by_side):
                    return True
        return False


class Glossary:
    """Terms of one source language, with their wanted translations.

    A term is found as whole words. Its small letters match either case, and its capitals only capitals.
    """

    def __init__(self, entries: Mapping[str, str] | Iterable[tuple[str, str]]) -> None:
        # Each term is found by its words in lower case, and then by its own spelling.
        self._entries: dict[tuple[str, ...], dict[tuple[str, ...], list[str]]] = {}
        self._lengths: dict[str, set[int]] = {}
        for term, translation in entries.items() if isinstance(entries, Mapping) else entries:
            if not all(isinstance(text, str) and text.strip() for text in (term, translation)):
                raise UserError(f"A glossary maps text to text, but this one maps {term!r} to {translation!r}.")
            words = tuple(map(_normalized_word, _TERM_WORD.findall(term)))
            key = tuple(map(_folded, words))
            self._entries.setdefault(key, {}).setdefault(words, []).append(" ".join(translation.split()))
            self._lengths.setdefault(key[0], set()).add(len(key))

    def terms_in(self, parts: Sequence[Part]) -> list[Term]:
        """Return a sentence's terms in their order. Of two that overlap, the longer is taken."""
        matches = list(_TERM_WORD.finditer("".join(map(_seen_text, parts))))
        words = tuple(_normalized_word(match[0]) for match in matches)
        keys = tuple(map(_folded, words))
        candidates = []
        for first, key in enumerate(keys):
            for length in self._lengths.get(key, ()):
                span = slice(first, first + length)
                translations = self._translations(keys[span], words[span]) if span.stop <= len(keys) else ()
                if translations:
                    candidates.append(Term(matches[first].start(), matches[span.stop - 1].end(), translations))

        terms = []
        taken: set[int] = set()
        for term in sorted(candidates, key=lambda term: term.start - term.end):
            characters = range(term.start, term.end)
            if taken.isdisjoint(characters):
                taken.update(characters)
                terms.append(term)
        return sorted(terms)

    def _translations(self, key: tuple[str, ...], words: tuple[str, ...]) -> tuple[str, ...]:
        """Return the translations of the spelling that fits best, as `IT` fits `IT` better than `it` does."""
        by_spelling = self._entries.get(key, {})
        fitting = [spelling for spelling in by_spelling if all(map(_has_capitals_of, words, spelling))]
        return tuple(by_spelling[min(fitting)]) if fitting else ()


def with_terms_as_values(parts: Sequence[Part], terms: Sequence[Term], language: str) -> list[Part]:
    """Return a sentence in which these terms are values, whose text is the wanted translation in `language`."""
    seen = "".join(map(_seen_text, parts))
    edges = sorted({edge for term in terms for edge in (term.start, term.end)})
    replaced = []
    waiting = list(terms)
    inside: list[Part] = []
    for start, end, part in _cut_at(parts, edges):
        if not waiting or start < waiting[0].start or (part.is_markup and start == waiting[0].start):
            replaced.append(part)
            continue
        if part.is_markup and not html.unescape(part.typed).isspace():
            inside.append(part)
        if end == waiting[0].end:
            value = Part(Kind.VALUE, _in_case_of_source(waiting.pop(0), seen, language))
            # Markup that began or ended inside the term now goes around it.
            replaced += [markup for markup in inside if markup.kind == Kind.OPENING]
            replaced += [value, *(markup for markup in inside if markup.kind != Kind.OPENING)]
            inside = []
    return replaced


def _seen_text(part: Part) -> str:
    """Return what a reader sees of a part. A line break or a no-break space keeps two words apart."""
    return " " if part.kind in (Kind.MARKUP, Kind.BREAK) else part.read_as


def _cut_at(parts: Sequence[Part], edges: Sequence[int]) -> Iterator[tuple[int, int, Part]]:
    """Yield the parts, with the words cut at these positions, each after its start and its end."""
    ends = accumulate(len(_seen_text(part)) for part in parts)
    for part, end in zip(parts, ends, strict=True):
        start = end - len(_seen_text(part))
        cuts = [edge for edge in edges if start < edge < end]
        for left, right in zip([start, *cuts], [*cuts, end], strict=True):
            yield left, right, part._replace(typed=part.typed[left - start : right - start]) if cuts else part


def _in_case_of_source(term: Term, source: str, language: str) -> str:
    wanted = term.translations[0]
    others = source[: term.start] + source[term.end :]
    if not any(map(str.isalpha, others)):  # The term is all of the source, as on a button.
        return with_capital(wanted, language) if source[term.start].isupper() else wanted
    return in_capitals(wanted, language) if is_in_capitals(source) else wanted


def _normalized_word(word: str) -> str:
    return unicodedata.normalize("NFC", word)


def _folded(word: str) -> str:
    return word.translate(_SAME_IN_TERMS).casefold()


def _compound_parts(text: str) -> list[str]:
    return [_normalized_word(word) for word in _TERM_WORD.findall(text.replace("-", " - "))]


def _has_capitals_of(word: str, spelling: str) -> bool:
    return all(letter.isupper() for letter, wanted in zip(word, spelling, strict=False) if wanted.isupper())


def _is_form_of(word: str, wanted: str, ignores_case: bool) -> bool:
    if not (ignores_case or _has_capitals_of(word, wanted)):
        return False
    word = _folded(word)
    wanted = _folded(wanted)
    if word == wanted:
        return True
    stem = _without_marks(wanted).rstrip(_LAST_VOWELS)
    if len(stem) < SHORTEST_STEM:
        stem = _without_marks(wanted)
    plain = _without_marks(word)
    # A mark may change along with the ending, as in `Bücher`. By itself, that is another spelling.
    if plain == _without_marks(wanted) or len(stem) < SHORTEST_STEM or not plain.startswith(stem):
        return False
    ending = plain.removeprefix(stem)
    return len(ending) <= LONGEST_ENDING and not any(map(str.isdigit, ending))


def _without_marks(word: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter))
