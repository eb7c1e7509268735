"""`mlmt translate`: lines or subtitles in, and their translations out."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from io import BufferedIOBase
from pathlib import Path

from tqdm.auto import tqdm

from hf_mlmt.data.lines import read_line_batches, read_lines
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.batches import DEFAULT_BEAMS
from hf_mlmt.model.pipeline import TranslationPipeline
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment, Translate, Translation, base_language
from hf_mlmt.model.text.sentences import by_sentence
from hf_mlmt.settings.languages import language_code
from hf_mlmt.translation import cues
from hf_mlmt.translation.ctranslate2_engine import Exported
from hf_mlmt.translation.ctranslate2_format import MARKER
from hf_mlmt.translation.output_file import refuse_own_source
from hf_mlmt.translation.structured_files import refuse_by_content, refuse_by_suffix
from hf_mlmt.translation.subtitles import read_subtitles
from hf_mlmt.translation.torch_engine import pipeline

ENGINES = ("torch", "ctranslate2")
SUBTITLES = (".srt", ".vtt")
SENTENCES_PER_REPORT = 512  # of the progress bar


@dataclass(frozen=True)
class Translating:
    to: str | None = None
    source: str | None = None
    beams: int = DEFAULT_BEAMS
    split_sentences: bool = True
    engine: str | None = None
    quantization: str | None = None
    nbest: int | None = None
    protect: bool = True
    encoding: str | None = None


@dataclass(frozen=True)
class _Opened:
    """A model that is ready for one pair."""

    run: Translate
    source: str | None
    target: str | None

    def translate(self, texts: Iterable[tuple[str, Place]]) -> Iterator[list[Translation]]:
        return self.run(Segment(text, self.target, place, self.source) for text, place in texts)


def translate(model: str, text: BufferedIOBase, how: Translating) -> Iterator[str]:
    """Yield one line for each line of standard input, in order, as soon as it has arrived. A blank stays blank."""
    return _lines(_opened(model, how), text, "Standard input", "Input line", how)


def translate_file(model: str, file: Path, how: Translating) -> Iterator[str]:
    """Yield the lines of a text file's or a subtitle file's translation. The whole file is checked first."""
    if file.is_dir():
        raise UserError(f"{file} is a folder. --input takes one file.")
    if file.suffix.lower() in SUBTITLES:
        yield from _subtitles(model, file, how)
        return
    with file.open("rb") as text:
        refuse_by_suffix(file)
        total = None
        if text.seekable():
            total = sum(1 for _ in read_lines(text, str(file), how.encoding, "--encoding "))
            text.seek(0)
        lines = _lines(_opened(model, how, SENTENCES_PER_REPORT), text, str(file), f"{file}, line", how)
        yield from tqdm(lines, "Translating", total, leave=False, unit=" lines", disable=None)


def check_output(file: Path | None, out: Path | None) -> None:
    """Refuse an output that would replace the input, or whose suffix promises another format."""
    if out and out.is_dir():
        raise UserError(f"{out} is a folder. --output takes the name of a file.")
    refuse_own_source(file or sys.stdin, out or sys.stdout)
    if out and (suffix := out.suffix.lower()) in SUBTITLES and (not file or file.suffix.lower() != suffix):
        raise UserError(f"The output has the format of the input. For {out}, name a {suffix} file in --input.")


def _lines(opened: _Opened, text: BufferedIOBase, name: str, unit: str, how: Translating) -> Iterator[str]:
    done = 0
    for lines in read_line_batches(text, name, how.encoding, "--encoding "):
        if not done:
            refuse_by_content(name, lines)
        # Some readers take a form feed or U+2028 for the end of a line.
        texts = (" ".join(line.replace("\ufeff", "").splitlines()).rstrip() for line in lines)
        for found in opened.translate((line, Place(unit, number)) for number, line in enumerate(texts, done + 1)):
            if how.nbest:
                yield json.dumps([{"text": one.text, "score": one.score} for one in found], ensure_ascii=False)
            else:
                yield found[0].text
        done += len(lines)


def _subtitles(model: str, file: Path, how: Translating) -> Iterator[str]:
    if how.nbest:
        raise UserError("A cue holds one translation, so --nbest is only for text.")
    original = read_subtitles(file, how.encoding)
    opened = _opened(model, how, SENTENCES_PER_REPORT)
    passages = cues.passages(original.cues, base_language(opened.source))
    places = (Place(f"{file}, line", original.cues[passage[0].cue].line_number) for passage in passages)
    found = opened.translate(zip(map(cues.text_of, passages), places, strict=True))
    shown = tqdm(found, "Translating", len(passages), leave=False, unit=" sentences", disable=None)
    return original.with_lines(cues.cue_lines(original.cues, passages, (one[0].text for one in shown)))


def _opened(model: str, how: Translating, window: int | None = None) -> _Opened:
    opened = _engine(model, how)
    config, languages = opened.config, opened.config.offered_targets()
    if how.to is None and len(languages) > 1:
        raise UserError(f"Name the target language with --to. The choices are: {', '.join(languages)}.")
    language = config.resolve_target(_as_code(how.to, config))
    source, alternatives = config.resolve_source(_as_code(how.source, config), language), how.nbest or 1
    if isinstance(opened, Exported):
        engine = opened.engine(language, max(how.beams, alternatives), alternatives)
    else:
        engine = opened.engine(num_beams=max(how.beams, alternatives), num_return_sequences=alternatives)
    run = replace(engine, protects=how.protect, window=window).translate
    return _Opened(by_sentence(run) if how.split_sentences else run, source, language)


def _engine(model: str, how: Translating) -> Exported | TranslationPipeline:
    is_export = Path(model, MARKER).exists()
    engine = how.engine or ("ctranslate2" if is_export else "torch")
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if engine == "ctranslate2":
        from hf_mlmt.translation.ctranslate2_export import find_export

        return find_export(model, how.quantization, how.source, how.to)
    if is_export or how.quantization:
        raise UserError(f"{model if is_export else '--quantization'} is for --engine ctranslate2.")
    return pipeline(model=model, src_lang=how.source, tgt_lang=how.to)


def _as_code(spelling: str | None, config: MlmtConfig) -> str | None:
    """A model may have two tags for one language, and then knows the second by its own spelling."""
    return (
        spelling if spelling is None or spelling in config.target_languages() else language_code(spelling) or spelling
    )
