"""The kinds of model that can be scored and analysed."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.settings.languages import language_code
from hf_mlmt.settings.varieties import closest_in_model

KINDS = ("encoder", "decoder_self", "cross")


@dataclass(frozen=True)
class Family:
    # How the target language is named: a tag before the source, the forced first token of the output,
    # a sentence before the source, or not at all.
    naming: Literal["tag", "first token", "prefix", "none"]
    # For each of KINDS, a pattern for the names of the attention modules' output projections.
    projections: tuple[str, str, str] | None


_BART = (
    r"model\.encoder\.layers\.\d+\.self_attn\.out_proj",
    r"model\.decoder\.layers\.\d+\.self_attn\.out_proj",
    r"model\.decoder\.layers\.\d+\.encoder_attn\.out_proj",
)
_T5 = (
    r"encoder\.block\.\d+\.layer\.0\.SelfAttention\.o",
    r"decoder\.block\.\d+\.layer\.0\.SelfAttention\.o",
    r"decoder\.block\.\d+\.layer\.1\.EncDecAttention\.o",
)
FAMILIES = {
    "mlmt": Family("tag", None),  # takes head masks itself
    "mlmt_gnmt": Family("tag", None),  # has no heads
    "marian": Family("tag", _BART),
    "m2m_100": Family("first token", _BART),  # also NLLB
    "mbart": Family("first token", _BART),
    "bart": Family("none", _BART),
    "t5": Family("prefix", _T5),  # also ByT5
    "mt5": Family("prefix", _T5),
}
DEFAULT_PREFIX = "translate {source} to {language}: "
_LANGUAGE_TOKEN = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]{1,3}")  # de_DE, deu_Latn


def family_of(model_type: str, name: str) -> Family:
    if model_type not in FAMILIES:
        raise UserError(
            f"{name} is a '{model_type}' model, which is not supported. These encoder-decoders are: hf_mlmt's own, "
            "Marian, M2M-100, NLLB, mBART, BART, T5, mT5 and ByT5."
        )
    return FAMILIES[model_type]


def language_tokens(tokenizer: Any) -> list[str]:
    """The model's own spellings of its languages."""
    if hasattr(tokenizer, "supported_language_codes"):
        return list(tokenizer.supported_language_codes)
    if hasattr(tokenizer, "lang_code_to_id"):
        return list(tokenizer.lang_code_to_id)
    return [token for token in tokenizer.get_added_vocab() if _LANGUAGE_TOKEN.fullmatch(token)]


def token_for(language: str, tokens: list[str]) -> str:
    """The model's token for a language. Of two spellings of one code, the shorter is taken."""
    by_code = {code: token for token in sorted(tokens, key=len)[::-1] if (code := language_code(token.strip("<>")))}
    if (code := closest_in_model(language, by_code)) is None:
        raise unknown("language", language, sorted(by_code), "for this model")
    return by_code[code]
