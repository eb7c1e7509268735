"""A small corpus for demonstrations, generated from the Unicode CLDR data in Babel."""

import random
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import cache, partial
from typing import Any

import babel
from babel.dates import format_date, format_timedelta, get_day_names, get_month_names
from babel.lists import format_list
from babel.units import format_unit

from hf_mlmt.data.readers.table import Rows, Table
from hf_mlmt.settings.sources import SPLITS

LANGUAGES = ("en", "de", "nl", "sv", "es", "pt", "it", "ru", "uk", "pl", "tr", "el", "ja")
SIZES = {"train": 2700, "dev": 150, "test": 150}
# Stored runs know the phrasebook by this. Change it when the phrases change, and only then.
_EDITION = "36fbb923bc068a241c6e2eb6b01ccffc151a50247b730d64898d1e247441defc"
_UNITS = (
    *("length-meter", "length-kilometer", "length-centimeter", "length-mile", "mass-gram", "mass-kilogram"),
    *("volume-liter", "duration-hour", "duration-minute", "duration-day", "power-watt", "digital-megabyte"),
)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800, "month": 2592000, "year": 31536000}

Phrase = Callable[[str], str]  # language -> text


def _date(rng: random.Random) -> Phrase:
    day, style = date(2015, 1, 1) + timedelta(rng.randrange(15 * 365)), rng.choice(["long", "full"])
    return lambda language: format_date(day, style, language)


def _relative_time(rng: random.Random) -> Phrase:
    unit: Any = rng.choice(list(_SECONDS))
    delta = timedelta(seconds=_SECONDS[unit] * rng.randint(1, 59) * rng.choice([-1, 1]))
    # The threshold keeps Babel from rounding up to a larger unit.
    threshold = abs(delta.total_seconds()) / _SECONDS[unit]
    return lambda language: format_timedelta(delta, unit, threshold, add_direction=True, locale=language)


def _quantity(rng: random.Random) -> Phrase:
    amount, unit = rng.randint(1, 99), rng.choice(_UNITS)
    return lambda language: format_unit(amount, unit, locale=language)


def _list(rng: random.Random) -> Phrase:
    names, keys = rng.choice([(get_day_names, range(7)), (get_month_names, range(1, 13))])
    chosen = sorted(rng.sample(keys, rng.randint(2, 3)))
    style: Any = rng.choice(["standard", "or"])

    def phrase(language: str) -> str:
        return format_list([names("wide", "stand-alone", language)[key] for key in chosen], style, language)

    return phrase


@cache
def _phrases() -> list[Phrase]:
    """Distinct in English, so that no source sentence is in two splits."""
    rng = random.Random(0)
    by_english: dict[str, Phrase] = {}
    while len(by_english) < sum(SIZES.values()):
        phrase = rng.choice([_date, _relative_time, _quantity, _list])(rng)
        by_english.setdefault(phrase("en"), phrase)
    phrases = list(by_english.values())
    rng.shuffle(phrases)
    return phrases


def _rows(split: str, languages: Sequence[str]) -> Rows:
    start = sum(SIZES[earlier] for earlier in SPLITS[: SPLITS.index(split)])
    for number, phrase in enumerate(_phrases()[start : start + SIZES[split]], 1):
        yield number, [" ".join(phrase(language).split()) for language in languages]


def read_phrasebook() -> list[Table]:
    """Generate the three splits of the built-in phrasebook."""
    origins = dict.fromkeys(LANGUAGES, "CLDR")
    return [
        Table(f"phrasebook ({split})", origins, partial(_rows, split), partial(_fingerprint, split), split=split)
        for split in SPLITS
    ]


def _fingerprint(split: str, _: Sequence[str]) -> object:
    return [babel.__version__, _EDITION, split]
