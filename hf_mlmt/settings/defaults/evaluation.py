"""Defaults for how much of dev a run scores and translates."""

from hf_mlmt.settings.defaults.estimates import planned_tokens
from hf_mlmt.settings.defaults.facts import Choice, Facts

DEV_SENTENCES = 4000  # over all pairs
TRAINED_TOKENS_PER_DEV_SENTENCE = 300
FEWEST_DEV_SENTENCES_PER_PAIR = 30
TRAINED_TOKENS_PER_TRANSLATION = 20_000
FEWEST_TRANSLATIONS = 200
MOST_TRANSLATIONS = 1000
FEWEST_TOKENS_TO_SELECT = 300_000
_TOO_SHORT = "So short a run would spend too much of its time on translating dev."


def eval_sentences(facts: Facts) -> Choice | None:
    """4,000 divided between the pairs, and at least 100.

    A short `mlmt train` from a pretrained model gets one for every 300 tokens trained on, and at least 30.
    """
    affordable = planned_tokens(facts) / TRAINED_TOKENS_PER_DEV_SENTENCE
    if not facts.is_pretrained or affordable >= DEV_SENTENCES:
        return None
    per_pair = max(FEWEST_DEV_SENTENCES_PER_PAIR, round(affordable / max(1, facts.languages - 1)))
    return Choice(per_pair, "Scoring more of dev would take too much of this run's time.")


def selection_sentences(facts: Facts) -> Choice:
    """One for every 20,000 tokens trained on, from 200 to 1,000. Under 300,000 tokens or for a pretrained model, 0."""
    if facts.has_stock_parent:
        return Choice(0, "A pretrained model translates too slowly to be chosen by its translations.")
    if planned_tokens(facts) < FEWEST_TOKENS_TO_SELECT:
        return Choice(0, _TOO_SHORT)
    return Choice(max(_affordable_translations(facts), FEWEST_TRANSLATIONS), _tokens(facts))


def tuning_sentences(facts: Facts) -> Choice:
    """One for every 20,000 tokens trained on, up to 1,000.

    It is 0 if that makes fewer than 200, for a pretrained model, and with `model.new_language`.
    """
    if facts.has_stock_parent:
        return Choice(0, "A pretrained model keeps its makers' search settings.")
    if facts["model.new_language"]:
        return Choice(0, "A new language must leave the output of the others as it is.")
    if _affordable_translations(facts) < FEWEST_TRANSLATIONS:
        return Choice(0, _TOO_SHORT)
    return Choice(_affordable_translations(facts), _tokens(facts))


def _affordable_translations(facts: Facts) -> int:
    return min(round(planned_tokens(facts) / TRAINED_TOKENS_PER_TRANSLATION), MOST_TRANSLATIONS)


def _tokens(facts: Facts) -> str:
    return f"The run trains on about {planned_tokens(facts):,.0f} tokens."
