"""The pair and the sentence with which a card shows how to call its model."""

from contextlib import suppress
from datetime import date
from typing import NamedTuple

from babel import UnknownLocaleError
from babel.dates import format_date

from hf_mlmt.model.config import MlmtConfig


class Example(NamedTuple):
    source: str | None
    target: str | None
    text: str


def example_for(config: MlmtConfig, target: str | None = None) -> Example | None:
    """Return a direction that the model has, into `target` if given, or None if it can be told none."""
    targets = [target] if target else config.offered_targets()
    if config.naming == "prefix":
        pairs = [tuple(pair.split(":")) for pair in config.prefixes or ()]
    else:
        sources = config.source_languages or (config.target_languages() if config.names_target_in_decoder else [])
        pairs = [(source, other) for other in targets for source in sources if source != other]
    pairs = [pair for pair in pairs if pair[1] in targets]
    if not pairs:
        return Example(None, next(iter(targets), None), _sentence_in("en")) if config.naming == "tag" else None
    source, target = min(pairs, key=lambda pair: (not config.was_trained_on(*pair), pair[0] != "en"))
    return Example(source, target, _sentence_in(source))


def _sentence_in(language: str) -> str:
    """A date is the one text that is at hand in most languages."""
    if language != "en":
        with suppress(UnknownLocaleError, ValueError):
            return format_date(date(2024, 3, 15), "full", language.partition("-")[0]).replace('"', "")
    return "Good morning."
