"""mBART. The first model ends a sentence with its language's token, such as `de_DE`; mBART-50 begins with it."""

from dataclasses import replace

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.families import bart
from hf_mlmt.checkpoints.families.family import Values, language_tokens


def _read(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> Values:
    tokens = language_tokens(tokenizer, "([a-z]{2}_[A-Z]{2})")
    # Each language comes once, so its region says nothing, and may be the made-up XX.
    tags = {code.partition("-")[0]: token for code, token in tokens.items()}
    tags |= language_tokens(tokenizer, "__([a-z][-a-z0-9]+)__")  # those that were added later
    ends_with_language = tokenizer("")["input_ids"][-1] != config.eos_token_id
    naming = "start_token" if ends_with_language else "first_token"
    return {"naming": naming, "language_tags": tags, "decoder_start_token_id": config.eos_token_id}


FAMILY = replace(
    bart.FAMILY,
    model_type="mbart",
    names="mBART",
    fixed={**bart.FAMILY.fixed, "normalize_before": True},
    read=_read,
    write=lambda config, tokenizer, language: {},
    new_token="__{code}__",
)
