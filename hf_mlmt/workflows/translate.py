"""`mlmt translate`, and the pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from hf_mlmt.data.lines import read_lines
from hf_mlmt.data.text import clean
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.evaluation.exported import MARKER, Exported
from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.model.sentences import Segment, Translate, by_sentence
from hf_mlmt.model.translation import TranslationPipeline, translate_segments
from hf_mlmt.settings.languages import language_code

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


def translate(model: str, text: BinaryIO, encoding: str | None, how: Translating) -> Iterator[str]:
    """One translation for each line, in order. A blank line stays blank."""
    engine = _engine(model, how)
    config, languages = engine.config, engine.config.target_languages()
    if how.to is None and len(languages) > 1:
        raise UserError(f"Name the target language with --to. The choices are: {', '.join(languages)}.")
    language = how.to if how.to is None or how.to in languages else language_code(how.to) or how.to
    source = how.source and (language_code(how.source) or how.source)
    config.tag_ids(language)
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
        return Segment(indent + clean(line), language, f"Input line {number}")

    segments = starmap(segment, enumerate(read_lines(text, "Standard input", encoding, "--encoding "), 1))
    # Someone who is typing waits for each answer.
    return (found[0] for found in ((next(run([one])) for one in segments) if text.isatty() else run(segments)))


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
