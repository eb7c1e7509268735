"""The answers to requests for a translation, whose fields have been read."""

import asyncio
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import NamedTuple

from starlette.exceptions import HTTPException

from hf_mlmt.documents.formats import SUFFIXES, Reading, read_document
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment, Translation
from hf_mlmt.serving.batching import Batcher, Results
from hf_mlmt.serving.detection import Detection, detect
from hf_mlmt.serving.downloads import Download
from hf_mlmt.serving.fields import Fields, FileFields, TextFields
from hf_mlmt.serving.limits import Limits
from hf_mlmt.serving.pairs import Pairs
from hf_mlmt.translation.opened import OpenedModel

LONGEST_FILE_STEM = 100


class _Parsed(NamedTuple):
    """A text's or a file's segments, and the function that puts their translations in their places."""

    segments: Sequence[Segment]
    join: Callable[[list[str]], bytes]


class _Translated(NamedTuple):
    """A request's texts or its file, with the results for each."""

    documents: list[tuple[_Parsed, Results]]
    target: str | None
    detected: Detection | None


# Given a source and a target, such a function parses all that a request has.
_Parse = Callable[[str | None, str | None], list[_Parsed]]


class Service:
    """Translates requests with one model."""

    def __init__(self, model: OpenedModel, model_thread: Executor, limits: Limits) -> None:
        self.pairs = Pairs(model, model_thread)
        self._batcher = Batcher(model_thread)
        self._limits = limits
        # Files are unpacked one at a time, and texts never wait behind them.
        self._file_thread = ThreadPoolExecutor(1)

    async def translate_text(self, fields: TextFields) -> dict[str, object]:
        """Return the answer to `/translate`. If `q` is a list, so is each of its values."""
        # Each text counts as a character, or a list of empty ones would have no bound.
        characters = sum(len(text) or 1 for text in fields.texts)
        _check_size("The request", characters, self._limits.characters)
        translated = await self._translate(fields, partial(_parse_texts, fields), None, fields.confidence)
        answers = await asyncio.to_thread(_answers, fields, translated)
        if isinstance(fields.q, str):
            return answers[0]
        names = answers[0] if answers else ["translatedText"]
        return {name: [answer[name] for answer in answers] for name in names}

    async def translate_file(self, fields: FileFields) -> Download:
        """Return a file's translation, with its target language in its name."""
        name = PurePosixPath(fields.file.name.replace("\\", "/"))  # Some clients send the whole path.
        if name.suffix.lower() not in SUFFIXES:
            raise UserError(f"The file '{name.name}' has none of the suffixes {', '.join(SUFFIXES)}.")
        translated = await self._translate(fields, partial(self._parse_file, fields, name.name), self._file_thread)
        [(document, results)] = translated.documents
        loop = asyncio.get_running_loop()
        content = await loop.run_in_executor(self._file_thread, document.join, _texts_of_rank(results, 0))
        target = f".{translated.target}" if translated.target else ""
        return Download(re.sub(r"[\x00-\x1f]", "", f"{name.stem[:LONGEST_FILE_STEM]}{target}{name.suffix}"), content)

    def _parse_file(self, fields: FileFields, name: str, source: str | None, target: str | None) -> list[_Parsed]:
        columns = tuple(column.strip() for column in fields.columns.split(",") if column.strip())
        document = read_document(name, fields.file.content, Reading(source, target, fields.encoding, columns))
        _check_size(name, sum(len(segment.text) for segment in document.segments), self._limits.file_characters)
        return [_Parsed(document.segments, document.with_translations)]

    async def _translate(
        self, fields: Fields, parse: _Parse, parsing_thread: Executor | None, with_confidence: bool = False
    ) -> _Translated:
        in_thread = partial(asyncio.get_running_loop().run_in_executor, parsing_thread)
        source: str | None = fields.source
        detected = None
        if fields.source.lower() == "auto":
            source, detected = await in_thread(self._detect_source, parse, fields.target)
        translator = await self.pairs.translator(source, fields.target, with_confidence)
        documents = await in_thread(parse, translator.source, translator.target)
        segments = _all_segments(documents)
        for segment in segments:
            _check_size(str(segment.place), len(segment.text), self._limits.segment_characters)

        if translator.source and translator.source == translator.target:
            results = [[Translation(segment.text)] for segment in segments]
        else:
            kind = (translator.source, translator.target, with_confidence)
            results = await self._batcher.translate(kind, translator.translate, segments)
        remaining = iter(results)
        with_results = [(document, list(islice(remaining, len(document.segments)))) for document in documents]
        return _Translated(with_results, translator.target, detected)

    def _detect_source(self, parse: _Parse, target: str | None) -> tuple[str | None, Detection]:
        """Return the source to give the model, which is None if it cannot be told, and the language to report."""
        texts = [segment.text for segment in _all_segments(parse(None, target))]
        detected = self.pairs.detect_source(texts, target)
        return (detected.language, detected) if detected else (None, detect(texts))


def _check_size(name: str, characters: int, limit: int) -> None:
    if characters > limit:
        raise HTTPException(413, f"{name} has {characters:,} characters, and this server takes {limit:,}.")


def _all_segments(documents: list[_Parsed]) -> list[Segment]:
    return list(chain.from_iterable(document.segments for document in documents))


def _parse_texts(fields: TextFields, source: str | None, target: str | None) -> list[_Parsed]:
    documents = []
    for number, text in enumerate(fields.texts):
        name = "q" if isinstance(fields.q, str) else f"q[{number}]"
        if fields.format == "html":
            document = read_document(f"{name}.html", text.encode(), Reading(source, target, "utf-8"))
            documents.append(_Parsed(document.segments, document.with_translations))
        else:
            documents.append(_parse_lines(name, text, source, target))
    return documents


def _parse_lines(name: str, text: str, source: str | None, target: str | None) -> _Parsed:
    pieces = re.split(r"(\r\n|\r|\n)", text)
    lines = pieces[::2]
    endings = [*pieces[1::2], ""]

    def join(translations: list[str]) -> bytes:
        return "".join(line + ending for line, ending in zip(translations, endings, strict=True)).encode()

    segments = [Segment(line, target, Place(f"{name}, line", number), source) for number, line in enumerate(lines, 1)]
    return _Parsed(segments, join)


def _texts_of_rank(results: Results, rank: int) -> list[str]:
    """Return each segment's translation of a rank, or its last if it has too few."""
    return [translations[min(rank, len(translations) - 1)].text for translations in results]


def _answers(fields: TextFields, translated: _Translated) -> list[dict[str, object]]:
    """Return the answer for each text of a request."""
    answers = []
    for document, results in translated.documents:
        ranks = range(min(1 + fields.alternatives, max(map(len, results), default=1)))
        best, *alternatives = dict.fromkeys(document.join(_texts_of_rank(results, rank)).decode() for rank in ranks)
        answer: dict[str, object] = {"translatedText": best}
        if fields.alternatives:
            answer["alternatives"] = alternatives
        if translated.detected:
            answer["detectedLanguage"] = translated.detected._asdict()
        if fields.confidence:
            answer |= _doubts([translations[0] for translations in results])
        answers.append(answer)
    return answers


def _doubts(translations: list[Translation]) -> dict[str, object]:
    """Return what is known of a text's quality. It is as doubtful as its worst segment."""
    confidences = [translation.confidence for translation in translations if translation.confidence is not None]
    faults = dict.fromkeys(fault.value for translation in translations for fault in translation.faults)
    return {
        "confidence": min(confidences, default=None),
        "doubtful": any(translation.is_doubtful for translation in translations),
        "faults": list(faults),
    }
