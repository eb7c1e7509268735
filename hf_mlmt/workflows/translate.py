"""`mlmt translate`, and the pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

from hf_mlmt.data.lines import read_line_batches
from hf_mlmt.data.text import clean
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.evaluation.exported import MARKER, Exported
from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.model.sentences import Segment, Translate, by_sentence
from hf_mlmt.model.translation import TranslationPipeline, translate_segments
from hf_mlmt.settings.languages import language_code
from hf_mlmt.settings.varieties import closest_in_model

LOADING = ("dtype", "token", "revision")
ENGINES = ("torch", "ctranslate2")


def pipeline(
    task: str = "translation", model: Any = None, tokenizer: Any = None, **options: Any
) -> TranslationPipeline:
    """Like `transformers.pipeline("translation", ...)`, but it runs the installed code and not the checkpoint's.

    Args:
        model: A folder, a Hub id, or a model together with its `tokenizer`.
        options: `device`, `dtype`, `token`, `revision`, `batch_size`, and defaults for each call.
    """
    if model is None or task != "translation":
        raise UserError('Call it as pipeline("translation", model=FOLDER_OR_HUB_ID).')
    options.pop("trust_remote_code", None)
    if isinstance(model, str | PathLike):
        model, own = load_checkpoint(model, True, **{name: options.pop(name) for name in LOADING if name in options})
        tokenizer = own if tokenizer is None else tokenizer
    elif tokenizer is None:
        raise UserError("A model that is already loaded needs its tokenizer too.")
    return TranslationPipeline(model=model.eval(), tokenizer=tokenizer, task=task, **options)


@dataclass(frozen=True)
class Translating:
    to: str | None
    source: str | None
    beams: int
    split_sentences: bool
    engine: str | None
    quantization: str | None


def translate(model: str, text: BufferedIOBase, encoding: str | None, how: Translating) -> Iterator[str]:
    """One translation for each line, in order, as soon as the line has arrived. A blank line stays blank."""
    engine = _engine(model, how)
    config, languages = engine.config, engine.config.offered_targets()
    if how.to is None and len(languages) > 1:
        raise UserError(f"Name the target language with --to. The choices are: {', '.join(languages)}.")
    language = _as_known(how.to, config.target_languages() or languages) or next(iter(languages), None)
    source = _as_known(how.source, config.source_languages or [])
    config.check_target(language)
    config.check_source(source)
    run: Translate
    if isinstance(engine, Exported):
        run = partial(engine.translate, language=language, beams=how.beams)
    else:
        run = partial(translate_segments, engine, partial(engine.forward, num_beams=how.beams))
    if how.split_sentences:
        run = by_sentence(run, source or next(iter(config.source_languages or ()), None))

    def segment(number: int, line: str) -> Segment:
        indent = line[: len(line) - len(line.lstrip(" \t"))] if how.split_sentences else ""
        return Segment((words := clean(line)) and indent + words, language, f"Input line {number}")

    numbers = count(1)
    batches = read_line_batches(text, "Standard input", encoding, "--encoding ")
    return (found[0] for lines in batches for found in run([segment(next(numbers), line) for line in lines]))


def _as_known(spelling: str | None, known: list[str]) -> str | None:
    """The model's own code for a language, if it has one."""
    if spelling is None or spelling in known:
        return spelling
    code = language_code(spelling)
    return (code and closest_in_model(code, known)) or code or spelling


def _engine(model: str, how: Translating) -> Any:
    is_export = Path(model, MARKER).exists()
    engine = how.engine or ("ctranslate2" if is_export else "torch")
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if engine == "ctranslate2":
        from hf_mlmt.workflows.export import find_export

        return find_export(model, how.quantization)
    if is_export or how.quantization:
        raise UserError(f"{model if is_export else '--quantization'} is for --engine ctranslate2.")
    return pipeline(model=model)
