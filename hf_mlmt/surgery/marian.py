"""A stock Marian model as one of ours, with the same output."""

import copy
import re
from dataclasses import fields
from typing import Any

import torch

from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding import DEFAULT_BEAMS
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.languages import is_known, language_code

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


def from_marian(
    stock: Any, language_tags: dict[str, int] | None = None, **languages: Any
) -> MlmtForConditionalGeneration:
    """`languages` are the config's `source_languages` and `untagged_language`."""
    if not (stock.config.share_encoder_decoder_embeddings and stock.lm_head.weight is stock.model.shared.weight):
        raise UserError(
            "This Marian model cannot be imported: its source, target and output do not share one embedding."
        )
    same = {
        field.name: getattr(stock.config, field.name) for field in fields(MlmtConfig) if _SAME.fullmatch(field.name)
    }
    marian: dict[str, Any] = {"normalize_before": False, "attention_bias": True, "positions": "sinusoids"}
    model = MlmtForConditionalGeneration(MlmtConfig(**same, **marian, **languages, language_tags=language_tags))
    weights = {"decoder.output.0.bias": stock.final_logits_bias[0]}
    for name, weight in stock.named_parameters():
        if "embed_positions" not in name:
            for pattern, replacement in _RENAMES:
                name = re.sub(pattern, replacement, name)
            weights[name] = weight
    model.load_state_dict(weights)
    model.generation_config = copy.deepcopy(stock.generation_config)
    model.generation_config.update(num_beams=DEFAULT_BEAMS, _from_model_config=False)
    _check_same_output(stock.eval(), model.to(stock.device).eval())
    return model


@torch.no_grad()
def _check_same_output(stock: Any, model: Any) -> None:
    """Catches whatever else a checkpoint may have changed, such as trained positions."""
    config = model.config
    ids = torch.arange(min(32, config.max_position_embeddings), device=model.device)[None] * 7 % config.vocab_size
    ids[0, 0] = next(iter(config.language_tags.values()), 0)
    expected, found = (one(ids, decoder_input_ids=ids).logits for one in (stock, model))
    if not (gap := float((found - expected).abs().max())) <= 1e-3:
        raise UserError(
            f"This Marian model cannot be imported: its logits would change by up to {gap:.2g}. Its position "
            "embeddings may have been trained."
        )


def languages_of(tokenizer: Any) -> dict[str, Any]:
    """The arguments of `from_marian`, as far as a MarianTokenizer tells them."""
    tags: dict[str, int] = {}
    for token in sorted(tokenizer.supported_language_codes, key=lambda token: (len(token), token)):
        name, code = token[2:-2], language_code(token[2:-2])
        # Of two spellings of one language, such as pt and por, the longer keeps its own.
        spellings = [code, name.lower().replace("_", "-"), name]
        tags[next(one for one in spellings if one and one not in tags)] = tokenizer.convert_tokens_to_ids(token)
    sources, targets = _named(tokenizer.source_lang), _named(tokenizer.target_lang)
    only = targets[0] if len(targets) == 1 and not tags else None
    return {"language_tags": tags, "source_languages": sources or None, "untagged_language": only}


def _named(side: str | None) -> list[str]:
    """A side may also be a family, such as `roa`, or `mul`; then its languages are not known."""
    codes = [language_code(name) for name in (side or "").split("+")]
    known = [code for code in codes if code and code != "mul" and is_known(code)]
    return known if len(known) == len(codes) else []
