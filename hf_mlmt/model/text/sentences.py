"""Translating a paragraph or a document sentence by sentence, in its own layout."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, tee
from statistics import fmean
from typing import NamedTuple

from .parts import BLOCK_TAGS, Kind, Part, as_typed, line_start, parse
from .segments import Segment, Translate, Translation, base_language
from .sentence_ends import paired_marks, sentence_ends

_NO_SPACES = ("ja", "zh", "cmn", "yue")  # between sentences
_LINKS = ("<a", "link")


class _Document(NamedTuple):
    whole: Segment
    sentences: list[Segment]
    gaps: list[str]  # before, between and after them


def by_sentence(translate: Translate) -> Translate:
    """Make a translator split its input. A line break always ends a sentence, and all white space is kept."""

    def translate_documents(documents: Iterable[Segment]) -> Iterator[list[Translation]]:
        ahead, behind = tee(map(_split_document, documents))
        found = translate(sentence for document in ahead for sentence in _never_none(document))
        for document in behind:
            each = [next(found) for _ in _never_none(document)]
            gaps = _gaps_in_translation(document)
            ranks = range(max(map(len, each)))
            yield [_joined([choices[min(rank, len(choices) - 1)] for choices in each], gaps) for rank in ranks]
        next(found, None)  # raises the error that ended the input, if one did

    return translate_documents


def split_line(line: str, language: str) -> list[list[Part]]:
    """Return the parts of each sentence of a line. A tab, or the like, is a sentence of its own."""
    parts = parse(line)
    texts = [_for_splitter(part) for part in parts]
    starts = [0, *accumulate(map(len, texts))]
    # A list marker's dot ends no sentence.
    marker = len(line_start(line))
    text = " " * marker + "".join(texts)[marker:]
    ends = [_after_closing_tags(end, parts, starts) for end in sentence_ends(text, language)]
    cuts = sorted({end for end in [*ends, *_ends_in_markup(parts, starts)] if text[end : end + 1]} - {0})
    if not cuts:
        return [parts]
    # A model would close a quotation that its sentence only opens, and drop the mark that only closes one.
    parted = {
        position
        for pair in paired_marks(text).items()
        if bisect_right(cuts, pair[0]) != bisect_right(cuts, pair[1])
        for position in pair
    }
    return _cut_parts(parts, starts, cuts, parted)


def _for_splitter(part: Part) -> str:
    """The splitter would cut an address or some code, so it gets a letter for a value, and a space for markup."""
    return "X" * 3 if part.kind == Kind.VALUE else part.read_as or " "


def _after_closing_tags(end: int, parts: Sequence[Part], starts: Sequence[int]) -> int:
    index = bisect_right(starts, end) - 1
    while index < len(parts) and starts[index] == end and parts[index].kind == Kind.CLOSING:
        index += 1
        end = starts[index]
    return end


def _ends_in_markup(parts: Sequence[Part], starts: Sequence[int]) -> Iterator[int]:
    for index, part in enumerate(parts):
        follows_link = index > 0 and parts[index - 1].kind == Kind.CLOSING and parts[index - 1].name in _LINKS
        if part.kind == Kind.BREAK or (part.kind == Kind.OPENING and part.name in _LINKS and follows_link):
            yield starts[index]
        if part.kind == Kind.BREAK or (part.kind == Kind.CLOSING and part.name in BLOCK_TAGS):
            yield starts[index + 1]


def _cut_parts(parts: Sequence[Part], starts: Sequence[int], cuts: list[int], parted: set[int]) -> list[list[Part]]:
    """Return the parts between the cuts. The characters at the positions in `parted` become markup."""
    edges = sorted({*cuts, *parted, *(position + 1 for position in parted)})
    sentences: list[list[Part]] = [[] for _ in range(len(cuts) + 1)]
    for part, (start, end) in zip(parts, pairwise(starts), strict=True):
        is_divisible = part.kind == Kind.WORDS and not part.character
        inner = edges[bisect_right(edges, start) : bisect_right(edges, end - 1)] if is_divisible else []
        for left, right in pairwise([start, *inner, end]):
            piece = Part(Kind.WORDS, part.typed[left - start : right - start]) if inner else part
            sentences[bisect_right(cuts, left)].append(Part(Kind.MARKUP, piece.typed) if left in parted else piece)
    return sentences


def _split_document(whole: Segment) -> _Document:
    sentences = []
    gaps = [""]
    for line in whole.text.splitlines(keepends=True):
        for parts in split_line(line, base_language(whole.source)):
            before, parts, after = _trimmed(parts)
            gaps[-1] += before
            if parts:
                sentences.append(whole._replace(text=as_typed(parts), parts=parts))
                gaps.append(after)
    return _Document(whole, sentences, gaps)


def _trimmed(parts: Sequence[Part]) -> tuple[str, list[Part], str]:
    """Return the space before a sentence, its parts, and the space after it."""
    filled = [index for index, part in enumerate(parts) if part.kind != Kind.BREAK and part.typed.strip()]
    if not filled:
        return as_typed(parts), [], ""
    first, last = filled[0], filled[-1]
    kept = list(parts[first : last + 1])
    before = as_typed(parts[:first]) + kept[0].typed.removesuffix(kept[0].typed.lstrip())
    after = kept[-1].typed.removeprefix(kept[-1].typed.rstrip()) + as_typed(parts[last + 1 :])
    kept[0] = kept[0]._replace(typed=kept[0].typed.lstrip())
    kept[-1] = kept[-1]._replace(typed=kept[-1].typed.rstrip())
    return before, kept, after


def _never_none(document: _Document) -> list[Segment]:
    """A document with no sentence sends a blank, so that the engine never reads far ahead for one."""
    return document.sentences or [document.whole._replace(text="")]


def _gaps_in_translation(document: _Document) -> list[str]:
    """Chinese and Japanese have no space after a sentence, and most other languages need one."""
    gaps = list(document.gaps)
    if base_language(document.whole.language) not in _NO_SPACES:
        for number, sentence in enumerate(document.sentences[:-1], 1):
            last = sentence.text[-1]
            if not gaps[number] and not last.isascii() and unicodedata.category(last).startswith("P"):
                gaps[number] = " "
    return gaps


def _joined(sentences: list[Translation], gaps: list[str]) -> Translation:
    scores = [sentence.score for sentence in sentences if sentence.score is not None]
    text = gaps[0] + "".join(sentence.text + gap for sentence, gap in zip(sentences, gaps[1:], strict=False))
    faults = dict.fromkeys(fault for sentence in sentences for fault in sentence.faults)
    return Translation(text, fmean(scores) if scores else None, tuple(faults))
