"""One code for each language, however it is spelled. The names and the scripts come from the Unicode CLDR."""

import re
from functools import cache, lru_cache

from babel import Locale
from babel.core import get_global

_CODE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{2,8})*(-x(-[a-z0-9]{1,8})+)?")
# CLDR folds Twi into Akan, but corpora and models have both.
_ALIASES = {"twi": "tw"}
_ENGLISH = Locale("en")


@lru_cache(maxsize=4096)  # A server's clients may send any number of spellings.
def language_code(spelling: str) -> str | None:
    """Return the code for a spelling, or None if it cannot stand for a language.

    `EN`, `English` and `eng_Latn` all give `en`, and `pt_BR` gives `pt-br`.
    """
    text = spelling.strip().lower().replace("_", "-")
    # Some names, such as Lao, look like codes. A code that CLDR knows comes first.
    if text in _codes_by_name() and text not in _ENGLISH.languages:
        return _codes_by_name()[text]
    if not _CODE.fullmatch(text):
        return None
    language, *subtags = text.split("-")
    alias = _ALIASES.get(language) or get_global("language_aliases").get(language, "")
    if len(language) == 3 and len(alias) == 2:
        language = alias
    needed_subtags = [subtag for subtag in subtags if subtag != usual_script(language)]
    return "-".join([language, *needed_subtags])


def known_language(spelling: str) -> str | None:
    """Return the code for a spelling if it is that of a known language, and does not only look like a code."""
    code = language_code(spelling)
    return code if code and is_known(code) else None


def is_known(code: str) -> bool:
    """Return whether CLDR has a name for the language. Others work too, but have to be asked for by code."""
    language, subtags, _ = split_code(code)
    return language in _ENGLISH.languages and all(_subtag_name(subtag) for subtag in subtags)


def base_language(code: str) -> str:
    """Return a code without its script, region and variant: `pt` for `pt-br`."""
    return code.partition("-")[0]


def split_code(code: str) -> tuple[str, list[str], str]:
    """Return a code's language, subtags and private part: `de`, `["ch"]` and `formal` for `de-ch-x-formal`."""
    public, _, private = code.partition("-x-")
    language, *subtags = public.split("-")
    return language, subtags, private


def language_name(code: str) -> str:
    """Return the English name, as in `Portuguese (Brazil)`, or the code if there is none."""
    if not is_known(code):
        return code
    language, subtags, private = split_code(code)
    name = _ENGLISH.languages[language]
    details = [_subtag_name(subtag) for subtag in subtags]
    if private:
        details.append(private)
    return f"{name} ({', '.join(details)})" if details else name


def usual_script(code: str) -> str:
    """Return a code's script, such as `hant` for `zh-tw` and `hans` for `zh`. It is empty if CLDR does not say."""
    language, subtags, _ = split_code(code)
    for subtag in subtags:
        if len(subtag) == 4:  # Only a script has four letters.
            return subtag
    if language == "tw":
        language = "ak"
    likely_locales = get_global("likely_subtags")  # It maps zh_TW to zh_Hant_TW, for example.
    regional_keys = [f"{language}_{subtag.upper()}" for subtag in subtags]
    for key in [*regional_keys, language]:
        if key in likely_locales:
            return likely_locales[key].split("_")[1].lower()
    return ""


@cache
def _codes_by_name() -> dict[str, str]:
    return {name.lower(): code.lower().replace("_", "-") for code, name in _ENGLISH.languages.items()}


def _subtag_name(subtag: str) -> str:
    return _ENGLISH.territories.get(subtag.upper()) or _ENGLISH.scripts.get(subtag.title(), "")


def tag(language: str) -> str:
    """Return the token that names a target language."""
    return f">>{language}<<"
