"""The kinds of model that can be scored and analysed."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.settings.languages import language_code, usual_script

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
    """The same code; else the same language in the same script; else the only token of that language."""
    codes = {token: language_code(token.strip("<>")) or "" for token in tokens}
    related = [token for token in tokens if codes[token].partition("-")[0] == language.partition("-")[0]]
    for candidates in (
        [token for token in related if codes[token] == language],
        [token for token in related if usual_script(codes[token]) == usual_script(language)],
        related if len(related) == 1 else [],
    ):
        if candidates:
            return min(candidates, key=len)
    raise unknown("language", language, sorted(filter(None, set(codes.values()))), "for this model")
