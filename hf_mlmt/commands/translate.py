"""`mlmt translate`: lines or subtitles in, and their translations out."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from io import BufferedIOBase
from itertools import count
from pathlib import Path

from tqdm.auto import tqdm

from hf_mlmt.data.lines import read_line_batches, read_lines
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding import DEFAULT_BEAMS
from hf_mlmt.model.pipeline import TranslationPipeline
from hf_mlmt.model.sentences import Segment, Translation, by_sentence
from hf_mlmt.settings.languages import language_code
from hf_mlmt.storage.atomic import needing_room
from hf_mlmt.translation import cues
from hf_mlmt.translation.ctranslate2_engine import Exported
from hf_mlmt.translation.ctranslate2_format import MARKER
from hf_mlmt.translation.torch_engine import pipeline

ENGINES = ("torch", "ctranslate2")
SUBTITLES = (".srt", ".vtt")
SENTENCES_PER_REPORT = 512  # of the progress bar
_Run = Callable[[Iterable[tuple[str, str]]], Iterator[list[Translation]]]  # takes texts, each with its place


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


def translate(model: str, text: BufferedIOBase, how: Translating) -> Iterator[str]:
    """Yield one line for each line of standard input, in order, as soon as it has arrived. A blank stays blank."""
    return _lines(_opened(model, how), text, "Standard input", "Input", how)


def translate_file(model: str, file: Path, how: Translating) -> Iterator[str]:
    """Yield the lines of a text file's or a subtitle file's translation. The whole file is checked first."""
    if file.is_dir():
        raise UserError(f"{file} is a folder. --input takes one file.")
    if file.suffix.lower() in SUBTITLES:
        yield from _subtitles(model, file, how).removesuffix("\n").split("\n")
        return
    with file.open("rb") as text:
        total = None
        if text.seekable():
            total = sum(1 for _ in read_lines(text, str(file), how.encoding, "--encoding "))
            text.seek(0)
        lines = _lines(_opened(model, how, SENTENCES_PER_REPORT), text, str(file), f"{file},", how)
        yield from tqdm(lines, "Translating", total, leave=False, unit=" lines", disable=None)


def check_output(file: Path | None, out: Path) -> None:
    """Refuse an output that would replace the input, or whose suffix promises another format."""
    if out.is_dir():
        raise UserError(f"{out} is a folder. --output takes the name of a file.")
    if file and out.exists() and file.exists() and file.samefile(out):
        raise UserError(f"The translation would replace its source, {file}. Give --output another name.")
    if (suffix := out.suffix.lower()) in SUBTITLES and (not file or file.suffix.lower() != suffix):
        raise UserError(f"The output has the format of the input. For {out}, name a {suffix} file in --input.")


def write_lines(lines: Iterable[str], out: Path) -> None:
    """Write a file that gets its name once it is whole. After an error, what was translated is kept beside it."""
    is_device = out.exists() and not out.is_file()
    partial = out if is_device else out.with_name(f"{out.name}.partial")
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with needing_room(out), partial.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{line}\n" for line in lines)
    except BaseException as error:
        if not is_device and partial.exists() and not partial.stat().st_size:
            partial.unlink()
        elif isinstance(error, UserError):
            raise UserError(f"{error} The lines before it are in {partial}.") from None
        raise
    if not is_device:
        partial.replace(out)


def _lines(run: _Run, text: BufferedIOBase, name: str, place: str, how: Translating) -> Iterator[str]:
    numbers = count(1)
    for lines in read_line_batches(text, name, how.encoding, "--encoding "):
        # Some readers take a form feed or U+2028 for the end of a line.
        texts = (" ".join(line.replace("\ufeff", "").splitlines()).rstrip() for line in lines)
        for found in run([(line, f"{place} line {next(numbers)}") for line in texts]):
            yield json.dumps([one._asdict() for one in found], ensure_ascii=False) if how.nbest else found[0].text


def _subtitles(model: str, file: Path, how: Translating) -> str:
    from hf_mlmt.translation.subtitles import read_subtitles

    if how.nbest:
        raise UserError("A cue holds one translation, so --nbest is only for text.")
    original = read_subtitles(file, how.encoding)
    passages = cues.passages(original.cues)
    texts = ((cues.text_of(passage), f"{file}, cue {passage[0].cue + 1}") for passage in passages)
    found = _opened(model, how, SENTENCES_PER_REPORT)(texts)
    shown = tqdm(found, "Translating", len(passages), leave=False, unit=" sentences", disable=None)
    return original.with_lines(cues.cue_lines(len(original.cues), passages, (one[0].text for one in shown)))


def _opened(model: str, how: Translating, window: int | None = None) -> _Run:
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
    split = by_sentence(run) if how.split_sentences else run
    return lambda texts: split(Segment(text, language, place, source) for text, place in texts)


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
