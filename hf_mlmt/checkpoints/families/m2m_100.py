"""M2M-100 and NLLB. Source and target each begin with their language's token: `__de__` or `deu_Latn`."""

from dataclasses import replace

from hf_mlmt.checkpoints.families import bart
from hf_mlmt.checkpoints.families.family import language_tokens

FAMILY = replace(
    bart.FAMILY,
    model_type="m2m_100",
    names="M2M-100, NLLB",
    fixed={"positions": "fairseq_sinusoids", "attention_bias": True, "output_bias": False},
    read=lambda config, tokenizer: {
        "naming": "first_token",
        "language_tags": language_tokens(tokenizer, "__([a-z][-a-z0-9]+)__")
        | language_tokens(tokenizer, "([a-z]{3}_[A-Z][a-z]{3})"),
    },
    write=lambda config, tokenizer, language: {"encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0},
    new_token="__{code}__",
)
