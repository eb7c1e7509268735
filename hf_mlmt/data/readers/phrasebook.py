"""A small corpus for demonstrations, generated from the Unicode CLDR data in Babel."""

import random
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import cache, partial
from typing import Literal

import babel
from babel.dates import format_date, format_timedelta, get_day_names, get_month_names
from babel.lists import format_list
from babel.units import format_unit

from hf_mlmt.data.readers.table import Rows, Table
from hf_mlmt.settings.sources import SPLITS

LANGUAGES = ("en", "de", "nl", "sv", "es", "pt", "it", "ru", "uk", "pl", "tr", "el", "ja")
SIZES = {"train": 2700, "dev": 150, "test": 150}
# Stored runs recognise the phrasebook by this value. Change it when the phrases change, and only then.
_EDITION = "36fbb923bc068a241c6e2eb6b01ccffc151a50247b730d64898d1e247441defc"
_UNITS = (
    "length-meter",
    "length-kilometer",
    "length-centimeter",
    "length-mile",
    "mass-gram",
    "mass-kilogram",
    "volume-liter",
    "duration-hour",
    "duration-minute",
    "duration-day",
    "power-watt",
    "digital-megabyte",
)
_SECONDS: dict[Literal["second", "minute", "hour", "day", "week", "month", "year"], int] = {
    "second": 1,
    "minute": 60,
    "hour": 3600,
    "day": 86400,
    "week": 604800,
    "month": 2592000,
    "year": 31536000,
}
_LIST_STYLES: tuple[Literal["standard", "or"], ...] = ("standard", "or")

Phrase = Callable[[str], str]  # It takes a language, and returns the text in that language.


def read_phrasebook() -> list[Table]:
    """Generate the three splits of the built-in phrasebook."""
    origins = dict.fromkeys(LANGUAGES, "CLDR")
    return [
        Table(f"phrasebook ({split})", origins, partial(_rows, split), partial(_fingerprint, split), split=split)
        for split in SPLITS
    ]


def _rows(split: str, languages: Sequence[str]) -> Rows:
    earlier_splits = SPLITS[: SPLITS.index(split)]
    start = sum(SIZES[name] for name in earlier_splits)
    for number, phrase in enumerate(_phrases()[start : start + SIZES[split]], 1):
        yield number, [" ".join(phrase(language).split()) for language in languages]


def _fingerprint(split: str, languages: Sequence[str]) -> object:
    return [babel.__version__, _EDITION, split]


@cache
def _phrases() -> list[Phrase]:
    """Return all phrases. They are distinct in English, so that no source sentence is in two splits."""
    rng = random.Random(0)
    by_english: dict[str, Phrase] = {}
    while len(by_english) < sum(SIZES.values()):
        make_phrase = rng.choice([_random_date, _random_relative_time, _random_quantity, _random_list])
        phrase = make_phrase(rng)
        by_english.setdefault(phrase("en"), phrase)
    phrases = list(by_english.values())
    rng.shuffle(phrases)
    return phrases


def _random_date(rng: random.Random) -> Phrase:
    day = date(2015, 1, 1) + timedelta(rng.randrange(15 * 365))
    style = rng.choice(["long", "full"])
    return lambda language: format_date(day, style, language)


def _random_relative_time(rng: random.Random) -> Phrase:
    unit = rng.choice(list(_SECONDS))
    amount = rng.randint(1, 59)
    sign = rng.choice([-1, 1])
    delta = timedelta(seconds=sign * amount * _SECONDS[unit])
    # The threshold keeps Babel from rounding up to a larger unit.
    return lambda language: format_timedelta(delta, unit, threshold=amount, add_direction=True, locale=language)


def _random_quantity(rng: random.Random) -> Phrase:
    amount = rng.randint(1, 99)
    unit = rng.choice(_UNITS)
    return lambda language: format_unit(amount, unit, locale=language)


def _random_list(rng: random.Random) -> Phrase:
    get_names, all_keys = rng.choice([(get_day_names, range(7)), (get_month_names, range(1, 13))])
    keys = sorted(rng.sample(all_keys, rng.randint(2, 3)))
    style = rng.choice(_LIST_STYLES)

    def phrase(language: str) -> str:
        names = get_names("wide", "stand-alone", language)
        return format_list([names[key] for key in keys], style, language)

    return phrase
