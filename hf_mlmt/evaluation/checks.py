"""Faults that a corpus score hides: the wrong language, copied input, repetition, and lengths that are far off."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

from hf_mlmt.model.checking.suspicions import (
    LEAST_REPEATED,
    SHORTEST_JUDGED,
    WORST_LENGTH_RATIO,
    is_copy,
    longest_repetition,
    smoothed_ratio,
)
from hf_mlmt.settings.pairs import Pair

FAULTS = ("wrong_language", "copied", "repeating", "too_short", "too_long")
EXAMPLES_PER_FAULT = 3
# A text is in the wrong language if another language leads by this much, in log-probability per character.
LEAST_LEAD = 0.25
# The language guesser is trained on this many sentences.
SENTENCES_PER_LANGUAGE = 500


class LanguageGuesser:
    """Naive Bayes over character n-grams. It knows only the languages of the texts that it is given."""

    def __init__(self, texts: Mapping[Pair, tuple[list[str], list[str]]]) -> None:
        by_language = {}
        for pair, (sources, references) in texts.items():
            by_language[pair.src] = sources[:SENTENCES_PER_LANGUAGE]
            by_language[pair.tgt] = references[:SENTENCES_PER_LANGUAGE]
        sentences = []
        labels = []
        for language, its_sentences in by_language.items():
            sentences += its_sentences
            labels += [language] * len(its_sentences)
        self._vectorizer = HashingVectorizer(
            analyzer="char_wb", ngram_range=(1, 3), n_features=2**16, alternate_sign=False, norm=None
        )
        self._classifier = MultinomialNB(alpha=0.1, fit_prior=False)
        self._classifier.fit(self._vectorizer.transform(sentences), labels)

    def likeliest(self, texts: Sequence[str]) -> str:
        """Return the language that some texts, taken together, are most like."""
        features = self._vectorizer.transform([" ".join(texts)])
        return str(self._classifier.predict(features)[0])

    def leads(self, texts: Sequence[str], language: str) -> np.ndarray:
        """Return for each text how far its likeliest language leads `language`, in log-probability per character."""
        scores = self._classifier.predict_joint_log_proba(self._vectorizer.transform(texts))  # [texts, languages]
        column = list(self._classifier.classes_).index(language)
        lengths = np.maximum(1, [len(text) for text in texts])
        return (scores.max(axis=1) - scores[:, column]) / lengths


def check(
    sources: Sequence[str], translations: Sequence[str], references: Sequence[str], leads: np.ndarray
) -> dict[str, Any]:
    """Look for faults in a pair's translations, whose `leads` come from a `LanguageGuesser`.

    Returns:
        The `length_ratio` in characters, the share of the lines with each of `FAULTS`, and in `worst` some examples of
        each fault that was found.
    """
    severities: dict[str, dict[int, float]] = {fault: {} for fault in FAULTS}
    for line, (source, translation, reference) in enumerate(zip(sources, translations, references, strict=True)):
        for fault, severity in _faults(source, translation, reference, float(leads[line])).items():
            severities[fault][line] = severity

    shares = {}
    worst = {}
    for fault, severity_of_line in severities.items():
        shares[fault] = len(severity_of_line) / len(sources)
        if severity_of_line:
            lines = sorted(severity_of_line, key=severity_of_line.__getitem__, reverse=True)[:EXAMPLES_PER_FAULT]
            worst[fault] = [
                {"line": line + 1, "source": sources[line], "translation": translations[line]} for line in lines
            ]
    length_ratio = sum(map(len, translations)) / max(1, sum(map(len, references)))
    return {"length_ratio": length_ratio, **shares, "worst": worst}


def _faults(source: str, translation: str, reference: str, lead: float) -> dict[str, float]:
    """Return a line's faults, each with its severity. What the reference does too is no fault."""
    faults: dict[str, float] = {}
    if len(translation) >= SHORTEST_JUDGED:
        if is_copy(source, translation) and not is_copy(source, reference):
            faults["copied"] = len(translation)
        elif lead > LEAST_LEAD and translation != reference:
            faults["wrong_language"] = lead * len(translation)

    extra_repetition = longest_repetition(translation) - longest_repetition(reference)
    if extra_repetition >= LEAST_REPEATED:
        faults["repeating"] = extra_repetition

    length_ratio = smoothed_ratio(len(translation), len(reference))
    if length_ratio > WORST_LENGTH_RATIO:
        faults["too_long"] = len(translation) - len(reference)
    elif length_ratio < 1 / WORST_LENGTH_RATIO:
        faults["too_short"] = len(reference) - len(translation)
    return faults
