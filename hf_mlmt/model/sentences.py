"""Translating a paragraph or a document sentence by sentence, in its own layout."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import tee
from typing import NamedTuple

_NO_SPACES = ("ja", "zh", "cmn", "yue")  # between sentences
_END = re.compile(r"[.!?…\u061f\u06d4\u0964\u1362]+[\"'”“’»)]*\s+|[\u3002\uff01\uff1f]+[\u300d\u300f”\uff09]*")
_ABBREVIATION = re.compile(r"(?:^|[\s.(])(?:\w|\d\d|Mrs?|Ms|Dr|Prof|St|Sra?|Nr|No|vs|ca|bzw)\.\s+$")


class Segment(NamedTuple):
    text: str
    language: str | None  # to translate into
    place: str  # for messages
    source: str | None = None  # the language of the text


Translate = Callable[[Iterable[Segment]], Iterator[list[str]]]  # each segment's translations, in order


def by_sentence(translate: Translate) -> Translate:
    """Make a translator split its input. A line break always ends a sentence, and all white space is kept."""

    def split(document: Segment) -> tuple[Segment, list[str], list[str]]:
        return document, *_cut(document.text, (document.source or "en").partition("-")[0])

    def translate_documents(documents: Iterable[Segment]) -> Iterator[list[str]]:
        ahead, behind = tee(map(split, documents))
        # A document with no sentence sends a blank, so that the engine never reads far ahead for one.
        found = translate(whole._replace(text=text) for whole, sentences, _ in ahead for text in sentences or [""])
        for document, sentences, gaps in behind:
            alternatives = zip(*(next(found) for _ in sentences or [""]), strict=True)
            if (document.language or "").partition("-")[0] not in _NO_SPACES:
                gaps[1:-1] = [gap or " " for gap in gaps[1:-1]]
            yield [gaps[0] + "".join(map(str.__add__, texts, gaps[1:])) for texts in alternatives]
        next(found, None)  # raises the error that ended the input, if one did

    return translate_documents


@cache
def _splitter() -> Callable[[str, str], Iterable[str]]:
    """sentencex knows each language's abbreviations. But a checkpoint must run with only torch and transformers."""
    try:
        import sentencex
    except ImportError:
        return _at_punctuation
    return sentencex.segment


def _at_punctuation(_: str, line: str) -> Iterator[str]:
    start = 0
    for end in _END.finditer(line):
        if not line[end.end() : end.end() + 1].islower() and not _ABBREVIATION.search(line[start : end.end()][-12:]):
            yield line[start : (start := end.end())]


def _cut(text: str, language: str) -> tuple[list[str], list[str]]:
    """The sentences, and the space before, between and after them."""
    sentences, gaps = [], [""]
    for line in text.splitlines(keepends=True):
        start = 0
        # Only the ends are taken from the splitter, so nothing of the text can get lost in it.
        for part in [*_splitter()(language, line), None]:
            found = -1 if part is None else line.find(part.strip(), start)
            end = len(line) if part is None else start if found < 0 else found + len(part.strip())
            before, sentence, after = _trimmed(line[start:end])
            gaps[-1], start = gaps[-1] + before, end
            if sentence:
                sentences.append(sentence)
                gaps.append(after)
    return sentences, gaps


def _trimmed(text: str) -> tuple[str, str, str]:
    return text.partition(text.strip()) if text.strip() else (text, "", "")
