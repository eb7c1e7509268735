"""A stock text encoder as one of our models with no decoder, and with the same states."""

import json
import re

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.families import ENCODER_FAMILIES
from hf_mlmt.checkpoints.stock.conversion import TOLERANCE
from hf_mlmt.checkpoints.vocabulary.editing import UNREACHABLE_SCORE
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.positions import LEARNED_OFFSET
from hf_mlmt.model.text.tokenizer import source_tokenizer

# The fields of our config that all text encoders have alike.
_FIXED = {
    "positions": "learned",
    "normalize_before": False,
    "embedding_norm": True,
    "attention_bias": True,
    "scale_embedding": False,
    "decoder_layers": 0,
    "decoder_stack": {"positions": "sinusoids", "embedding_norm": False},  # so that the decoder has no weights at all
    "decoder_attention_heads": 1,
    "output_bias": False,
}
# The stock name of each field of our config that is copied.
_FIELDS = {
    "vocab_size": "vocab_size",
    "d_model": "hidden_size",
    "encoder_layers": "num_hidden_layers",
    "encoder_attention_heads": "num_attention_heads",
    "encoder_ffn_dim": "intermediate_size",
    "activation_function": "hidden_act",
    "norm_eps": "layer_norm_eps",
}
# These substitutions turn our weights' names into the stock ones.
_WEIGHTS = {
    r"\.0\.(?=(fc\d\.)?(weight|bias))": ".",
    r"^encoder\.embedding\.": "embeddings.word_embeddings.",
    r"^encoder\.embedding_norm": "embeddings.LayerNorm",
    r"^encoder\.positions": "embeddings.position_embeddings",
    r"^encoder\.layers": "encoder.layer",
    r"self_attention\.q": "attention.self.query",
    r"self_attention\.k": "attention.self.key",
    r"self_attention\.v": "attention.self.value",
    r"self_attention\.out": "attention.output.dense",
    "self_attention_norm": "attention.output.LayerNorm",
    r"ffn\.fc1": "intermediate.dense",
    r"ffn\.fc2": "output.dense",
    "ffn_norm": "output.LayerNorm",
}
_POSITIONS = "embeddings.position_embeddings.weight"


def as_text_encoder(stock: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Checkpoint:
    """Convert what `AutoModel` has loaded. The result shares the stock model's weights."""
    name = str(stock.name_or_path)
    source = _as_source_tokenizer(tokenizer, name)
    weights = stock.state_dict()
    first_position = ENCODER_FAMILIES[stock.config.model_type].first_position(stock.config)
    # Every token of a single sentence has the first token type, whose vector can so be added to each position's.
    positions = weights[_POSITIONS][first_position:] + weights["embeddings.token_type_embeddings.weight"][0]
    weights[_POSITIONS] = F.pad(positions, (0, 0, LEARNED_OFFSET, 0))

    fields = _FIXED | {ours: getattr(stock.config, theirs) for ours, theirs in _FIELDS.items()}
    start, end = source("")["input_ids"]
    fields |= {
        "family": stock.config.model_type,
        "name_or_path": name,
        "max_position_embeddings": len(positions),
        "pad_token_id": source.pad_token_id,
        "bos_token_id": start,
        "decoder_start_token_id": start,
        "eos_token_id": end,
    }
    model = empty_model(MlmtConfig(**fields))  # type: ignore[arg-type]
    model.load_state_dict({key: weights[_stock_name(key)] for key in model.state_dict()}, assign=True)
    _check_states(stock, model.eval(), torch.tensor([source("A short text, 123.")["input_ids"]]))
    return Checkpoint(model, source)


def _stock_name(name: str) -> str:
    for pattern, replacement in _WEIGHTS.items():
        name = re.sub(pattern, replacement, name)
    return name


def _as_source_tokenizer(tokenizer: PreTrainedTokenizerBase, name: str) -> PreTrainedTokenizerBase:
    """Return a tokenizer that gives the stock ids, except that a special token which is typed stays text."""
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer("")["input_ids"]) != 2:
        raise UserError(f"{name} cannot be converted: it needs a tokenizer.json that puts two tokens around a text.")
    spec = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
    if spec["model"]["type"] == "Unigram":
        special_tokens = set(tokenizer.all_special_tokens)
        for entry in spec["model"]["vocab"]:
            if entry[0] in special_tokens:
                entry[1] = UNREACHABLE_SCORE
    backend = Tokenizer.from_str(json.dumps(spec))
    return source_tokenizer(tokenizer_object=backend, pad_token=tokenizer.pad_token, unk_token=tokenizer.unk_token)


@torch.no_grad()
def _check_states(stock: PreTrainedModel, model: MlmtForConditionalGeneration, ids: Tensor) -> None:
    """Refuse a model whose config has a stock type, but asks for something that ours does not do."""
    ids = ids[:, : model.config.max_position_embeddings]
    expected = stock(ids).last_hidden_state
    gap = float((model.encoder(ids).last_hidden_state - expected).abs().max())
    if gap > TOLERANCE * max(10, float(expected.abs().max())):
        raise UserError(f"{stock.name_or_path} cannot be converted: its states would change by up to {gap:.2g}.")
