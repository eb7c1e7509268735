"""Text in capitals, which a model has hardly seen, as ordinary text and back."""

import re
from collections.abc import Callable, Sequence

_DOTTED_I = ("tr", "az", "crh")  # languages in which i and I are different letters
_LETTERS = re.compile(r"(?<![^\W\d_]['’])[^\W\d_]+(?!\w)")  # not the end of a contraction, and not a stand-in
_SENTENCE_START = re.compile(r"(?:^|[.!?] )\W*$")


def is_in_capitals(text: str) -> bool:
    """Return whether a text has several letters, and all are capitals."""
    letters = [character for character in text if character.isalpha() and character != "ß"]
    return len(letters) > 1 and all(map(str.isupper, letters))


def in_capitals(text: str, language: str) -> str:
    """Return a text in capitals."""
    return (text.replace("i", "İ") if language in _DOTTED_I else text).upper()


def in_usual_case(text: str, language: str, count_pieces: Callable[[Sequence[str]], list[int]]) -> str:
    """Return a text of the same length, with each word in the case that the vocabulary has the fewest pieces for.

    That gives names, abbreviations and German nouns their capitals, with no list of them.
    """
    lower = (text.replace("I", "ı") if language in _DOTTED_I else text).replace("İ", "i").lower()
    words = [found.span() for found in _LETTERS.finditer(text)]
    forms = [(lower[start:end], text[start] + lower[start + 1 : end], text[start:end]) for start, end in words]
    distinct = list({form for choices in forms for form in choices})
    pieces, characters = dict(zip(distinct, count_pieces(distinct), strict=True)), list(lower)
    for (start, end), choices in zip(words, forms, strict=True):
        needs_capital = _SENTENCE_START.search(text[:start]) or (language, choices[0]) == ("en", "i")
        characters[start:end] = min(choices[1:] if needs_capital else choices, key=pieces.__getitem__)
    return re.sub(r"x(?=\d)", "X", "".join(characters))  # the stand-ins
