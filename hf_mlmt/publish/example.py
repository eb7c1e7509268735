"""The pair and the sentence with which a card shows how to call its model."""

from contextlib import suppress
from datetime import date
from typing import NamedTuple

from babel import UnknownLocaleError
from babel.dates import format_date

from hf_mlmt.model.config import MlmtConfig


class Example(NamedTuple):
    """The languages and the source text of a card's example. A language is None if the model needs none."""

    source: str | None
    target: str | None
    text: str


def example_for(config: MlmtConfig, target: str | None = None, source: str | None = None) -> Example | None:
    """Return an example in one of the model's directions, into `target` and from `source` if those are given.

    The result is None if the model has no way yet to be told a direction.
    """
    targets = [target] if target else config.offered_targets()
    directions = [pair for pair in _directions_into(targets, config) if source in (None, pair[0])]
    if not directions:
        if config.names_source:
            return None
        return Example(source, targets[0] if targets else None, _sentence_in(source or "en"))
    # A trained direction is preferred, and then one out of English.
    source, target = min(directions, key=lambda pair: (not config.was_trained_on(*pair), pair[0] != "en"))
    return Example(source, target, _sentence_in(source))


def _directions_into(targets: list[str], config: MlmtConfig) -> list[tuple[str, str]]:
    if config.naming == "prefix":
        pairs = [name.split(":") for name in config.prefixes or ()]
        return [(source, target) for source, target in pairs if target in targets]
    sources = config.source_languages or []
    if not sources and config.names_source:
        # Such a model has one token for each language, on either side.
        sources = config.target_languages()
    return [(source, target) for target in targets for source in sources if source != target]


def _sentence_in(language: str) -> str:
    """Return a short text in a language. It is a date, since no other text is at hand in most languages."""
    if language != "en":
        with suppress(UnknownLocaleError, ValueError):
            written_date = format_date(date(2024, 3, 15), "full", language.partition("-")[0])
            return written_date.replace('"', "")  # The card puts the text between quotation marks.
    return "Good morning."
