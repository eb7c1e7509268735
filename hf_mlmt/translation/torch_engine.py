"""The torch engine, as a Transformers pipeline."""

from os import PathLike
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.languages import add_prefixes
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.checkpoints.stock.conversion import as_checkpoint
from hf_mlmt.errors import UserError
from hf_mlmt.model.pipeline import TranslationPipeline
from hf_mlmt.settings.pairs import Pair, parse_language
from hf_mlmt.translation.precision import asked_dtype, automatic_dtype, converted_copy, moving_weights

# These options are for opening the model. All others go to the pipeline.
LOADING_OPTIONS = ("token", "revision")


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
        **options: `token` and `revision` for opening the model, `device`, `dtype` and `batch_size` for running it,
            and defaults for each call, such as `src_lang`, `tgt_lang` and `num_beams`. By default a model that is
            opened here runs in half precision on a GPU, where that is safe. One that is already loaded runs in its
            own type, and another `dtype` converts a copy of it.

    Returns:
        A pipeline. `translator("Good morning.", tgt_lang="gl")` gives `[{"translation_text": ...}]`.
    """
    if model is None or task != "translation":
        raise UserError('Call it as pipeline("translation", model=FOLDER_OR_HUB_ID).')
    options.pop("trust_remote_code", None)
    dtype = asked_dtype(options.pop("dtype", None))
    is_type_automatic = dtype is None and isinstance(model, str | PathLike)
    if isinstance(model, str | PathLike):
        loading_options = {name: options.pop(name) for name in LOADING_OPTIONS if name in options}
        checkpoint = open_model(model, dtype=dtype, **loading_options)
        if tokenizer is not None:
            checkpoint = checkpoint._replace(tokenizer=tokenizer)
    elif tokenizer is None:
        raise UserError("A model that is already loaded needs its tokenizer too.")
    else:
        checkpoint = as_checkpoint(model, tokenizer)
    name_pair_if_none(checkpoint, options.get("src_lang"), options.get("tgt_lang"))

    device = None
    if is_type_automatic:
        device = _device_of_pipeline(options.get("device"))
        dtype = automatic_dtype(checkpoint.config, device)
    running = checkpoint.model
    dtype = dtype or running.dtype
    with moving_weights(dtype):
        if dtype != running.dtype:
            running = converted_copy(running, dtype, device)
        translator = TranslationPipeline(model=running.eval(), tokenizer=checkpoint.tokenizer, task=task, **options)
    if is_type_automatic and running is not checkpoint.model:
        translator.exact_model = checkpoint.model
    return translator


def _device_of_pipeline(asked: int | str | torch.device | None) -> torch.device:
    """Return the CUDA device to which Transformers' pipeline will move a model, or else any other device.

    It is needed beforehand, since a model may fit there only in half precision.
    """
    if torch.distributed.is_available() and torch.distributed.is_initialized():  # Transformers then moves nothing
        return torch.device("cpu")
    if isinstance(asked, str | torch.device):
        return torch.device(asked)
    index = asked or 0
    return torch.device("cuda", index) if index >= 0 and torch.cuda.is_available() else torch.device("cpu")


def name_pair_if_none(checkpoint: Checkpoint, source: str | None, target: object) -> None:
    """Give a prefix to a stock model that does not say which pairs it has, such as a fine-tuned mT5."""
    lacks_prefixes = checkpoint.config.naming == "prefix" and not checkpoint.config.prefixes
    if lacks_prefixes and isinstance(target, str):
        add_prefixes(checkpoint, [Pair(parse_language(source or "en"), parse_language(target))])
