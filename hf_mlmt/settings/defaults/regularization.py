"""Defaults that keep a model from learning its corpus by heart."""

from hf_mlmt.settings.defaults.estimates import corpus_passes, overfitting_risk, planned_tokens
from hf_mlmt.settings.defaults.facts import Choice, Facts

# The phases of a run, as shares of its steps.
FIRST_PHASE_END = 0.6
LAST_PHASE_START = 0.85
# The dropout from each overfitting risk on. Subword sampling does part of dropout's work.
DROPOUT_BY_RISK = {0: 0.0, 3: 0.05, 6: 0.1, 15: 0.2, 25: 0.3}
DROPOUT_BY_RISK_WITH_SAMPLING = {0: 0.0, 3: 0.05, 6: 0.1, 25: 0.2}
FINE_TUNING_DROPOUT = 0.1
LABEL_SMOOTHING = 0.1
COPY_SHARE = 0.05
# Subword sampling and reversed pairs take time from the task itself, which pays once the text is seen often.
RISK_FOR_SAMPLING = 12
PASSES_FOR_MORE_SAMPLING = 30
PASSES_FOR_REVERSING = 70
FOCUS_PASSES = 8
FOCUS_PASSES_ON_TEXT_ENCODER = 4  # It has little to learn of their sources.
MOST_FOCUS_SHARE = 0.7
LAST_FOCUS_PASSES = 4
MOST_LAST_FOCUS_SHARE = 0.95
_ONLY_FROM_NOTHING = "This is used only for a model that is trained from nothing."


def dropout(facts: Facts) -> Choice:
    """From 0 for under 3 passes over the corpus to 0.3 for 25 or more, or 0.2 with subword sampling.

    It rises sooner if the model has more weights than *T*. A parent that is loaded whole gets at most 0.1 or its own.
    """
    by_risk = DROPOUT_BY_RISK_WITH_SAMPLING if facts["training.subword_dropout"] else DROPOUT_BY_RISK
    risk = overfitting_risk(facts)
    rate = max(rate for lowest_risk, rate in by_risk.items() if risk >= lowest_risk)
    if facts.parent and facts.parent.is_loaded_whole:
        highest = max(FINE_TUNING_DROPOUT, facts.parent.dropout)
        if rate > highest:
            return Choice(highest, "A sudden rise in dropout would undo more than the fine-tuning gains.")
    return Choice(rate, _passes(facts))


def label_smoothing(facts: Facts) -> Choice:
    """0.1, or the parent's."""
    if facts.parent:
        return Choice(facts.parent.label_smoothing, "The parent has this value.")
    return Choice(LABEL_SMOOTHING, "This is the usual value for translation.")


def copy_share(facts: Facts) -> Choice:
    """0.05, and 0 for a pretrained model."""
    if facts.has_stock_parent:
        return Choice(0.0, "A pretrained model has learned to copy.")
    return Choice(COPY_SHARE, "The model must learn to copy the stand-ins for numbers and placeholders.")


def subword_dropout(facts: Facts) -> Choice:
    """From nothing, 0.1 for 12 passes or more, or sooner as with `dropout`, and 0.15 from 30 passes. Otherwise 0."""
    if facts.parent:
        return Choice(0.0, _ONLY_FROM_NOTHING)
    if facts.encoder:
        return Choice(0.0, "A text encoder reads best what is split in its own way.")
    if overfitting_risk(facts) < RISK_FOR_SAMPLING:
        return Choice(0.0, "The corpus is not seen often enough to gain from subword sampling.")
    return Choice(0.15 if corpus_passes(facts) >= PASSES_FOR_MORE_SAMPLING else 0.1, _passes(facts))


def reversed_share(facts: Facts) -> Choice:
    """0.5 for a new, fully shared model from 70 passes on, unless some pair is trained both ways. Otherwise 0."""
    if facts.parent or facts.encoder:
        return Choice(0.0, _ONLY_FROM_NOTHING)
    if corpus_passes(facts) < PASSES_FOR_REVERSING:
        return Choice(0.0, "The corpus is not seen often enough to gain from reversed pairs.")
    if facts["model.sharing"] != "full" or facts["model.plan"]:
        return Choice(0.0, "Reversed pairs would teach a language's own weights to write another language.")
    if facts.has_both_ways:
        return Choice(0.0, "Some pair is trained in both directions already.")
    return Choice(0.5, _passes(facts))


def focus_share(facts: Facts) -> Choice | None:
    """The share with which they are seen 8 times, or 4 on a text encoder, and at most 0.7."""
    if not facts.focus_tokens:
        return None
    passes = FOCUS_PASSES_ON_TEXT_ENCODER if facts.encoder else FOCUS_PASSES
    share = min(passes * facts.focus_tokens / planned_tokens(facts), MOST_FOCUS_SHARE)
    return Choice(round(share, 2), f"The focus pairs would be learned by heart in more than {passes} passes.")


def last_focus_share(facts: Facts) -> Choice:
    """The share with which they are seen 4 times in that phase, and at most 0.95.

    It is 0 in a fine-tuning, and on a text encoder with only one target language.
    """
    if not facts.focus_tokens:
        return Choice(0.0, "The run has no focus.")
    if facts.parent:
        return Choice(0.0, "This is used only for a new decoder.")
    if facts.encoder and facts.targets == 1:
        return Choice(0.0, "Every pair teaches the decoder the focus's target language.")
    last_tokens = (1 - LAST_PHASE_START) * planned_tokens(facts)
    share = min(LAST_FOCUS_PASSES * facts.focus_tokens / last_tokens, MOST_LAST_FOCUS_SHARE)
    return Choice(round(share, 2), f"The last phase sees the focus pairs up to {LAST_FOCUS_PASSES} times.")


def _passes(facts: Facts) -> str:
    return f"The run makes about {corpus_passes(facts):,.1f} passes over the corpus."
