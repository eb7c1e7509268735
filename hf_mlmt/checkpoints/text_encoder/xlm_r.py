"""The languages that XLM-R has read, which are those of CC-100 (Conneau et al., 2020)."""

from hf_mlmt.settings.varieties import closest_in_model

XLM_R = "FacebookAI/xlm-roberta-base"
# Its model card lists these 93, each in its usual script.
_IN_USUAL_SCRIPT = """
    af am ar as az be bg bn br bs ca cs cy da de el en eo es et eu fa fi fr fy ga gd gl gu ha he hi hr hu hy id
    is it ja jv ka kk km kn ko ku ky la lo lt lv mg mk ml mn mr ms my ne nl no om or pa pl ps pt ro ru sa sd si
    sk sl so sq sr su sv sw ta te th tl tr ug uk ur uz vi xh yi zh
"""
# With Burmese in the Zawgyi encoding, these make 100.
_IN_SECOND_SCRIPT = "bn-latn hi-latn ta-latn te-latn ur-latn zh-hant"
LANGUAGES = (*_IN_USUAL_SCRIPT.split(), *_IN_SECOND_SCRIPT.split())


def has_read(language: str) -> bool:
    """Return whether XLM-R has read a language in its script. A region or a private part does not matter."""
    return closest_in_model(language.partition("-x-")[0], LANGUAGES) is not None
