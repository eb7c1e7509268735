"""Marian, as in OPUS-MT. A model with several targets takes a tag such as `>>deu<<`."""

from dataclasses import replace

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.families import bart
from hf_mlmt.checkpoints.families.family import Values
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import is_known, language_code


def _read(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> Values:
    if getattr(tokenizer, "separate_vocabs", False) or config.decoder_vocab_size != config.vocab_size:
        raise UserError("it has one vocabulary for the source and another for the target")
    named = bart.FAMILY.read(config, tokenizer)
    sources, targets = (_named(getattr(tokenizer, side, None)) for side in ("source_lang", "target_lang"))
    only = targets[0] if len(targets) == 1 and not named["language_tags"] else None
    return {**named, "source_languages": sources or None, "untagged_language": named["untagged_language"] or only}


def _named(side: str | None) -> list[str]:
    """A side may also be a language family, such as `roa`, or `mul`; then its languages are not known."""
    codes = [language_code(name) for name in (side or "").split("+")]
    known = [code for code in codes if code and code != "mul" and is_known(code)]
    return known if len(known) == len(codes) else []


FAMILY = replace(
    bart.FAMILY,
    model_type="marian",
    names="Marian (OPUS-MT)",
    fixed={"positions": "sinusoids", "normalize_before": False, "attention_bias": True},
    read=_read,
    write=lambda config, tokenizer, language: {
        "untagged_language": config.untagged_language,
        "forced_eos_token_id": config.eos_token_id,
    },
)
