"""One language's weights as a stock checkpoint, which needs no remote code."""

import copy
from dataclasses import fields
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoConfig, AutoModelForSeq2SeqLM
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.families import FAMILIES
from hf_mlmt.checkpoints.families.family import Family
from hf_mlmt.checkpoints.files import WEIGHTS
from hf_mlmt.checkpoints.folding import folded
from hf_mlmt.checkpoints.stock.conversion import logit_gap
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.sharing.routed import Routed

_SOURCE, _TARGET, _OUTPUT = "encoder.embedding.0.weight", "decoder.embedding.0.weight", "decoder.projection.0.weight"


def write_stock(checkpoint: Checkpoint, language: str | None, folder: Path) -> None:
    """Write the stock model that translates into a language as this one does, or say why there is none.

    With no language, it is for all of them, which must share everything.
    """
    (model, tokenizer), config = checkpoint, checkpoint.config
    group = 0 if language is None else config.sharing_plan().group_of(language)
    family, weights = _family_for(config, language), _weights_of(folded(model, group), group)
    stock = {theirs: getattr(config, ours) for ours, theirs in family.fields.items()}
    is_shared, is_tied = (weights[_TARGET].data_ptr() == weights[other].data_ptr() for other in (_SOURCE, _OUTPUT))
    stock |= {"tie_word_embeddings": is_shared and is_tied, **family.write(config, tokenizer, language)}
    stock_config = AutoConfig.for_model(family.model_type, **stock, dtype=model.dtype)
    stock_config.architectures = [MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES[family.model_type]]
    stock_config.tie_word_embeddings = is_shared and is_tied  # T5's config resets it, but older loaders go by it
    stock_config.save_pretrained(folder)
    weights["shared.weight"] = weights.pop(_SOURCE) if is_shared and is_tied else weights[_SOURCE].clone()
    for name in (_TARGET, _OUTPUT):
        weights[name] = weights[name].clone()
        if is_shared and is_tied:
            del weights[name]
    named = {family.stock_name(name): x[None] if name == "decoder.output.0.bias" else x for name, x in weights.items()}
    save_file({name: weight.contiguous() for name, weight in named.items()}, folder / WEIGHTS, {"format": "pt"})
    _write_text_settings(checkpoint, language, folder)
    position = config.target_languages().index(language) if language in config.target_languages() else 0
    if logit_gap(AutoModelForSeq2SeqLM.from_pretrained(folder).to(model.device), model, position) is not None:
        raise _no_stock_form(f"stock {family.names} ties its embeddings in another way")


def _family_for(config: MlmtConfig, language: str | None) -> Family:
    if language in config.tags_outside_vocabulary():
        raise _no_stock_form(f"the tag of {language} was added outside the vocabulary")
    if language in (config.output_sizes or ()):
        raise _no_stock_form(f"{language} cannot write the pieces that were added after it. Export the model's parent")
    family = FAMILIES[config.family or "marian"]
    # The rest of our config must be as a model of that family has it.
    expected: dict[str, Any] = {field.name: field.default for field in fields(MlmtConfig)} | dict(family.fixed)
    for name in (
        "positions",
        "normalize_before",
        "norm",
        "embedding_norm",
        "attention_bias",
        "ffn_bias",
        "output_bias",
    ):
        if getattr(config, name) != expected[name]:
            raise _no_stock_form(f"it has {name}={getattr(config, name)}, and {family.names} has {expected[name]}")
    return family


def _weights_of(model: MlmtForConditionalGeneration, group: int) -> dict[str, Tensor]:
    """Return a group's weights, named as in a model that has one copy of everything and ties nothing."""
    modules = {name: one for name, one in model.named_modules() if isinstance(one, Routed) and ".added_" not in name}
    modules |= {"decoder.embedding": model.target_embedding(), "decoder.projection": model.output_projection()}
    return {f"{name}.0.{key}": x.cpu() for name in modules for key, x in modules[name].of(group).state_dict().items()}


def _write_text_settings(checkpoint: Checkpoint, language: str | None, folder: Path) -> None:
    """Write the tokenizer and the generation settings, which name the language where the family can."""
    config, tokenizer, generation = (
        checkpoint.config,
        checkpoint.tokenizer,
        copy.deepcopy(checkpoint.model.generation_config),
    )
    if config.names_target_in_decoder and language:
        setting = "forced_bos_token_id" if config.naming == "first_token" else "decoder_start_token_id"
        setattr(generation, setting, (config.language_tags or {})[language])
    generation.save_pretrained(folder)
    splits = tokenizer.split_special_tokens
    try:  # with a stock model, a tag is typed before the text
        tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = False
        tokenizer.save_pretrained(folder)
    finally:
        tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = splits


def _no_stock_form(reason: str) -> UserError:
    return UserError(f"This model has no stock form: {reason}. It can still be exported with --to ctranslate2.")
