"""Opening a checkpoint with the installed code, never with the checkpoint's own."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer, PreTrainedConfig

from .config import MlmtConfig
from .errors import UserError
from .gnmt import GnmtConfig, GnmtForConditionalGeneration
from .modeling import MlmtForConditionalGeneration
from .tokenizer_check import check_tokenizer
from .uploading import is_local

ARCHITECTURES: dict[str, tuple[Any, Any]] = {
    "transformer": (MlmtConfig, MlmtForConditionalGeneration),
    "gnmt": (GnmtConfig, GnmtForConditionalGeneration),
}


def register_auto_classes() -> None:
    for config, model in ARCHITECTURES.values():
        AutoConfig.register(config.model_type, config, exist_ok=True)
        AutoModelForSeq2SeqLM.register(config, model, exist_ok=True)


def model_type(name: str | PathLike[str], **hub: Any) -> str:
    """Of a folder or a Hub id."""
    name, path = fspath(name), Path(name)
    if path.exists() and not (path / "config.json").is_file():
        raise UserError(f"{name} is not a model: that takes a folder with a config.json.")
    if not path.exists() and is_local(name):
        raise UserError(f"No such model folder: {name}.")
    try:
        return PreTrainedConfig.get_config_dict(name, **hub)[0].get("model_type", "unknown")
    except (OSError, ValueError) as error:
        if path.exists():
            raise _unreadable(name, error) from None
        raise UserError(f"{name} is no model folder, and no model on the Hub that can be reached.") from None


def load_pretrained(name: str | PathLike[str], **model_options: Any) -> tuple[Any, Any]:
    """An encoder-decoder of any kind, with all its weights, and its tokenizer."""
    register_auto_classes()
    try:
        model, found = AutoModelForSeq2SeqLM.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True, **model_options
        )
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **_for_hub(model_options))
    except UserError:
        raise
    except Exception as error:  # safetensors, tokenizers and json each have their own
        raise _unreadable(name, error) from None
    if missing := sorted(found["missing_keys"]):
        raise UserError(f"The weights in {name} do not fit its config.json: {missing[0]} is missing.")
    if isinstance(model.config, MlmtConfig):
        check_tokenizer(model, tokenizer)
    return model.eval(), tokenizer


def load_checkpoint(name: str | PathLike[str], gnmt: bool = False, **model_options: Any) -> tuple[Any, Any]:
    """One of our own models, and its tokenizer. `gnmt` says whether that baseline will do."""
    kind = model_type(name, **_for_hub(model_options))
    if kind == GnmtConfig.model_type and not gnmt:
        raise UserError(f"{name} is the GNMT baseline, which can only be scored and translated with.")
    if kind not in (MlmtConfig.model_type, GnmtConfig.model_type):
        hint = " `mlmt import` makes one of it." if kind == "marian" else ""
        raise UserError(f"{name} is a '{kind}' model; this needs one of hf_mlmt's own.{hint}")
    return load_pretrained(name, **model_options)


def is_whole(folder: Path) -> bool:
    """Whether a folder has one of our models, with all that it takes to load it."""
    try:
        load_checkpoint(folder, gnmt=True)
    except UserError:
        return False
    return True


def _for_hub(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in ("token", "revision")}


def _unreadable(name: object, error: Exception) -> UserError:
    return UserError(f"Cannot load the model in {name}: {str(error).strip().splitlines()[0].rstrip('.')}.")
