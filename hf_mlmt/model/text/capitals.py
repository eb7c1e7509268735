"""Changing text in capitals, which a model has hardly seen, into ordinary text and back."""

import re

from .ids import CountSubwords

# In these languages, i and I are different letters.
_DOTTED_I = ("tr", "az", "crh")
# This matches a word, but neither the end of a contraction nor a stand-in.
_LETTERS = re.compile(r"(?<![^\W\d_]['’])[^\W\d_]+(?!\w)")
_SENTENCE_START = re.compile(r"(?:^|[.!?] )\W*$")
_LOWERCASED_STAND_IN = re.compile(r"x(?=\d)")


def is_in_capitals(text: str) -> bool:
    """Return whether a text has several letters, and all are capitals."""
    letters = [character for character in text if character.isalpha() and character != "ß"]
    return len(letters) > 1 and all(map(str.isupper, letters))


def in_capitals(text: str, language: str) -> str:
    """Return a text in capitals."""
    if language in _DOTTED_I:
        text = text.replace("i", "İ")
    return text.upper()


def with_capital(text: str, language: str) -> str:
    """Return a text as it begins a sentence. A first word with a capital of its own, such as iPhone, stays."""
    first_word = text.partition(" ")[0]
    return in_capitals(text[0], language) + text[1:] if first_word.islower() else text


def in_usual_case(text: str, language: str, count_subwords: CountSubwords) -> str:
    """Return a text of the same length, with each word in the case that takes the fewest subwords.

    That gives names, abbreviations and German nouns their capitals without a list of them.
    """
    lowercase = _in_lowercase(text, language)
    spans = [match.span() for match in _LETTERS.finditer(text)]
    # Each word may be written in lowercase, with a capital, or in capitals.
    spellings = [
        (lowercase[start:end], text[start] + lowercase[start + 1 : end], text[start:end]) for start, end in spans
    ]
    distinct = list(set().union(*spellings))
    subword_counts = dict(zip(distinct, count_subwords(distinct), strict=True))

    characters = list(lowercase)
    previous_start = 0
    for (start, end), choices in zip(spans, spellings, strict=True):
        starts_sentence = _SENTENCE_START.search(text, previous_start, start)
        is_english_i = language == "en" and choices[0] == "i"
        allowed = choices[1:] if starts_sentence or is_english_i else choices
        characters[start:end] = min(allowed, key=subword_counts.__getitem__)
        previous_start = start
    return _LOWERCASED_STAND_IN.sub("X", "".join(characters))


def _in_lowercase(text: str, language: str) -> str:
    if language in _DOTTED_I:
        text = text.replace("I", "ı")
    # `lower` would turn İ into two characters.
    return text.replace("İ", "i").lower()
