"""`mlmt translate`: translating lines of text, or documents."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from tqdm import tqdm

from hf_mlmt.commands.translate_documents import is_document, translate_documents
from hf_mlmt.data.lines import read_line_batches, read_lines
from hf_mlmt.documents.document import Reading
from hf_mlmt.documents.recognising import refuse_by_content, refuse_by_suffix
from hf_mlmt.documents.review import Review
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment, Translation
from hf_mlmt.translation.opened import OpenedModel, PairTranslator, Translating, named_pair
from hf_mlmt.translation.output_file import refuse_own_source, write_lines


@dataclass(frozen=True)
class Files:
    """What `mlmt translate` reads and writes.

    Attributes:
        input: A file or a folder. By default it is standard input.
        output: A file or a folder. By default it is standard output.
        review: The table of all segments, if one is wanted.
        encoding: The input's encoding.
        columns: The columns to translate in a table.
    """

    input: Path | None = None
    output: Path | None = None
    review: Path | None = None
    encoding: str | None = None
    columns: tuple[str, ...] = ()

    @property
    def has_documents(self) -> bool:
        return self.input is not None and is_document(self.input)


def translate(model: str, files: Files, options: Translating) -> None:
    """Translate the input into the output, and write the table for review."""
    _check_files(files, options)
    review = Review(files.review) if files.review else None
    opened = OpenedModel(model, options, shows_progress=files.input is not None)
    translator = opened.for_pair(options.source, options.to, with_confidence=review is not None)
    if review is None:
        _translate_input(translator, files, options)
        return
    pair = named_pair(translator.source, translator.target, "--review")
    _translate_input(replace(translator, translate=review.watching(translator.translate)), files, options)
    review.write(pair)


def _check_files(files: Files, options: Translating) -> None:
    """Refuse what cannot work, or would replace one of the user's files, before the model is opened."""
    if files.input:
        files.input.stat()
    for option, source in {"--glossary": options.glossary, "--memory": options.memory}.items():
        if files.output and source and Path(source).resolve() == files.output.resolve():
            raise UserError(f"The translation would replace the file in {option}. Give the output another name.")
    others = [Path(name).resolve() for name in (files.input, files.output, options.glossary) if name]
    if files.review and files.review.resolve() in others:
        raise UserError(f"--review would replace {files.review}. Give the table another name.")
    if files.has_documents:
        if options.nbest:
            raise UserError("A document holds one translation, so --nbest is only for text.")
        return
    if files.columns:
        raise UserError("--columns is for a table in --input.")
    if files.input:
        refuse_by_suffix(str(files.input))
    _check_output_of_text(files.input, files.output)


def _check_output_of_text(file: Path | None, out: Path | None) -> None:
    if out and out.is_dir():
        raise UserError(f"{out} is a folder. --output takes the name of a file.")
    refuse_own_source(file or sys.stdin, out or sys.stdout)
    if out and out.suffix.lower() in (".srt", ".vtt", ".ass", ".docx", ".xlsx"):
        raise UserError(f"The output has the format of the input. For {out}, name a {out.suffix} file in --input.")


def _translate_input(translator: PairTranslator, files: Files, options: Translating) -> None:
    if files.input and files.has_documents:
        reading = Reading(translator.source, translator.target, files.encoding, files.columns)
        translate_documents(files.input, files.output, reading, translator.translate)
        return
    if files.input:
        results = _translate_text_file(translator, files.input, files.encoding)
    else:
        text = cast(BufferedIOBase, sys.stdin.buffer)
        results = _translate_lines(translator, text, files.encoding, name="Standard input", unit="Input line")
    # An approved translation may have several lines.
    lines = (_as_json(found) if options.nbest else " ".join(found[0].text.splitlines()) for found in results)
    if files.output:
        write_lines(lines, files.output)
    else:
        for line in lines:
            print(line, flush=True)


def _translate_text_file(translator: PairTranslator, file: Path, encoding: str | None) -> Iterator[list[Translation]]:
    """Yield the translations of each line of a file. The whole file is checked first."""
    with file.open("rb") as text:
        line_count = None
        if text.seekable():
            line_count = sum(1 for _ in read_lines(text, str(file), encoding, "--encoding "))
            text.seek(0)
        results = _translate_lines(translator, text, encoding, name=str(file), unit=f"{file}, line")
        yield from tqdm(results, "Translating", line_count, leave=False, unit=" lines", disable=None)


def _translate_lines(
    translator: PairTranslator, text: BufferedIOBase, encoding: str | None, name: str, unit: str
) -> Iterator[list[Translation]]:
    """Yield each line's translations once it has arrived. Messages call the text `name`, and a line `unit`."""
    lines_done = 0
    for lines in read_line_batches(text, name, encoding, "--encoding "):
        if lines_done == 0:
            refuse_by_content(name, lines)
        yield from translator.translate(
            Segment(_as_one_line(line), translator.target, Place(unit, number), translator.source)
            for number, line in enumerate(lines, lines_done + 1)
        )
        lines_done += len(lines)


def _as_one_line(line: str) -> str:
    """Replace a form feed or U+2028 with a space, since some readers of the output would take it for a line's end."""
    return " ".join(line.replace("\ufeff", "").splitlines()).rstrip()


def _as_json(translations: list[Translation]) -> str:
    alternatives = [{"text": translation.text, "score": translation.score} for translation in translations]
    return json.dumps(alternatives, ensure_ascii=False)
