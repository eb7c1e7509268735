"""One language's weights as a stock checkpoint, which needs no remote code."""

import copy
from dataclasses import fields
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoConfig, AutoModelForSeq2SeqLM
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.cutting import LAYER_FIELDS, SIDES, LayerCut, cut_model
from hf_mlmt.checkpoints.families import FAMILIES
from hf_mlmt.checkpoints.families.family import Family
from hf_mlmt.checkpoints.files import WEIGHTS
from hf_mlmt.checkpoints.folding import folded
from hf_mlmt.checkpoints.stock.conversion import logit_gap
from hf_mlmt.checkpoints.stock.tokenizers import set_splits_special_tokens
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.sharing.routed import Routed

_SOURCE = "encoder.embedding.0.weight"
_TARGET = "decoder.embedding.0.weight"
_OUTPUT = "decoder.projection.0.weight"
_OUTPUT_BIAS = "decoder.output.0.bias"
# The fields of our config that no stock config can change, so that they must be as the family has them.
_FIXED_BY_FAMILY = (
    "positions",
    "normalize_before",
    "norm",
    "embedding_norm",
    "attention_bias",
    "ffn_bias",
    "output_bias",
)


def write_stock(checkpoint: Checkpoint, language: str | None, folder: Path, source: str | None = None) -> None:
    """Write the stock model that translates as this one does, or say why there is none.

    Args:
        language: The target. With none, the stock model is for all targets, which must share everything.
        source: The source language, if source languages own parts of the encoder.
    """
    model = checkpoint.model
    plan = checkpoint.config.sharing_plan()
    family = _family_for(checkpoint.config, language)
    checkpoint = checkpoint._replace(model=_padded(model, family))
    group = 0 if language is None else plan.group_of(language)
    route = plan.source_group_of(source) * len(plan.groups) + group
    weights = _weights_of(folded(checkpoint.model, route), route)
    is_tied = len({weights[name].data_ptr() for name in (_SOURCE, _TARGET, _OUTPUT)}) == 1

    _write_config(checkpoint, family, language, is_tied, folder)
    _write_weights(weights, family, is_tied, folder)
    _write_text_settings(checkpoint, language, folder)
    position = plan.targets.index(language) if language in plan.targets else 0
    stock = AutoModelForSeq2SeqLM.from_pretrained(folder).to(model.device)
    if logit_gap(stock, model, position + plan.source_offset(source)) is not None:
        raise _no_stock_form(f"stock {family.names} ties its embeddings in another way")


def _family_for(config: MlmtConfig, language: str | None) -> Family:
    if config.has_text_encoder:
        raise _no_stock_form("no stock model joins a text encoder to a decoder like this one")
    if {*(config.encoder_stack or ()), *(config.decoder_stack or ())} - {*LAYER_FIELDS}:
        raise _no_stock_form("its stacks have shapes of their own, in encoder_stack or decoder_stack")
    if language in config.tags_outside_vocabulary():
        raise _no_stock_form(f"the tag of {language} was added outside the vocabulary")
    if language in (config.output_sizes or ()):
        raise _no_stock_form(f"{language} cannot write the subwords that were added after it. Export the parent")
    family = FAMILIES[config.family or "marian"]
    expected: dict[str, object] = {field.name: field.default for field in fields(MlmtConfig)} | dict(family.fixed)
    for name in _FIXED_BY_FAMILY:
        if getattr(config, name) != expected[name]:
            raise _no_stock_form(f"it has {name}={getattr(config, name)}, and {family.names} has {expected[name]}")
    return family


def _padded(model: MlmtForConditionalGeneration, family: Family) -> MlmtForConditionalGeneration:
    """Return the model with heads and units of zeros, where a cut has left it fewer than the family can have."""
    config = model.config
    sizes = {}
    for side in SIDES:
        shape = config.stack(side)
        # Unless a family has a field for the width of a head, the heads together are as wide as the model.
        heads = shape.heads if "head_dim" in family.fields else shape.d_model // shape.head_dim
        sizes[f"{side}_attention_heads"] = heads
        sizes[f"{side}_ffn_dim"] = max(layer.ffn_dim for layer in shape.layers)
    # One stock field may hold for both stacks.
    sizes = {
        name: max(size for other, size in sizes.items() if family.fields[other] == family.fields[name])
        for name in sizes
    }
    is_even = not config.encoder_stack and not config.decoder_stack
    if is_even and all(getattr(config, name) == size for name, size in sizes.items()):
        return model
    cut = {}
    for side in SIDES:
        all_heads = tuple(range(sizes[f"{side}_attention_heads"]))
        cross_heads = all_heads if side == "decoder" else ()
        units = tuple(range(sizes[f"{side}_ffn_dim"]))
        cut[side] = [
            LayerCut(number, all_heads, cross_heads, units) for number in range(len(config.stack(side).layers))
        ]
    return cut_model(model, cut)


def _weights_of(model: MlmtForConditionalGeneration, route: int) -> dict[str, Tensor]:
    """Return a route's weights, named as in a model that has one copy of everything and ties nothing."""
    modules = {
        name: module for name, module in model.named_modules() if isinstance(module, Routed) and ".added_" not in name
    }
    modules["decoder.embedding"] = model.target_embedding()
    modules["decoder.projection"] = model.output_projection()
    return {
        f"{name}.0.{key}": weight.cpu()
        for name, module in modules.items()
        for key, weight in module.of(route).state_dict().items()
    }


def _write_config(checkpoint: Checkpoint, family: Family, language: str | None, is_tied: bool, folder: Path) -> None:
    config = checkpoint.config
    values = {theirs: getattr(config, ours) for ours, theirs in family.fields.items()}
    values["tie_word_embeddings"] = is_tied
    values.update(family.write(config, checkpoint.tokenizer, language))
    stock_config = AutoConfig.for_model(family.model_type, **values, dtype=checkpoint.model.dtype)
    stock_config.architectures = [MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES[family.model_type]]
    stock_config.tie_word_embeddings = is_tied  # T5's config resets it, but older loaders go by it
    stock_config.save_pretrained(folder)


def _write_weights(weights: dict[str, Tensor], family: Family, is_tied: bool, folder: Path) -> None:
    """Write the weights under their stock names. safetensors takes no two names for one tensor."""
    tables = (_SOURCE, _TARGET, _OUTPUT)
    stored = {name: weight for name, weight in weights.items() if name not in tables}
    stored["shared.weight"] = weights[_SOURCE]
    if not is_tied:
        stored |= {name: weights[name].clone() for name in tables}
    if _OUTPUT_BIAS in stored:
        stored[_OUTPUT_BIAS] = stored[_OUTPUT_BIAS][None]
    named = {family.stock_name(name): weight.contiguous() for name, weight in stored.items()}
    save_file(named, folder / WEIGHTS, {"format": "pt"})


def _write_text_settings(checkpoint: Checkpoint, language: str | None, folder: Path) -> None:
    """Write the tokenizer and the generation settings, which name the language where the family can."""
    config = checkpoint.config
    generation = copy.deepcopy(checkpoint.model.generation_config)
    if config.names_target_in_decoder and language:
        setting = "forced_bos_token_id" if config.naming == "first_token" else "decoder_start_token_id"
        setattr(generation, setting, (config.language_tags or {})[language])
    generation.save_pretrained(folder)

    tokenizer = checkpoint.tokenizer
    was_splitting = tokenizer.split_special_tokens
    try:
        set_splits_special_tokens(tokenizer, False)  # with a stock model, a tag is typed before the text
        tokenizer.save_pretrained(folder)
    finally:
        set_splits_special_tokens(tokenizer, was_splitting)


def _no_stock_form(reason: str) -> UserError:
    return UserError(f"This model has no stock form: {reason}. Try exporting it with --to ctranslate2.")
