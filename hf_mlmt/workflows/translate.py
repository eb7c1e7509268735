"""`mlmt translate`, and the pipeline."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from hf_mlmt.data.lines import read_lines
from hf_mlmt.data.text import clean
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.evaluation.exported import MARKER
from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.model.translation import TranslationPipeline
from hf_mlmt.settings.languages import language_code

ENGINES = ("torch", "ctranslate2")
Engine = Callable[[Iterable[str], str | None, int], Iterator[str]]  # lines, target language, beams


def pipeline(
    task: str = "translation", model: Any = None, tokenizer: Any = None, **options: Any
) -> TranslationPipeline:
    """Like `transformers.pipeline("translation", ...)`, but it runs the installed code and not the checkpoint's.

    Args:
        model: A folder, a Hub id, or a model together with its `tokenizer`.
        options: `device`, `dtype`, `batch_size`, and defaults for each call, such as `tgt_lang` or `num_beams`.
    """
    if model is None or task != "translation":
        raise UserError('Call it as pipeline("translation", model=FOLDER_OR_HUB_ID).')
    options.pop("trust_remote_code", None)
    if isinstance(model, str | PathLike):
        model, own = load_checkpoint(model, **{name: options.pop(name) for name in ["dtype"] if name in options})
        tokenizer = own if tokenizer is None else tokenizer
    elif tokenizer is None:
        raise UserError("A model that is already loaded needs its tokenizer too.")
    return TranslationPipeline(model=model.eval(), tokenizer=tokenizer, task=task, **options)


def translate(
    model: str,
    text: BinaryIO,
    to: str | None,
    beams: int,
    encoding: str | None,
    engine: str | None = None,
    quantization: str | None = None,
) -> Iterator[str]:
    """One translation for each line, in order. A blank line stays blank."""
    config, run = _engine(model, engine, quantization)
    languages = config.target_languages()
    if to is None and len(languages) > 1:
        raise UserError(f"Name the target language with --to. The choices are: {', '.join(languages)}.")
    language = to if to is None or to in languages else language_code(to) or to
    config.tag_ids(language)
    lines = map(clean, read_lines(text, "Standard input", encoding, "--encoding "))
    if text.isatty():  # someone is typing, and waits for each answer
        return (next(run([line], language, beams)) for line in lines)
    return run(lines, language, beams)


def _engine(model: str, engine: str | None, quantization: str | None) -> tuple[Any, Engine]:
    """The model's config, and what translates with it."""
    is_export = Path(model, MARKER).exists()
    engine = engine or ("ctranslate2" if is_export else "torch")
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if engine == "ctranslate2":
        from hf_mlmt.workflows.export import find_export

        exported = find_export(model, quantization)
        return exported.config, exported.translate
    if is_export or quantization:
        raise UserError(f"{model if is_export else '--quantization'} is for --engine ctranslate2.")
    translator = pipeline(model=model)

    def run(lines: Iterable[str], language: str | None, beams: int) -> Iterator[str]:
        return (found[0]["translation_text"] for found in translator(iter(lines), tgt_lang=language, num_beams=beams))

    return translator.model.config, run
