"""Translating a paragraph or a document sentence by sentence, in its own layout."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise, tee
from statistics import fmean
from typing import NamedTuple

from .parts import BLOCK_TAGS, LINK, Kind, Part, as_typed, line_start, parse
from .segments import Segment, Translate, Translation, base_language
from .sentence_ends import paired_marks, sentence_ends

# These languages put no space between sentences.
_NO_SPACES = ("ja", "zh", "cmn", "yue")
_LINKS = ("<a", LINK)


class _Document(NamedTuple):
    """A segment with its sentences, and with the white space before, between and after them."""

    whole: Segment
    sentences: list[Segment]
    gaps: list[str]


def by_sentence(translate: Translate) -> Translate:
    """Make a translator split its input. A line break always ends a sentence, and all white space is kept."""

    def translate_documents(segments: Iterable[Segment]) -> Iterator[list[Translation]]:
        # The engine reads ahead of the documents that are being put together.
        to_send, to_join = tee(map(_split_document, segments))
        results = translate(chain.from_iterable(map(_segments_to_send, to_send)))
        for document in to_join:
            alternatives = [next(results) for _ in _segments_to_send(document)]
            yield _document_translations(document, alternatives)
        next(results, None)  # This raises the error that ended the input, if there was one.

    return translate_documents


def split_line(line: str, language: str) -> list[list[Part]]:
    """Return the parts of each sentence of a line. A break, such as a tab, is a sentence by itself."""
    return _split_parts(parse(line), language)


def _split_parts(parts: list[Part], language: str) -> list[list[Part]]:
    texts = [_for_splitter(part) for part in parts]
    # All positions below are in the splitter's text, where part n begins at `starts[n]`.
    starts = [0, *accumulate(map(len, texts))]
    # A list marker's dot ends no sentence.
    marker_length = len(line_start(as_typed(parts)))
    text = " " * marker_length + "".join(texts)[marker_length:]

    ends = [_after_closing_tags(end, parts, starts) for end in sentence_ends(text, language)]
    ends += _ends_in_markup(parts, starts)
    cuts = sorted({end for end in ends if 0 < end < len(text)})
    if not cuts:
        return [parts]

    # A model would close a quotation that its sentence only opens, and drop the mark that only closes one.
    lone_marks = set()
    for opening, closing in paired_marks(text).items():
        if bisect_right(cuts, opening) != bisect_right(cuts, closing):
            lone_marks.update([opening, closing])
    return _cut_parts(parts, starts, cuts, lone_marks)


def _for_splitter(part: Part) -> str:
    """Return what the splitter gets for a part. It would cut an address, so a value is a word. Markup is a space."""
    if part.kind == Kind.VALUE:
        return "XXX"
    return part.read_as or " "


def _after_closing_tags(end: int, parts: Sequence[Part], starts: Sequence[int]) -> int:
    """Move the end of a sentence past the closing tags that follow it."""
    index = bisect_right(starts, end) - 1
    while index < len(parts) and starts[index] == end and parts[index].kind == Kind.CLOSING:
        index += 1
        end = starts[index]
    return end


def _ends_in_markup(parts: Sequence[Part], starts: Sequence[int]) -> Iterator[int]:
    """Yield the positions where markup ends a sentence: around a break, after a block, and between two links."""
    follows_link = False
    for index, part in enumerate(parts):
        if part.kind == Kind.BREAK:
            yield starts[index]
            yield starts[index + 1]
        elif part.kind == Kind.CLOSING and part.name in BLOCK_TAGS:
            yield starts[index + 1]
        elif follows_link and part.kind == Kind.OPENING and part.name in _LINKS:
            yield starts[index]
        follows_link = part.kind == Kind.CLOSING and part.name in _LINKS


def _cut_parts(parts: Sequence[Part], starts: Sequence[int], cuts: list[int], lone_marks: set[int]) -> list[list[Part]]:
    """Return the parts between the cuts. The characters at the positions in `lone_marks` become markup."""
    edges = sorted({*cuts, *lone_marks, *(position + 1 for position in lone_marks)})
    sentences: list[list[Part]] = [[] for _ in range(len(cuts) + 1)]
    for part, (start, end) in zip(parts, pairwise(starts), strict=True):
        inner_edges = []
        if part.kind == Kind.WORDS and not part.character:
            inner_edges = edges[bisect_right(edges, start) : bisect_right(edges, end - 1)]
        for left, right in pairwise([start, *inner_edges, end]):
            fragment = Part(Kind.WORDS, part.typed[left - start : right - start]) if inner_edges else part
            if left in lone_marks:
                fragment = Part(Kind.MARKUP, fragment.typed)
            sentences[bisect_right(cuts, left)].append(fragment)
    return sentences


def _split_document(whole: Segment) -> _Document:
    sentences = []
    gaps = [""]
    for line in _parsed_lines(whole):
        for parts_with_spaces in _split_parts(line, base_language(whole.source)):
            before, parts, after = _split_off_spaces(parts_with_spaces)
            gaps[-1] += before
            if parts:
                sentences.append(whole._replace(text=as_typed(parts), parts=parts))
                gaps.append(after)
    return _Document(whole, sentences, gaps)


def _parsed_lines(whole: Segment) -> list[list[Part]]:
    """Return the parts of each line. A segment that has its parts is not parsed again."""
    if whole.parts is None:
        return [parse(line) for line in whole.text.splitlines(keepends=True)]
    lines: list[list[Part]] = [[]]
    for part in whole.parts:
        if part.kind != Kind.WORDS:
            lines[-1].append(part)
            continue
        for words in part.typed.splitlines(keepends=True):
            lines[-1].append(part._replace(typed=words))
            if words.splitlines() != [words]:
                lines.append([])
    return [line for line in lines if line]


def _split_off_spaces(parts: Sequence[Part]) -> tuple[str, list[Part], str]:
    """Return the white space before a sentence, its parts, and the white space after it."""
    with_text = [index for index, part in enumerate(parts) if part.kind != Kind.BREAK and part.typed.strip()]
    if not with_text:
        return as_typed(parts), [], ""
    first = with_text[0]
    last = with_text[-1]
    kept = list(parts[first : last + 1])
    leading = kept[0].typed.removesuffix(kept[0].typed.lstrip())
    trailing = kept[-1].typed.removeprefix(kept[-1].typed.rstrip())
    kept[0] = kept[0]._replace(typed=kept[0].typed.lstrip())
    kept[-1] = kept[-1]._replace(typed=kept[-1].typed.rstrip())
    return as_typed(parts[:first]) + leading, kept, trailing + as_typed(parts[last + 1 :])


def _segments_to_send(document: _Document) -> list[Segment]:
    """Return a document's sentences. One with none sends a blank, so that the engine never reads far ahead for it."""
    return document.sentences or [document.whole._replace(text="", parts=None)]


def _document_translations(document: _Document, alternatives: list[list[Translation]]) -> list[Translation]:
    """Join the sentences' best translations, then their second best, and so on. One with too few repeats its last."""
    gaps = _gaps_in_translation(document)
    translations = []
    for rank in range(max(map(len, alternatives))):
        sentences = [choices[min(rank, len(choices) - 1)] for choices in alternatives]
        translations.append(_join_sentences(sentences, gaps))
    return translations


def _gaps_in_translation(document: _Document) -> list[str]:
    """Add the spaces that most languages need after a sentence, where a Chinese or Japanese source has none."""
    gaps = list(document.gaps)
    if base_language(document.whole.language) in _NO_SPACES:
        return gaps
    for number, sentence in enumerate(document.sentences[:-1], 1):
        last = sentence.text[-1]
        if not gaps[number] and not last.isascii() and unicodedata.category(last).startswith("P"):
            gaps[number] = " "
    return gaps


def _join_sentences(sentences: list[Translation], gaps: list[str]) -> Translation:
    """Return one translation with the sentences' mean score and confidence, and all their faults."""
    text = gaps[0] + "".join(sentence.text + gap for sentence, gap in zip(sentences, gaps[1:], strict=False))
    scores = [sentence.score for sentence in sentences if sentence.score is not None]
    faults = dict.fromkeys(chain.from_iterable(sentence.faults for sentence in sentences))
    # As in chrF, a longer sentence counts for more.
    rated = [(sentence.confidence, len(sentence.text) + 1) for sentence in sentences if sentence.confidence is not None]
    confidence = fmean(*zip(*rated, strict=True)) if rated else None
    is_doubtful = any(sentence.is_doubtful for sentence in sentences)
    return Translation(text, fmean(scores) if scores else None, tuple(faults), confidence, is_doubtful)
