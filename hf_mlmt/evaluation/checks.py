"""Faults that a corpus score hides: the wrong language, copied input, repetition, and lengths far off."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

from hf_mlmt.settings.pairs import Pair

FAULTS = ("wrong_language", "copied", "repeating", "too_short", "too_long")
EXAMPLES = 3  # of each fault
SHORTEST = 15  # characters; a shorter text has no clear language, and may rightly be copied
LEAST_LEAD = 0.25  # of another language over the target, in log-probability per character
COPIED_SHARE, WORST_RATIO = 0.8, 2.0
SENTENCES_PER_LANGUAGE = 500
_REPEATED = re.compile(r"(.{2,60}?)\1{2,}")


class LanguageGuesser:
    """Naive Bayes over the characters of the sources and the references, so it knows just the languages scored."""

    def __init__(self, texts: Mapping[Pair, tuple[list[str], list[str]]]) -> None:
        self._features = HashingVectorizer(
            analyzer="char_wb", ngram_range=(1, 3), n_features=2**16, alternate_sign=False, norm=None
        ).transform
        known = {language: side for pair, sides in texts.items() for language, side in zip(pair, sides, strict=True)}
        rows = [(text, language) for language, side in known.items() for text in side[:SENTENCES_PER_LANGUAGE]]
        self._model = MultinomialNB(alpha=0.1, fit_prior=False)
        self._model.fit(self._features([text for text, _ in rows]), [language for _, language in rows])

    def likeliest(self, texts: Sequence[str]) -> str:
        """Return the language that some texts together are most like."""
        return str(self._model.predict(self._features([" ".join(texts)]))[0])

    def leads(self, texts: Sequence[str], language: str) -> np.ndarray:
        """Return how much likelier each text is in some other language, per character."""
        scores = self._model.predict_joint_log_proba(self._features(texts))
        lead = scores.max(1) - scores[:, list(self._model.classes_).index(language)]
        return lead / np.maximum(1, [len(text) for text in texts])


def check(
    sources: Sequence[str], translations: Sequence[str], references: Sequence[str], leads: np.ndarray
) -> dict[str, Any]:
    """Return the length ratio, the share of the lines with each fault, and the worst of them."""
    found: dict[str, list[tuple[float, int]]] = {fault: [] for fault in FAULTS}
    for line, texts in enumerate(zip(sources, translations, references, strict=True)):
        for fault, severity in _faults(*texts, float(leads[line])).items():
            found[fault].append((-severity, line))

    def example(line: int) -> dict[str, str | int]:
        return {"line": line + 1, "source": sources[line], "translation": translations[line]}

    return {
        "length_ratio": sum(map(len, translations)) / max(1, sum(map(len, references))),
        **{fault: len(lines) / len(sources) for fault, lines in found.items()},
        "worst": {
            fault: [example(line) for _, line in sorted(lines)[:EXAMPLES]] for fault, lines in found.items() if lines
        },
    }


def _faults(source: str, translation: str, reference: str, lead: float) -> dict[str, float]:
    """Return a line's faults with their severity. What the reference does too is no fault."""
    faults: dict[str, float] = {}
    if len(translation) >= SHORTEST:
        if _share_from(source, translation) >= COPIED_SHARE > _share_from(source, reference):
            faults["copied"] = len(translation)
        elif lead > LEAST_LEAD and translation != reference:
            faults["wrong_language"] = lead * len(translation)
    if (excess := _repeated(translation) - _repeated(reference)) >= 10:
        faults["repeating"] = excess
    ratio = (len(translation) + 5) / (len(reference) + 5)
    if not 1 / WORST_RATIO <= ratio <= WORST_RATIO:
        faults["too_long" if ratio > 1 else "too_short"] = abs(len(translation) - len(reference))
    return faults


def _share_from(source: str, text: str) -> float:
    known, words = set(re.findall(r"\w+", source.lower())), re.findall(r"\w+", text.lower())
    return sum(word in known for word in words) / max(1, len(words))


def _repeated(text: str) -> int:
    """Return the length of the longest stretch in which some words come three times or more in a row."""
    stretches = (found[0] for found in _REPEATED.finditer(f"{text} "))
    return max((len(one) for one in stretches if any(map(str.isalpha, one))), default=0)
