"""The torch engine, as a Transformers pipeline."""

from os import PathLike
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.languages import add_prefixes
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.checkpoints.stock.conversion import as_checkpoint
from hf_mlmt.errors import UserError
from hf_mlmt.model.pipeline import TranslationPipeline
from hf_mlmt.settings.pairs import Pair, parse_language

# These options are for opening the model. All others go to the pipeline.
LOADING_OPTIONS = ("dtype", "token", "revision")


def pipeline(
    task: str = "translation",
    model: str | PathLike[str] | PreTrainedModel | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
    **options: Any,
) -> TranslationPipeline:
    """Make a translation pipeline, as `transformers.pipeline("translation", ...)` does.

    It runs the installed code and never a checkpoint's own, and it also opens the stock families, such as NLLB.

    Args:
        task: Must be "translation".
        model: A folder, a Hub id, or a model that is already loaded.
        tokenizer: The model's tokenizer. A model that is already loaded needs it.
        **options: `dtype`, `token` and `revision` for opening the model, `device` and `batch_size` for running it,
            and defaults for each call, such as `src_lang`, `tgt_lang` and `num_beams`.

    Returns:
        A pipeline. `translator("Good morning.", tgt_lang="gl")` gives `[{"translation_text": ...}]`.
    """
    if model is None or task != "translation":
        raise UserError('Call it as pipeline("translation", model=FOLDER_OR_HUB_ID).')
    options.pop("trust_remote_code", None)
    if isinstance(model, str | PathLike):
        loading_options = {name: options.pop(name) for name in LOADING_OPTIONS if name in options}
        checkpoint = open_model(model, **loading_options)
        if tokenizer is not None:
            checkpoint = checkpoint._replace(tokenizer=tokenizer)
    elif tokenizer is None:
        raise UserError("A model that is already loaded needs its tokenizer too.")
    else:
        checkpoint = as_checkpoint(model, tokenizer)
    name_pair_if_none(checkpoint, options.get("src_lang"), options.get("tgt_lang"))
    return TranslationPipeline(model=checkpoint.model.eval(), tokenizer=checkpoint.tokenizer, task=task, **options)


def name_pair_if_none(checkpoint: Checkpoint, source: str | None, target: object) -> None:
    """Give a prefix to a stock model that does not say which pairs it has, such as a fine-tuned mT5."""
    lacks_prefixes = checkpoint.config.naming == "prefix" and not checkpoint.config.prefixes
    if lacks_prefixes and isinstance(target, str):
        add_prefixes(checkpoint, [Pair(parse_language(source or "en"), parse_language(target))])
