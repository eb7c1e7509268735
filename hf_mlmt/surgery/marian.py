"""A stock Marian model as one of ours, with the same output."""

import re
from dataclasses import fields
from typing import Any

from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration

_SAME = re.compile(
    r"vocab_size|d_model|(en|de)coder_(layers|ffn_dim|attention_heads)|\w*dropout|\w+_token_id"
    r"|max_position_embeddings|activation_function|scale_embedding"
)
_RENAMES = [
    (r"^model\.", ""),
    (r"^shared\.", "encoder.embedding.0."),
    (r"self_attn\.(\w+)_proj", r"self_attention.\1.0"),
    (r"encoder_attn\.(\w+)_proj", r"cross_attention.\1.0"),
    ("self_attn_layer_norm", "self_attention_norm.0"),
    ("encoder_attn_layer_norm", "cross_attention_norm.0"),
    ("final_layer_norm", "ffn_norm.0"),
    (r"\.fc", ".ffn.0.fc"),
]


def from_marian(stock: Any, language_tags: dict[str, int] | None = None) -> MlmtForConditionalGeneration:
    same = {
        field.name: getattr(stock.config, field.name) for field in fields(MlmtConfig) if _SAME.fullmatch(field.name)
    }
    config = MlmtConfig(
        **same, normalize_before=False, attention_bias=True, positions="sinusoids", language_tags=language_tags
    )
    weights = {"decoder.output.0.bias": stock.final_logits_bias[0]}
    for name, weight in stock.named_parameters():
        if "embed_positions" not in name:
            for pattern, replacement in _RENAMES:
                name = re.sub(pattern, replacement, name)
            weights[name] = weight
    model = MlmtForConditionalGeneration(config)
    model.load_state_dict(weights)
    return model.eval()
