"""One code for each language, however it is spelled."""

import re
from functools import cache

from babel import Locale
from babel.core import get_global

_CODE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{2,8})*(-x(-[a-z0-9]{1,8})+)?")
# CLDR folds Twi into Akan, but corpora and models have both.
_ALIASES = {"twi": "tw"}
_ENGLISH = Locale("en")


@cache
def _codes_by_name() -> dict[str, str]:
    return {name.lower(): code.lower().replace("_", "-") for code, name in _ENGLISH.languages.items()}


@cache
def language_code(spelling: str) -> str | None:
    """Return the code for a spelling, if it can be one: `en` for `EN`, `English` and `eng_Latn`; `pt-br` for
    `pt_BR`.
    """
    text = spelling.strip().lower().replace("_", "-")
    # Some names, such as Lao, look like codes; a code that CLDR knows comes first.
    if text in _codes_by_name() and text not in _ENGLISH.languages:
        return _codes_by_name()[text]
    if not _CODE.fullmatch(text):
        return None
    language, *subtags = text.split("-")
    alias = _ALIASES.get(language) or get_global("language_aliases").get(language, "")
    if len(language) == 3 and len(alias) == 2:
        language = alias
    return "-".join([language, *(subtag for subtag in subtags if subtag != usual_script(language))])


def is_known(code: str) -> bool:
    """Return whether CLDR has a name for the language. Others work too, but have to be asked for by code."""
    language, *subtags = code.partition("-x-")[0].split("-")
    return language in _ENGLISH.languages and all(_subtag_name(subtag) for subtag in subtags)


def language_name(code: str) -> str:
    """Return the English name, as in `Portuguese (Brazil)`, or the code if there is none."""
    public, _, private = code.partition("-x-")
    language, *subtags = public.split("-")
    if not is_known(code):
        return code
    details = ", ".join(filter(None, [*map(_subtag_name, subtags), private]))
    return _ENGLISH.languages[language] + (f" ({details})" if details else "")


def _subtag_name(subtag: str) -> str:
    return _ENGLISH.territories.get(subtag.upper()) or _ENGLISH.scripts.get(subtag.title(), "")


def usual_script(code: str) -> str:
    """Return a code's script, such as `hant` for `zh-tw` and `hans` for `zh`, or nothing if CLDR does not say."""
    language, *subtags = code.partition("-x-")[0].split("-")
    likely, language = get_global("likely_subtags"), "ak" if language == "tw" else language
    guesses = [likely.get(f"{language}_{subtag.upper()}") for subtag in subtags] + [likely.get(language), "_"]
    return next((subtag for subtag in subtags if len(subtag) == 4), next(filter(None, guesses)).split("_")[1].lower())
