"""`mlmt translate`: lines in, and their translations out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from itertools import count
from pathlib import Path

from hf_mlmt.data.lines import read_line_batches
from hf_mlmt.data.text import clean
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.pipeline import TranslationPipeline, translate_segments
from hf_mlmt.model.sentences import Segment, Translate, by_sentence
from hf_mlmt.settings.languages import language_code
from hf_mlmt.translation.ctranslate2_engine import Exported
from hf_mlmt.translation.ctranslate2_format import MARKER
from hf_mlmt.translation.torch_engine import pipeline

ENGINES = ("torch", "ctranslate2")


@dataclass(frozen=True)
class Translating:
    to: str | None
    source: str | None
    beams: int
    split_sentences: bool
    engine: str | None
    quantization: str | None


def translate(model: str, text: BufferedIOBase, encoding: str | None, how: Translating) -> Iterator[str]:
    """Yield one translation for each line, in order, as soon as the line has arrived. A blank line stays blank."""
    engine = _engine(model, how)
    config, languages = engine.config, engine.config.offered_targets()
    if how.to is None and len(languages) > 1:
        raise UserError(f"Name the target language with --to. The choices are: {', '.join(languages)}.")
    language = config.resolve_target(_as_code(how.to, config))
    source = config.resolve_source(_as_code(how.source, config), language)
    run: Translate
    if isinstance(engine, Exported):
        run = partial(engine.translate, language=language, beams=how.beams)
    else:
        run = partial(translate_segments, engine, partial(engine.forward, num_beams=how.beams))
    if how.split_sentences:
        run = by_sentence(run)

    def segment(number: int, line: str) -> Segment:
        indent = line[: len(line) - len(line.lstrip(" \t"))] if how.split_sentences else ""
        return Segment((words := clean(line)) and indent + words, language, f"Input line {number}", source)

    numbers = count(1)
    batches = read_line_batches(text, "Standard input", encoding, "--encoding ")
    return (found[0] for lines in batches for found in run([segment(next(numbers), line) for line in lines]))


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
