"""Language codes, against the lists that Transformers has for each family."""

from functools import cache

import pytest
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M
from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES as MBART
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

from hf_mlmt import MlmtConfig
from hf_mlmt.checkpoints.checkpoint import record_spellings
from hf_mlmt.checkpoints.families.family import by_code
from hf_mlmt.errors import UserError

TOKENS = {
    "nllb": NLLB,
    "m2m": M2M["m2m100"],
    "mbart": MBART,
    "opus": [f">>{tag}<<" for tag in ("cmn_Hans", "cmn_Hant", "srp_Cyrl", "srp_Latn", "por", "pob", "deu")],
    "old opus": [">>pt<<", ">>pt_BR<<", ">>fr<<"],
}
EXPECTED = {
    "nllb": "zh-tw zho_Hant, zh zho_Hans, zh-cn zho_Hans, tl tgl_Latn, ps pbt_Arab, qu quy_Latn, no nob_Latn, "
    "nb nob_Latn, ko kor_Hang, sr srp_Cyrl, ak aka_Latn, twi twi_Latn, ar arb_Arab, pt-br por_Latn, sr-latn -",
    "m2m": "tl tl, fil tl, ps ps, nb no, zh-cn zh, de-DE de, zh-tw -, sr-latn -",
    "mbart": "de de_DE, en en_XX, tl tl_XX, ps ps_AF, zh zh_CN, pt-br pt_XX, zh-tw -",
    "opus": "zh-tw >>cmn_Hant<<, zh >>cmn_Hans<<, sr-latn >>srp_Latn<<, sr >>srp_Cyrl<<, pt >>por<<, pt-br >>pob<<",
    "old opus": "pt-br >>pt_BR<<, pt >>pt<<",
}


@cache
def config_of(family):
    names = [token.strip("<>") for token in TOKENS[family]]
    codes = {code.partition("-")[0] if family == "mbart" else code: name for code, name in by_code(names).items()}
    record_spellings(config := MlmtConfig(language_tags={code: names.index(name) for code, name in codes.items()}))
    return config


def token_for(spelling, family):
    config = config_of(family)
    return TOKENS[family][config.language_tags[config.resolve_target(spelling)]]


@pytest.mark.parametrize(
    ("family", "asked", "token"),
    [(family, *case.split()) for family in EXPECTED for case in EXPECTED[family].split(", ")],
)
def test_a_code_gets_the_familys_token_and_never_another_script(family, asked, token):
    if token == "-":
        with pytest.raises(UserError, match="Unknown target language"):
            token_for(asked, family)
    else:
        assert token_for(asked, family) == token


@pytest.mark.parametrize("family", TOKENS)
def test_every_token_can_be_asked_for_by_its_own_name(family):
    tokens = list(TOKENS[family])
    assert [token_for(token.strip("<>"), family) for token in tokens] == tokens
