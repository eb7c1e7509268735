"""Translating a paragraph or a document sentence by sentence, in its own layout."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise, tee
from statistics import fmean
from typing import NamedTuple

from .spans import line_start, without_spans

_NO_SPACES = ("ja", "zh", "cmn", "yue")  # between sentences
_END = re.compile(r"[.!?…\u061f\u06d4\u0964\u1362]+[\"'”“’»)]*\s+|[\u3002\uff01\uff1f]+[\u300d\u300f”\uff09]*")
_BLOCK_END = re.compile(r"(?i)</(?:p|li|div|td|th|dt|dd|h[1-6]|title|option|button)>")
_ABBREVIATION = re.compile(r"(?:^|[\s.(])(?:\w|\d\d|Mrs?|Ms|Dr|Prof|St|Sra?|Nr|No|vs|ca|bzw)\.\s+$")


class Segment(NamedTuple):
    text: str
    language: str | None  # to translate into
    place: str  # for messages
    source: str | None = None  # the language of the text


class Translation(NamedTuple):
    text: str
    score: float | None = None  # the model's, if it wrote the text


Translate = Callable[[Iterable[Segment]], Iterator[list[Translation]]]  # each segment's translations, in order


def by_sentence(translate: Translate) -> Translate:
    """Make a translator split its input. A line break always ends a sentence, and all white space is kept."""

    def split(document: Segment) -> tuple[Segment, list[str], list[str]]:
        return document, *_cut(document.text, (document.source or "en").partition("-")[0])

    def translate_documents(documents: Iterable[Segment]) -> Iterator[list[Translation]]:
        ahead, behind = tee(map(split, documents))
        # A document with no sentence sends a blank, so that the engine never reads far ahead for one.
        found = translate(whole._replace(text=text) for whole, sentences, _ in ahead for text in sentences or [""])
        for document, sentences, gaps in behind:
            each = [next(found) for _ in sentences or [""]]
            if (document.language or "").partition("-")[0] not in _NO_SPACES:
                for number, before in enumerate(sentences[:-1], 1):
                    gaps[number] = gaps[number] or " " * (not before.endswith(">"))
            ranks = range(max(map(len, each)))
            yield [_joined([choices[min(rank, len(choices) - 1)] for choices in each], gaps) for rank in ranks]
        next(found, None)  # raises the error that ended the input, if one did

    return translate_documents


def _joined(sentences: list[Translation], gaps: list[str]) -> Translation:
    scores = [one.score for one in sentences if one.score is not None]
    text = gaps[0] + "".join(one.text + gap for one, gap in zip(sentences, gaps[1:], strict=False))
    return Translation(text, fmean(scores) if scores else None)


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
        for start, end in pairwise([0, *sorted(_sentence_ends(line, language)), len(line)]):
            before, sentence, after = _trimmed(line[start:end])
            gaps[-1] += before
            if sentence:
                sentences.append(sentence)
                gaps.append(after)
    return sentences, gaps


def _sentence_ends(line: str, language: str) -> Iterator[int]:
    """Only the ends are taken from the splitter, so nothing of the text can get lost in it."""
    start = len(line_start(line))
    plain = " " * start + without_spans(line[start:])  # or it would cut an address, or some code
    for part in _splitter()(language, plain):
        if (found := plain.find(part.strip(), start)) >= 0:
            start = found + len(part.strip())
            while line[start : start + 2] == "</" and plain[start] == " ":  # a closing tag stays with its sentence
                start = line.index(">", start) + 1
            yield start
    yield from (found.end() for found in _BLOCK_END.finditer(line) if plain[found.start()] == " ")


def _trimmed(text: str) -> tuple[str, str, str]:
    return text.partition(text.strip()) if text.strip() else (text, "", "")
