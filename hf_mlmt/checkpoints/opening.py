"""Opening a checkpoint with the installed code, never with its own. A stock one is converted on the way."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto.tokenization_auto import REGISTERED_TOKENIZER_CLASSES
from transformers.utils import logging as transformers_logging

from hf_mlmt.checkpoints.building import ARCHITECTURES
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.families import ENCODER_FAMILIES, family_of, lacks_decoder
from hf_mlmt.checkpoints.families.m2m_100 import refuse_small100
from hf_mlmt.checkpoints.files import CARD, is_local, original
from hf_mlmt.checkpoints.hub_errors import hub_error
from hf_mlmt.checkpoints.stock.conversion import as_checkpoint, logit_gap
from hf_mlmt.checkpoints.stock.tokenizers import refuse_if_empty, set_splits_special_tokens
from hf_mlmt.checkpoints.text_encoder.conversion import as_text_encoder
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.gnmt import GnmtConfig
from hf_mlmt.model.text.tokenizer import MlmtTokenizer
from hf_mlmt.model.tokenizer_check import check_tokenizer
from hf_mlmt.model.transformer import MlmtModel
from hf_mlmt.storage.fingerprints import Fingerprint, weights_fingerprint
from hf_mlmt.storage.old_configs import search_changes
from hf_mlmt.storage.run_folder import RunFolder


def register_auto_classes() -> None:
    """Make Transformers' Auto classes load our models with the installed code."""
    for config, model in ARCHITECTURES.values():
        AutoConfig.register(config.model_type, config, exist_ok=True)
        AutoModelForSeq2SeqLM.register(config, model, exist_ok=True)
    AutoModel.register(MlmtConfig, MlmtModel, exist_ok=True)
    # `AutoTokenizer.register` would make this the tokenizer of all our models.
    REGISTERED_TOKENIZER_CLASSES[MlmtTokenizer.__name__] = MlmtTokenizer


def open_parent(name: str | PathLike[str]) -> Checkpoint:
    """Open what a training starts from: a translation model, or a text encoder, whose config `lacks_decoder`."""
    config = _stored_config(name, {})
    if not is_text_encoder(name):
        return open_transformer(name)
    original(fspath(name), CARD)  # into the cache, so that its licence is known offline too
    if config["model_type"] in ENCODER_FAMILIES:
        with _without_load_report():
            stock = _load(name, {}, AutoModel, add_pooling_layer=False)
        return as_text_encoder(stock, _load_tokenizer(name, config, {}))
    return as_checkpoint(_load(name, {}), _load_tokenizer(name, config, {}))


def is_text_encoder(name: str | PathLike[str]) -> bool:
    """Return whether a model has no decoder, without loading any weights."""
    config = _stored_config(name, {})
    return config["model_type"] in ENCODER_FAMILIES or _is_imported_encoder(config)


def open_transformer(name: str | PathLike[str]) -> Checkpoint:
    """Open a model in order to change, analyse or export it. None of that works on the GNMT baseline."""
    if _stored_config(name, {})["model_type"] == GnmtConfig.model_type:
        raise UserError(f"{name} is the GNMT baseline, which can only be scored and translated with.")
    return open_model(name)


def open_model(name: str | PathLike[str], *, dtype: torch.dtype | str | None = None, **hub: Any) -> Checkpoint:
    """Open a folder or a Hub id of any known family, in float32 unless `dtype` says otherwise.

    Args:
        hub: `token` and `revision`.
    """
    config = _stored_config(name, hub)
    _refuse_unknown_family(config, fspath(name))  # before any weights are fetched
    original(fspath(name), CARD)  # into the cache, so that its licence is known offline too
    stored = _load(name, hub)
    checkpoint = as_checkpoint(stored, _load_tokenizer(name, config, hub))
    check_tokenizer(*checkpoint)
    if checkpoint.model is stored:
        _migrate_search(checkpoint, RunFolder(Path(name)))
    else:
        set_splits_special_tokens(checkpoint.tokenizer, True)
        gap = logit_gap(stored, checkpoint.model)
        if gap is not None:
            raise UserError(
                f"{name} cannot be converted: its logits would change by up to {gap:.2g}. Its position embeddings "
                "may have been trained."
            )
    if dtype not in (None, "auto"):
        checkpoint.model.to(getattr(torch, dtype) if isinstance(dtype, str) else dtype)
    return checkpoint


def check_model(name: str) -> None:
    """Refuse a name that is no model's, without loading any weights."""
    _stored_config(name, {})


def is_stored_as_ours(name: str | PathLike[str]) -> bool:
    """Return whether a checkpoint is opened without being converted."""
    return _stored_config(name, {})["model_type"].startswith(MlmtConfig.model_type)


def is_whole(folder: Path) -> bool:
    """Return whether a folder has a model, with all that it takes to load it."""
    try:
        open_folder = open_parent if is_text_encoder(folder) else open_model
        open_folder(folder)
    except UserError:
        return False
    return True


def fingerprint_of(name: str, model: torch.nn.Module) -> Fingerprint:
    """Return what identifies the weights of a model that was just opened."""
    # Format version 1 had no text encoders.
    return Fingerprint(weights_fingerprint(model), lambda: model if is_text_encoder(name) else _load(name, {}))


def _migrate_search(checkpoint: Checkpoint, run: RunFolder) -> None:
    generation = checkpoint.model.generation_config
    changes = search_changes(generation.to_diff_dict(), checkpoint.config.family is not None, run.chosen_search())
    vars(generation).update(changes)


def _refuse_unknown_family(config: Mapping[str, Any], name: str) -> None:
    model_type = config["model_type"]
    if _is_imported_encoder(config):
        raise lacks_decoder(name)
    if model_type.startswith(MlmtConfig.model_type):
        return
    family_of(model_type, name)
    own_code = original(name, "tokenization_small100.py") if model_type == "m2m_100" else None
    refuse_small100(config, name, own_code.name if own_code else "")


def _is_imported_encoder(config: Mapping[str, Any]) -> bool:
    return config["model_type"] == MlmtConfig.model_type and config.get("decoder_layers") == 0


@contextmanager
def _without_load_report() -> Iterator[None]:
    """A text encoder's file also has the head that it was trained with, which Transformers would list as unexpected."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)


def _load_tokenizer(
    name: str | PathLike[str], config: Mapping[str, Any], hub: Mapping[str, Any]
) -> PreTrainedTokenizerBase:
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **hub)
    except Exception as error:  # each kind of tokenizer has its own
        refuse_small100(config, fspath(name), str(error))
        raise _unreadable(name, error, hub) from None
    refuse_if_empty(tokenizer, name)
    return tokenizer


def _stored_config(name: str | PathLike[str], hub: Mapping[str, Any]) -> dict[str, Any]:
    name = fspath(name)
    path = Path(name)
    if path.exists() and not (path / "config.json").is_file():
        raise UserError(f"{name} is not a model: that takes a folder with a config.json.")
    if not path.exists() and is_local(name):
        raise UserError(f"No such model folder: {name}.")
    try:
        return {"model_type": "unknown"} | PreTrainedConfig.get_config_dict(name, **hub)[0]
    except (OSError, ValueError) as error:
        if path.exists():
            raise _unreadable(name, error, hub) from None
        otherwise = UserError(f"{name} is no model folder, and no model on the Hub that can be reached.")
        raise hub_error(name, error, hub.get("token")) or otherwise from None


def _load(
    name: str | PathLike[str], hub: Mapping[str, Any], auto_class: Any = AutoModelForSeq2SeqLM, **options: Any
) -> PreTrainedModel:
    """Return the model in the class that it was stored by, with all its weights."""
    register_auto_classes()
    try:
        model, loading = auto_class.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True, dtype=torch.float32, **hub, **options
        )
    except UserError:
        raise
    except Exception as error:  # safetensors, tokenizers and json each have their own
        raise _unreadable(name, error, hub) from None
    missing = sorted(loading["missing_keys"])
    if missing:
        raise UserError(f"The weights in {name} do not fit its config.json: {missing[0]} is missing.")
    return model.eval()


def _unreadable(name: str | PathLike[str], error: Exception, hub: Mapping[str, Any]) -> UserError:
    no_access = None if Path(name).exists() else hub_error(fspath(name), error, hub.get("token"))
    if no_access:
        return no_access
    reason = str(error).strip().splitlines()[0].rstrip(".")
    return UserError(f"Cannot load the model in {name}: {reason}.")
