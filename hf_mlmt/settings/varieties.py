"""Which of a model's or a corpus's language codes stands for the one that was asked for."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from babel.core import get_global

from hf_mlmt.model.languages import LanguageSettings
from hf_mlmt.settings.languages import base_language, language_code, language_name, split_code, usual_script

# OPUS-MT, NLLB, M2M-100 and mBART use these codes, and CLDR does not tie them to the language's usual code.
_MODEL_ALIASES = {
    "pbt": "ps",
    "quy": "qu",
    "fuv": "ff",
    "no": "nb",
    "ns": "nso",
    "pob": "pt_BR",
    "zhs": "zh",
    "zht": "zh_Hant",
}
# In these languages, the code without a region often means another standard than that of the largest country.
_TWO_STANDARDS = ("pt", "zh")
_CHINESE_REGIONS = ("cn", "sg", "tw", "hk", "mo")


class _Variety(NamedTuple):
    """The parts of a code, each under its usual name. A part that is not known is empty."""

    language: str
    script: str
    region: str
    variant: str  # It includes the private part, as in de-de-x-formal.


def has_usual_region(code: str) -> bool:
    """Return whether the region adds nothing to the language, as in `de-de` and `en-us`."""
    language, _, region = code.partition("-")
    likely_locale = get_global("likely_subtags").get(language, "")  # An example is de_Latn_DE.
    usual_region = likely_locale.rpartition("_")[2].lower()
    return bool(region) and region == usual_region and language not in _TWO_STANDARDS


def differs_only_in_region(code: str, language: str) -> bool:
    """Return whether a code is a region's variety of a language that has one standard, as `en-gb` is of `en`."""
    variety = _variety(code)
    wanted = _variety(language)
    is_regional = bool(variety.region) and variety._replace(region="") == wanted
    return is_regional and wanted.language not in _TWO_STANDARDS


def closest_in_corpus(asked: str, offered: Collection[str]) -> str | None:
    """Return the one offered code that can be read as `asked`: `de-de` as `de`, but not `pt` as `pt-br`."""
    wanted = _variety(asked)
    if wanted.region and wanted.language != "zh":  # The region in a Chinese code mostly stands for the script.
        offered = [code for code in offered if _variety(code).region == wanted.region]
    return _closest(asked, offered)


def closest_in_model(asked: str, offered: Collection[str]) -> str | None:
    """Return the one code by which a model knows `asked`. A script that was asked for is never exchanged."""
    closest = _closest(asked, offered)
    if closest:
        return closest
    # NLLB has some languages only in another script than their usual one.
    language = _variety(asked).language
    in_any_script = [code for code in offered if _variety(code).language == language]
    if len(in_any_script) == 1 and "-" not in asked and language != "zh":
        return in_any_script[0]
    return None


def spellings_of(offered: Collection[str]) -> dict[str, str]:
    """Map the usual other ways to write a model's languages, in lower case and with hyphens, to its codes."""
    cldr_aliases = [alias for alias in get_global("language_aliases") if alias.isalpha()]
    aliases = [*_MODEL_ALIASES, *cldr_aliases, "twi"]
    spellings: set[str] = set()
    for code in offered:
        if language_code(code):
            spellings |= _possible_spellings(code, aliases)

    codes_by_spelling = {}
    for spelling in sorted(spellings.difference(offered)):
        asked = language_code(spelling)
        closest = closest_in_model(asked, offered) if asked else None
        if closest:
            codes_by_spelling[spelling] = closest
    return codes_by_spelling


def record_spellings(config: LanguageSettings) -> None:
    """Have the config know every usual way to write its languages."""
    prefixed_sources = [pair.partition(":")[0] for pair in config.prefixes or ()]
    sources = [*(config.source_languages or ()), *prefixed_sources]
    targets = config.target_languages() or config.offered_targets()
    config.language_spellings = spellings_of(sources) | spellings_of(targets) or None


def _possible_spellings(code: str, aliases: list[str]) -> set[str]:
    """Return a code's English name, and each code of its language with each subtag that may go with it."""
    variety = _variety(code)
    language, _, subtags = code.partition("-")
    prefixes = {language, variety.language}
    for alias in aliases:
        alias_code = language_code(alias)
        if alias_code and _variety(alias_code).language == variety.language:
            prefixes.add(alias)
    suffixes = {"", subtags, variety.region, usual_script(code)}
    if variety.language == "zh":
        suffixes.update(_CHINESE_REGIONS)

    spellings = {language_name(code).lower()}
    for prefix in prefixes:
        if language_code(prefix):
            spellings.update(f"{prefix}-{suffix}" if suffix else prefix for suffix in suffixes)
    return spellings


@cache
def _variety(code: str) -> _Variety:
    spelled_language, spelled_subtags, private = split_code(code)
    alias = _MODEL_ALIASES.get(spelled_language) or get_global("language_aliases").get(spelled_language)
    language, *implied_subtags = (alias or spelled_language).lower().split("_")
    subtags = [*implied_subtags, *spelled_subtags]

    script = usual_script("-".join([language, *subtags]))
    if script == "hang":  # NLLB calls the Korean script Hangul, and CLDR calls it Korean.
        script = "kore"
    regions = [subtag for subtag in subtags if len(subtag) < 4 and subtag != "xx"]  # mBART's XX is no region.
    variants = [subtag for subtag in subtags if len(subtag) > 4]
    return _Variety(language, script, regions[-1] if regions else "", "-".join([*variants, private]))


def _closest(asked: str, offered: Collection[str]) -> str | None:
    """Return the code with the region that was asked for, or else one with no region, or else the only one."""
    if asked in offered:
        return asked
    wanted = _variety(asked)
    candidates = [code for code in dict.fromkeys(offered) if _agrees_apart_from_region(_variety(code), wanted)]

    def distance(code: str) -> tuple[bool, int]:
        is_alias = base_language(code) != base_language(asked)
        return is_alias, len(code)

    for region in (wanted.region, ""):
        in_region = [code for code in candidates if _variety(code).region == region]
        scripts = {_variety(code).script for code in in_region}
        if len(scripts) == 1:
            return min(in_region, key=distance)
    if len(candidates) == 1 and (not wanted.region or has_usual_region(candidates[0])):
        return candidates[0]
    return None


def _agrees_apart_from_region(variety: _Variety, wanted: _Variety) -> bool:
    scripts_agree = variety.script == wanted.script or not variety.script or not wanted.script
    return variety.language == wanted.language and variety.variant == wanted.variant and scripts_agree
