"""A stock model as one of ours, with the same output."""

import copy
from typing import Any, cast

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint, complete_config
from hf_mlmt.checkpoints.families import family_of
from hf_mlmt.checkpoints.families.family import Family
from hf_mlmt.checkpoints.families.m2m_100 import refuse_small100
from hf_mlmt.checkpoints.stock.tokenizers import with_own_unknown_id
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.hypotheses import DEFAULT_BEAMS
from hf_mlmt.model.modeling import MlmtForConditionalGeneration

TOLERANCE = 1e-4  # of the largest logit


def as_checkpoint(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Checkpoint:
    """Return a loaded model as one of ours. A stock model is left as it is, and shares its weights with the result."""
    if not model.config.model_type.startswith(MlmtConfig.model_type):
        tokenizer = with_own_unknown_id(tokenizer)
        return Checkpoint(from_stock(model, tokenizer), tokenizer)
    complete_config(cast(MlmtConfig, model.config), tokenizer)
    return Checkpoint(cast(MlmtForConditionalGeneration, model), tokenizer)


def from_stock(stock: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> MlmtForConditionalGeneration:
    """Convert a model by its family's table."""
    name = stock.name_or_path or f"This {type(stock).__name__}"
    refuse_small100(stock.config.to_dict(), name, type(tokenizer).__name__)
    family = family_of(stock.config.model_type, name)
    try:
        model = _with_stock_weights(stock, tokenizer, family)
    except UserError as error:
        raise UserError(f"{name} cannot be converted: {str(error).rstrip('.')}.") from None
    complete_config(cast(MlmtConfig, model.config), tokenizer)
    model.generation_config = copy.deepcopy(stock.generation_config)
    model.generation_config.update(num_beams=DEFAULT_BEAMS, _from_model_config=False)
    if model.generation_config.decoder_start_token_id is None:
        model.generation_config.decoder_start_token_id = model.config.decoder_start_token_id
    return model.eval()


def _with_stock_weights(
    stock: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, family: Family
) -> MlmtForConditionalGeneration:
    weights = stock.state_dict()

    def weight(ours: str) -> Tensor:
        stock_name = family.stock_name(ours)
        if stock_name not in weights:
            raise UserError(f"it has no {stock_name}. Load it with AutoModelForSeq2SeqLM, and merge any adapter")
        return weights[stock_name]

    source_table = weight("encoder.embedding.weight")
    target_table = weight("decoder.embedding.weight")
    fields: dict[str, Any] = {
        **family.fixed,
        **{ours: getattr(stock.config, theirs) for ours, theirs in family.fields.items()},
        "share_encoder_decoder_embeddings": _are_equal(source_table, target_table),
        "tie_word_embeddings": _are_equal(target_table, weight("decoder.projection.weight")),
        **family.read(stock.config, tokenizer),
        "family": family.model_type,
        "name_or_path": stock.name_or_path,
    }
    model = empty_model(MlmtConfig(**fields))
    model.load_state_dict({key: weight(key).view_as(slot) for key, slot in model.state_dict().items()}, assign=True)
    return model


@torch.no_grad()
def logit_gap(stock: PreTrainedModel, model: MlmtForConditionalGeneration, language_id: int = 0) -> float | None:
    """Return how far the logits of two models differ on a made-up sentence, or None if only by rounding."""
    config = model.config
    ids = torch.arange(min(16, config.max_position_embeddings), device=model.device)[None] * 7 % config.vocab_size
    ids = ids.masked_fill(ids == config.pad_token_id, config.eos_token_id)
    expected = stock(ids, decoder_input_ids=ids).logits
    converted = model(ids, decoder_input_ids=ids, language_ids=ids.new_tensor([language_id])).logits
    gap = float((converted - expected).abs().max())
    return None if gap <= TOLERANCE * max(10, float(expected.abs().max())) else gap


def _are_equal(first: Tensor, second: Tensor) -> bool:
    return first.data_ptr() == second.data_ptr() or torch.equal(first, second)
