"""M2M-100 and NLLB. Source and target each begin with their language's token: `__de__` or `deu_Latn`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.families import bart
from hf_mlmt.checkpoints.families.family import Values, language_tokens
from hf_mlmt.errors import UserError

_SMALL100 = re.compile(r"(?i)small[-_]?100(?!\d)")
_SMALL100_SHAPE = {"vocab_size": 128112, "encoder_layers": 12, "decoder_layers": 3}


def refuse_small100(config: Mapping[str, Any], *names: str) -> None:
    """Refuse SMaLL-100, which calls itself M2M-100. `names` are the model's, and then any of its tokenizer's."""
    has_its_name = any(_SMALL100.search(name) for name in (*names, config.get("_name_or_path") or ""))
    has_its_shape = _SMALL100_SHAPE.items() <= config.items()
    if config.get("model_type") == "m2m_100" and (has_its_name or has_its_shape):
        raise UserError(
            f"{names[0]} is SMaLL-100, which is not supported: it is told its target in another way than M2M-100. "
            "Use facebook/m2m100_418M or facebook/nllb-200-distilled-600M."
        )


def _read(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> Values:
    nllb_tokens = language_tokens(tokenizer, "([a-z]{3}_[A-Z][a-z]{3})")
    return {
        "naming": "first_token",
        "language_tags": language_tokens(tokenizer, "__([a-z][-a-z0-9]+)__") | nllb_tokens,
        "plain_punctuation": bool(nllb_tokens) or None,
    }


FAMILY = replace(
    bart.FAMILY,
    model_type="m2m_100",
    names="M2M-100, NLLB",
    fixed={"positions": "fairseq_sinusoids", "attention_bias": True, "output_bias": False},
    read=_read,
    write=lambda config, tokenizer, language: {"encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0},
    new_token="__{code}__",
)
