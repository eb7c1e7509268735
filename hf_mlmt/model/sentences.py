"""Translating a paragraph or a document sentence by sentence, in its own layout."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import Any, NamedTuple

from .errors import UserError

_NO_SPACES = ("ja", "zh", "cmn", "yue")  # between sentences


class Segment(NamedTuple):
    text: str
    language: str | None  # to translate into
    place: str  # for messages


Translate = Callable[[Iterable[Segment]], Iterator[list[str]]]  # each segment's translations, in order


def by_sentence(translate: Translate, source_language: str | None) -> Translate:
    """A line break always ends a sentence. Line breaks, indents and the space between sentences are kept."""
    try:
        import sentencex
    except ImportError:
        raise UserError("Splitting sentences needs the library sentencex: pip install sentencex") from None

    def split(document: Segment) -> tuple[Segment, list[str], list[str]]:
        return document, *_cut(document.text, sentencex, (source_language or "en").partition("-")[0])

    def translate_documents(documents: Iterable[Segment]) -> Iterator[list[str]]:
        ahead, behind = tee(map(split, documents))
        # A document with no sentence sends a blank, so that the engine never reads far ahead for one.
        found = translate(whole._replace(text=text) for whole, sentences, _ in ahead for text in sentences or [""])
        for document, sentences, gaps in behind:
            translations = [next(found)[0] for _ in sentences or [""]]
            if (document.language or "").partition("-")[0] not in _NO_SPACES:
                gaps[1:-1] = [gap or " " for gap in gaps[1:-1]]
            yield [gaps[0] + "".join(text + gap for text, gap in zip(translations, gaps[1:], strict=False))]

    return translate_documents


def _cut(text: str, splitter: Any, language: str) -> tuple[list[str], list[str]]:
    """The sentences, and the space before, between and after them."""
    sentences, gaps = [], [""]
    for line in text.splitlines(keepends=True):
        start = 0
        # Only the ends are taken from the splitter, so nothing of the text can get lost in it.
        for part in [*splitter.segment(language, line), None]:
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
