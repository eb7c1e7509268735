"""`mlmt translate`: translating lines of text, or subtitles."""

import json
import sys
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path

from tqdm.auto import tqdm

from hf_mlmt.commands.translate_documents import translate_documents
from hf_mlmt.data.lines import read_line_batches, read_lines
from hf_mlmt.documents.document import Reading
from hf_mlmt.documents.recognising import refuse_by_content, refuse_by_suffix
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment, Translation
from hf_mlmt.translation.opened import OpenedModel, PairTranslator, Translating
from hf_mlmt.translation.output_file import refuse_own_source

SUBTITLE_SUFFIXES = (".srt", ".vtt")


def translate(model: str, text: BufferedIOBase, options: Translating) -> Iterator[str]:
    """Yield one line for each line of standard input, in order, as soon as it has arrived. A blank stays blank."""
    translator = _open_translator(model, options)
    return _translate_lines(translator, text, options, name="Standard input", unit="Input line")


def translate_file(model: str, file: Path, options: Translating) -> Iterator[str]:
    """Yield the lines of a text file's or a subtitle file's translation. The whole file is checked first."""
    with file.open("rb") as text:
        refuse_by_suffix(file)
        line_count = None
        if text.seekable():
            line_count = sum(1 for _ in read_lines(text, str(file), options.encoding, "--encoding "))
            text.seek(0)
        translator = _open_translator(model, options, shows_progress=True)
        lines = _translate_lines(translator, text, options, name=str(file), unit=f"{file}, line")
        yield from tqdm(lines, "Translating", line_count, leave=False, unit=" lines", disable=None)


def check_output(file: Path | None, out: Path | None) -> None:
    """Refuse an output that would replace the input, or whose suffix promises another format than the input's."""
    if out and out.is_dir():
        raise UserError(f"{out} is a folder. --output takes the name of a file.")
    refuse_own_source(file or sys.stdin, out or sys.stdout)
    input_suffix = file.suffix.lower() if file else None
    output_suffix = out.suffix.lower() if out else None
    if output_suffix in SUBTITLE_SUFFIXES and output_suffix != input_suffix:
        raise UserError(f"The output has the format of the input. For {out}, name a {output_suffix} file in --input.")


def _translate_lines(
    translator: PairTranslator, text: BufferedIOBase, options: Translating, name: str, unit: str
) -> Iterator[str]:
    """Yield a line for each line of a text. Messages call the text `name`, and put `unit` before a line's number."""
    lines_done = 0
    for lines in read_line_batches(text, name, options.encoding, "--encoding "):
        if lines_done == 0:
            refuse_by_content(name, lines)
        texts = ((_as_one_line(line), Place(unit, number)) for number, line in enumerate(lines, lines_done + 1))
        for translations in _translate_texts(translator, texts):
            yield _as_json(translations) if options.nbest else translations[0].text
        lines_done += len(lines)


def _as_one_line(line: str) -> str:
    """Replace a form feed or U+2028 with a space, since some readers of the output would take it for a line's end."""
    return " ".join(line.replace("\ufeff", "").splitlines()).rstrip()


def _as_json(translations: list[Translation]) -> str:
    alternatives = [{"text": translation.text, "score": translation.score} for translation in translations]
    return json.dumps(alternatives, ensure_ascii=False)


def translate_document(model: str, file: Path, out: Path | None, options: Translating) -> None:
    """Translate a document, or a folder of them."""
    if options.nbest:
        raise UserError("A document holds one translation, so --nbest is only for text.")
    translator = _open_translator(model, options, shows_progress=True)
    reading = Reading(translator.source, translator.target, options.encoding)
    translate_documents(file, out, reading, translator.translate)


def _open_translator(model: str, options: Translating, shows_progress: bool = False) -> PairTranslator:
    return OpenedModel(model, options, shows_progress).for_pair(options.source, options.to)


def _translate_texts(translator: PairTranslator, texts: Iterable[tuple[str, Place]]) -> Iterator[list[Translation]]:
    return translator.translate(Segment(text, translator.target, place, translator.source) for text, place in texts)
