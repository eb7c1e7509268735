"""A ranking of helper pairs in words."""

from collections.abc import Sequence

from hf_mlmt.analysis.advice import HelperAdvice
from hf_mlmt.analysis.helpers import Helper, Likeness
from hf_mlmt.analysis.trials import Trial
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.pairs import Pair

CLOSE_OVERLAP, SOME_OVERLAP = 0.5, 0.3  # unrelated languages have up to about 0.25
UNLIKE_VARIETY = 1.4
RANKING, TRIALS = ["pair", "score", "sentences", "evidence"], ["round", "helpers", "own share", "dev loss"]
LEGEND = "A score is the BLEU that a pair is expected to give as the only helper, less that of the best by its text."


def evidence(helper: Helper, advice: HelperAdvice) -> str:
    """Say what speaks for and against a helper, apart from its size."""
    sides = zip(helper.pair, advice.focus, (helper.source, helper.target), strict=True)
    sentences = [_side(other, own, found) for other, own, found in sides if other != own]
    if helper.pair in (losses := advice.single_losses):
        behind = losses[helper.pair] - min(losses.values())
        sentences.append(
            f"Its trial's dev loss was {behind:.3f} above the best." if behind else "Its trial was the best."
        )
    return " ".join(sentences)


def ranking_rows(advice: HelperAdvice) -> list[list[str]]:
    """Return the cells under the headers in RANKING."""
    return [
        [str(one.pair), f"{advice.score(one):.1f}", f"{one.sentences:,}", evidence(one, advice)]
        for one in advice.helpers
    ]


def trial_rows(trials: Sequence[Trial]) -> list[list[str]]:
    """Return the cells under the headers in TRIALS."""
    return [
        [str(one.round), _named(one.mix.helpers) or "none", f"{one.mix.focus_share or 1:.0%}", f"{one.loss:.3f}"]
        for one in trials
    ]


def verdict(advice: HelperAdvice) -> str:
    """Say which helpers to train with, and on what grounds."""
    if not advice.trials:
        return (
            f"Train {advice.focus} together with {_named(advice.mix.helpers)}. This is judged from the text alone, "
            "which says nothing of its domain or of how well it is translated. --trials measures those."
        )
    cost = f"The trials took {sum(one.seconds for one in advice.trials) / 60:.1f} minutes."
    if advice.winner is None:
        return (
            f"Train {advice.focus} together with {_named(advice.mix.helpers)}. That is what the text suggests, and no "
            f"trial was clearly better. {cost}"
        )
    if not advice.mix.helpers:
        return f"Train {advice.focus} alone: at this budget, no helper lowered its dev loss. {cost}"
    gain = next(one.loss for one in advice.trials if not one.mix.helpers) - advice.winner.loss
    shares = ", ".join(f"{pair} {share:.0%}" for pair, share in advice.shares.items())
    return (
        f"Train {advice.focus} together with {_named(advice.mix.helpers)}, with these shares of the sentences: "
        f"{shares}. In the trials, that lowered its dev loss by {gain:.3f} against training alone. {cost}"
    )


def as_markdown(advice: HelperAdvice) -> str:
    """Return the advice with its evidence as a page."""
    parts = [f"# Helpers for {advice.focus}", verdict(advice), "`mlmt train --config recipe.yaml` trains that."]
    parts += [_table(RANKING, ranking_rows(advice)), LEGEND]
    if advice.trials:
        parts += [
            _table(TRIALS, trial_rows(advice.trials)),
            "Round 1 is shorter, so compare its losses only within it.",
        ]
    return "\n\n".join(parts) + "\n"


def _table(headers: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headers, ["---"] * len(headers), *rows])


def _named(pairs: Sequence[Pair]) -> str:
    return ", ".join(map(str, pairs))


def _side(other: str, own: str, found: Likeness) -> str:
    degree = "much" if found.overlap >= CLOSE_OVERLAP else "somewhat" if found.overlap >= SOME_OVERLAP else "little"
    text = f"{language_name(other)} is {degree} like {language_name(own)} ({found.overlap:.0%} of letter sequences)"
    if not 1 / UNLIKE_VARIETY < found.variety_ratio < UNLIKE_VARIETY:
        text += f", and has {'more' if found.variety_ratio > 1 else 'fewer'} word forms"
    return f"{text}."
