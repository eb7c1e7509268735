"""Telling a text's language, for the clients that do not name it."""

from collections.abc import Collection, Iterable
from functools import cache
from itertools import islice
from typing import NamedTuple

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from hf_mlmt.settings.languages import base_language

SAMPLE_TEXTS = 100
SAMPLE_CHARACTERS = 2000


class Detection(NamedTuple):
    """A language, and its probability in percent. The API has these names."""

    language: str
    confidence: float


def detect(texts: Iterable[str]) -> Detection:
    """Return the most likely language of some texts, among all that the detector knows."""
    language, probability = _identifier().classify(_sample(texts))
    return Detection(language, round(100 * probability, 1))


def detect_among(texts: Iterable[str], choices: Collection[str]) -> Detection | None:
    """Return the most likely of some languages, or None if there are several and the detector lacks one."""
    # Of `pt` and `pt-br`, which the detector does not tell apart, this keeps `pt`.
    by_base = {base_language(code): code for code in sorted(choices, reverse=True)}
    probabilities = dict(_identifier().rank(_sample(texts)))
    has_unknown = not by_base.keys() <= probabilities.keys()
    if not by_base or (has_unknown and len(by_base) > 1):
        return None
    best = max(by_base, key=lambda base: probabilities.get(base, 0))
    return Detection(by_base[best], round(100 * probabilities.get(best, 0), 1))


def _sample(texts: Iterable[str]) -> str:
    return " ".join(islice(filter(str.strip, texts), SAMPLE_TEXTS))[:SAMPLE_CHARACTERS]


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
