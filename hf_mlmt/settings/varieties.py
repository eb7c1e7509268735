"""Which of a model's or a corpus's language codes stands for the one that was asked for."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from babel.core import get_global

from hf_mlmt.settings.languages import language_code, language_name, usual_script

# Codes that OPUS-MT, NLLB, M2M-100 and mBART use for a language, and that CLDR does not tie to its usual code.
_ALSO = {"pbt": "ps", "quy": "qu", "fuv": "ff", "no": "nb", "ns": "nso", "pob": "pt_BR", "zhs": "zh", "zht": "zh_Hant"}
# In these, the code without a region is often used for another standard than that of the largest country.
_TWO_STANDARDS = ("pt", "zh")


class _Variety(NamedTuple):
    language: str
    script: str  # empty if it is not known
    region: str
    rest: str  # variants and private use, as in de-de-x-formal


@cache
def _variety(code: str) -> _Variety:
    public, _, private = code.partition("-x-")
    first, *subtags = public.split("-")
    alias: str = _ALSO.get(first) or get_global("language_aliases").get(first, first)
    language, *subtags = [*alias.lower().split("_"), *subtags]
    script = usual_script("-".join([language, *subtags]))
    regions = [subtag for subtag in subtags if len(subtag) < 4 and subtag != "xx"]  # mBART's XX is no region
    rest = "-".join([*(subtag for subtag in subtags if len(subtag) > 4), private])
    return _Variety(language, "kore" if script == "hang" else script, "".join(regions[-1:]), rest)


def has_usual_region(code: str) -> bool:
    """Return whether the region adds nothing to the language, as in `de-de` and `en-us`."""
    language, _, region = code.partition("-")
    usual = get_global("likely_subtags").get(language, "").rpartition("_")[2].lower()
    return bool(region) and region == usual and language not in _TWO_STANDARDS


def differs_only_in_region(code: str, language: str) -> bool:
    """Return whether a code is a region's variety of a language that has one standard, as `en-gb` is of `en`."""
    variety, wanted = _variety(code), _variety(language)
    is_regional = bool(variety.region) and variety._replace(region="") == wanted
    return is_regional and wanted.language not in _TWO_STANDARDS


def closest_in_corpus(asked: str, offered: Collection[str]) -> str | None:
    """Return the one code that can be read as `asked`: `de-de` as `de`, but not `pt` as `pt-br`."""
    wanted = _variety(asked)
    is_regional = wanted.region and wanted.language != "zh"  # a Chinese region mostly says which script
    return _closest(asked, [code for code in offered if not is_regional or _variety(code).region == wanted.region])


def closest_in_model(asked: str, offered: Collection[str]) -> str | None:
    """Return the one code by which a model knows `asked`.

    A script that was asked for is never exchanged for another.
    """
    if found := _closest(asked, offered):
        return found
    wanted = _variety(asked)
    same = [code for code in offered if _variety(code).language == wanted.language]
    # NLLB has some languages only in another script than their usual one.
    return same[0] if len(same) == 1 and "-" not in asked and wanted.language != "zh" else None


def spellings_of(offered: Collection[str]) -> dict[str, str]:
    """Map the usual other ways to write a model's languages, in lower case and with hyphens, to its codes."""
    aliases = [*_ALSO, *(alias for alias in get_global("language_aliases") if alias.isalpha()), "twi"]
    forms = set()
    for code in filter(language_code, offered):
        language, _, subtags = code.partition("-")
        own = _variety(code).language
        names = {language, own, *(alias for alias in aliases if _variety(language_code(alias) or own).language == own)}
        names = {name for name in names if language_code(name)}
        endings = {
            "",
            subtags,
            _variety(code).region,
            usual_script(code),
            *(("cn", "sg", "tw", "hk", "mo") if own == "zh" else ()),
        }
        forms |= {f"{name}-{ending}".rstrip("-") for name in names for ending in endings} | {
            language_name(code).lower()
        }
    found = {form: closest_in_model(one, offered) for form in sorted(forms) if (one := language_code(form))}
    return {form: code for form, code in found.items() if code and form not in offered}


def _closest(asked: str, offered: Collection[str]) -> str | None:
    if asked in offered:
        return asked
    wanted = _variety(asked)
    fitting = {
        code: found
        for code in offered
        if (found := _variety(code)).language == wanted.language
        and found.rest == wanted.rest
        and (found.script == wanted.script or not (found.script and wanted.script))
    }
    for region in (wanted.region, ""):
        same = [code for code, found in fitting.items() if found.region == region]
        if same and len({fitting[code].script for code in same}) == 1:
            return min(same, key=lambda code: (code.partition("-")[0] != asked.partition("-")[0], len(code)))
    only = next(iter(fitting)) if len(fitting) == 1 else None
    return only if only and (not wanted.region or has_usual_region(only)) else None
