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
    tagged = bart.FAMILY.read(config, tokenizer)
    sources = _languages_of(getattr(tokenizer, "source_lang", None))
    targets = _languages_of(getattr(tokenizer, "target_lang", None))
    untagged = tagged["untagged_language"]
    if not untagged and not tagged["language_tags"] and len(targets) == 1:
        untagged = targets[0]
    return {**tagged, "source_languages": sources or None, "untagged_language": untagged}


def _languages_of(side: str | None) -> list[str]:
    """Return the languages in a side such as `es+pt`. Those of a language family, `roa` or `mul`, are not known."""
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
