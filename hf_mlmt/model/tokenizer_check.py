"""Refusing a tokenizer that is not the model's, which would crash it or quietly give nonsense."""

import json
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .errors import UserError
from .text.sides import source_side


def check_tokenizer(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
    """Raise an error that says why, if the tokenizer cannot be the one that the model's ids come from."""
    reason = _misfit(model, tokenizer)
    if reason:
        where = f" in {model.name_or_path}" if model.name_or_path else ""
        raise UserError(f"This tokenizer does not belong to the model{where}: {reason}.")


def _misfit(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> str | None:
    config = model.config
    if not hasattr(tokenizer, "get_vocab"):
        return f"it is a {type(tokenizer).__name__}, and not a tokenizer of Transformers"
    size = max(config.vocab_size, getattr(config, "source_vocab_size", 0))
    sample: dict[str, Any] = {"text": "a"}
    if getattr(config, "has_text_encoder", False):
        if source_side(tokenizer) is tokenizer:
            return "it lacks the subwords of the model's text encoder. Load it with trust_remote_code=True"
        if len(source_side(tokenizer)) > config.source_vocab_size:
            return f"it has more subwords for sources than the model's {config.source_vocab_size:,}"
        size = config.vocab_size
        sample = {"text_target": "a"}
    if len(tokenizer) > size + 1:  # some stock models have no row for their tokenizer's <mask>
        return f"it has {len(tokenizer):,} subwords, and the model has {size:,}"
    if tokenizer.eos_token_id != config.eos_token_id or config.eos_token_id not in tokenizer(**sample)["input_ids"]:
        return f"it does not end a sentence with the model's eos_token_id, {config.eos_token_id}"
    stored = Path(model.name_or_path or "", "tokenizer.json")
    if model.name_or_path and stored.is_file() and tokenizer.name_or_path != model.name_or_path:
        subwords = json.loads(stored.read_bytes())["model"]["vocab"]
        if isinstance(subwords, list) and getattr(config, "has_text_encoder", False):
            subwords = {subword: number for number, (subword, _) in enumerate(subwords)}
        if isinstance(subwords, dict) and not subwords.items() <= tokenizer.get_vocab().items():
            return "its subwords are not those of the tokenizer that was saved with the model"
    return None
