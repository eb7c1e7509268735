"""`mlmt translate`: translating lines of text, or subtitles."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from io import BufferedIOBase
from pathlib import Path

from tqdm.auto import tqdm

from hf_mlmt.data.lines import read_line_batches, read_lines
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.hardware import has_accelerator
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
from hf_mlmt.translation.precision import asked_dtype
from hf_mlmt.translation.structured_files import refuse_by_content, refuse_by_suffix
from hf_mlmt.translation.subtitles import read_subtitles
from hf_mlmt.translation.torch_engine import pipeline

ENGINES = ("torch", "ctranslate2")
SUBTITLE_SUFFIXES = (".srt", ".vtt")
# On a CPU a file is translated in windows of this many segments, so that its progress bar moves.
WINDOW_WITH_PROGRESS_BAR = 512


@dataclass(frozen=True)
class Translating:
    """The options of `mlmt translate`. `source` is its `--from`, and the others have their options' names."""

    to: str | None = None
    source: str | None = None
    beams: int = DEFAULT_BEAMS
    split_sentences: bool = True
    engine: str | None = None
    quantization: str | None = None
    nbest: int | None = None
    protect: bool = True
    encoding: str | None = None
    precision: str = "auto"
    batch_size: int | None = None


@dataclass(frozen=True)
class _PairTranslator:
    """A model that is ready to translate one pair."""

    translate_segments: Translate
    source: str | None
    target: str | None

    def translate(self, texts: Iterable[tuple[str, Place]]) -> Iterator[list[Translation]]:
        return self.translate_segments(Segment(text, self.target, place, self.source) for text, place in texts)


def translate(model: str, text: BufferedIOBase, options: Translating) -> Iterator[str]:
    """Yield one line for each line of standard input, in order, as soon as it has arrived. A blank stays blank."""
    translator = _open_translator(model, options)
    return _translate_lines(translator, text, options, name="Standard input", unit="Input line")


def translate_file(model: str, file: Path, options: Translating) -> Iterator[str]:
    """Yield the lines of a text file's or a subtitle file's translation. The whole file is checked first."""
    if file.is_dir():
        raise UserError(f"{file} is a folder. --input takes one file.")
    if file.suffix.lower() in SUBTITLE_SUFFIXES:
        yield from _translate_subtitles(model, file, options)
        return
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
    translator: _PairTranslator, text: BufferedIOBase, options: Translating, name: str, unit: str
) -> Iterator[str]:
    """Yield a line for each line of a text. Messages call the text `name`, and put `unit` before a line's number."""
    lines_done = 0
    for lines in read_line_batches(text, name, options.encoding, "--encoding "):
        if lines_done == 0:
            refuse_by_content(name, lines)
        texts = ((_as_one_line(line), Place(unit, number)) for number, line in enumerate(lines, lines_done + 1))
        for translations in translator.translate(texts):
            yield _as_json(translations) if options.nbest else translations[0].text
        lines_done += len(lines)


def _as_one_line(line: str) -> str:
    """Replace a form feed or U+2028 with a space, since some readers of the output would take it for a line's end."""
    return " ".join(line.replace("\ufeff", "").splitlines()).rstrip()


def _as_json(translations: list[Translation]) -> str:
    alternatives = [{"text": translation.text, "score": translation.score} for translation in translations]
    return json.dumps(alternatives, ensure_ascii=False)


def _translate_subtitles(model: str, file: Path, options: Translating) -> Iterator[str]:
    if options.nbest:
        raise UserError("A cue holds one translation, so --nbest is only for text.")
    subtitles = read_subtitles(file, options.encoding)
    translator = _open_translator(model, options, shows_progress=True)
    passages = cues.passages(subtitles.cues, base_language(translator.source))
    texts = []
    for passage in passages:
        first_cue = subtitles.cues[passage[0].cue_index]
        texts.append((cues.text_of(passage), Place(f"{file}, line", first_cue.line_number)))
    results = tqdm(translator.translate(texts), "Translating", len(texts), leave=False, unit=" sentences", disable=None)
    best_texts = (translations[0].text for translations in results)
    return subtitles.with_lines(cues.cue_lines(subtitles.cues, passages, best_texts))


def _open_translator(model: str, options: Translating, shows_progress: bool = False) -> _PairTranslator:
    opened = _open_for_engine(model, options)
    config = opened.config
    targets = config.offered_targets()
    if options.to is None and len(targets) > 1:
        raise UserError(f"Name the target language with --to. The choices are: {', '.join(targets)}.")
    target = config.resolve_target(_as_code(options.to, config))
    source = config.resolve_source(_as_code(options.source, config), target)

    alternatives = options.nbest or 1
    beams = max(options.beams, alternatives)
    if isinstance(opened, Exported):
        engine = opened.engine(target, beams, alternatives, options.precision, options.batch_size)
    else:
        engine = opened.engine(num_beams=beams, num_return_sequences=alternatives, batch_size=options.batch_size)
    # No batch is larger than its window, so a GPU and a given batch size keep the usual one.
    has_small_window = shows_progress and not has_accelerator() and options.batch_size is None
    window = WINDOW_WITH_PROGRESS_BAR if has_small_window else None
    translate_segments: Translate = replace(engine, protects=options.protect, window=window).translate
    if options.split_sentences:
        translate_segments = by_sentence(translate_segments)
    return _PairTranslator(translate_segments, source, target)


def _open_for_engine(model: str, options: Translating) -> Exported | TranslationPipeline:
    is_export = Path(model, MARKER).exists()
    engine = options.engine or ("ctranslate2" if is_export else "torch")
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    dtype = asked_dtype(options.precision)  # A wrong name fails before a model is converted for CTranslate2.
    if engine == "ctranslate2":
        from hf_mlmt.translation.ctranslate2_export import find_export

        return find_export(model, options.quantization, options.source, options.to)
    if is_export:
        raise UserError(f"{model} is for --engine ctranslate2.")
    if options.quantization:
        raise UserError("--quantization is for --engine ctranslate2.")
    return pipeline(model=model, dtype=dtype, src_lang=options.source, tgt_lang=options.to)


def _as_code(spelling: str | None, config: MlmtConfig) -> str | None:
    """Return a language's usual code, unless the model knows this spelling, as for its second tag of one language."""
    if spelling is None or spelling in config.target_languages():
        return spelling
    return language_code(spelling) or spelling
