"""`mlmt translate`, and the pipeline."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, BinaryIO

from hf_mlmt.data.lines import read_lines
from hf_mlmt.data.text import clean
from hf_mlmt.errors import UserError
from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.model.translation import TranslationPipeline
from hf_mlmt.settings.languages import language_code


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


def translate(model: str, text: BinaryIO, to: str | None, beams: int, encoding: str | None) -> Iterator[str]:
    """One translation for each line, in order. A blank line stays blank."""
    translator = pipeline(model=model)
    languages = translator.model.config.target_languages()
    if to is None and len(languages) > 1:
        raise UserError(f"Name the target language with --to. The choices are: {', '.join(languages)}.")
    language = to if to is None or to in languages else language_code(to) or to
    lines = read_lines(text, "Standard input", encoding, "--encoding ")
    options: dict[str, Any] = {"tgt_lang": language, "num_beams": beams}
    if text.isatty():  # someone is typing, and waits for each answer
        results = (translator(clean(line), **options) for line in lines)
    else:
        results = translator(map(clean, lines), **options)
    return (result[0]["translation_text"] for result in results)
