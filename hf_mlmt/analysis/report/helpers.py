"""A ranking of helper pairs in words."""

from collections.abc import Sequence
from pathlib import Path

from hf_mlmt.analysis.advice import HelperAdvice
from hf_mlmt.analysis.helpers import Helper, Likeness
from hf_mlmt.analysis.report.markdown import markdown_table
from hf_mlmt.analysis.trials import Trial
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.pairs import Pair

CLOSE_OVERLAP = 0.5
SOME_OVERLAP = 0.3  # Unrelated languages have up to about 0.25.
UNLIKE_VARIETY = 1.4  # the ratio from which a difference in variety is mentioned

RANKING = ["pair", "score", "sentences", "evidence"]
TRIALS = ["round", "helpers", "own share", "dev loss"]
LEGEND = "A score is the BLEU that a pair is expected to give as the only helper, minus that of the best by its text."


def evidence(helper: Helper, advice: HelperAdvice) -> str:
    """Say what speaks for and against a helper, apart from its size."""
    sentences = []
    if helper.pair.src != advice.focus.src:
        sentences.append(_compared(helper.pair.src, advice.focus.src, helper.source))
    if helper.pair.tgt != advice.focus.tgt:
        sentences.append(_compared(helper.pair.tgt, advice.focus.tgt, helper.target))
    if helper.distances:
        sides = zip(helper.pair, advice.focus, helper.distances, strict=True)
        distances = [f"{distance:.2f}" for language, own, distance in sides if language != own]
        sentences.append(f"The distance in the encoder is {' and '.join(distances)}.")

    losses = advice.single_losses
    if helper.pair in losses:
        behind = losses[helper.pair] - min(losses.values())
        if behind:
            sentences.append(f"Its trial's dev loss was {behind:.3f} above the best.")
        else:
            sentences.append("Its trial was the best.")
    return " ".join(sentences)


def ranking_rows(advice: HelperAdvice) -> list[list[str]]:
    """Return the cells under the headers in RANKING."""
    return [
        [str(helper.pair), f"{advice.score(helper):.1f}", f"{helper.sentences:,}", evidence(helper, advice)]
        for helper in advice.helpers
    ]


def trial_rows(trials: Sequence[Trial]) -> list[list[str]]:
    """Return the cells under the headers in TRIALS."""
    rows = []
    for trial in trials:
        helpers = _joined(trial.mix.helpers) or "none"
        focus_share = trial.mix.focus_share or 1
        rows.append([str(trial.round), helpers, f"{focus_share:.0%}", f"{trial.loss:.3f}"])
    return rows


def verdict(advice: HelperAdvice) -> str:
    """Say which helpers to train with, and on what grounds."""
    train_together = f"Train {advice.focus} together with {_joined(advice.mix.helpers)}"
    if not advice.trials:
        return (
            f"{train_together}. This is judged from the text alone, which says nothing of its domain or of how well "
            "it is translated. --trials measures those."
        )
    minutes = sum(trial.seconds for trial in advice.trials) / 60
    cost = f"The trials took {minutes:.1f} minutes."
    if advice.winner is None:
        return f"{train_together}. That is what the text suggests, and no trial was clearly better. {cost}"
    if not advice.mix.helpers:
        return f"Train {advice.focus} alone: at this budget, no helper lowered its dev loss. {cost}"
    alone = next(trial for trial in advice.trials if not trial.mix.helpers)
    gain = alone.loss - advice.winner.loss
    shares = ", ".join(f"{pair} {share:.0%}" for pair, share in advice.shares.items())
    return (
        f"{train_together}, with these shares of the sentences: {shares}. In the trials, that lowered its dev loss by "
        f"{gain:.3f} against training alone. {cost}"
    )


def run_folder(advice: HelperAdvice) -> Path:
    """Return the folder that the proposed commands train into."""
    return Path("runs", "-".join(advice.focus))


def as_markdown(advice: HelperAdvice) -> str:
    """Return the advice with its evidence as a page."""
    paragraphs = [
        f"# Helpers for {advice.focus}",
        verdict(advice),
        "`mlmt train --config recipe.yaml` trains that.",
        markdown_table(RANKING, ranking_rows(advice)),
        LEGEND,
    ]
    if advice.on_encoder:
        paragraphs.insert(3, advice.on_encoder.replace("\n", "\n\n"))  # This makes its command a block of code.
    if advice.trials:
        paragraphs.append(markdown_table(TRIALS, trial_rows(advice.trials)))
        paragraphs.append("Round 1 is shorter, so compare its losses only within it.")
    return "\n\n".join(paragraphs) + "\n"


def _joined(pairs: Sequence[Pair]) -> str:
    return ", ".join(str(pair) for pair in pairs)


def _compared(language: str, focus_language: str, likeness: Likeness) -> str:
    """Say how similar a helper's language is to the focus pair's language on the same side."""
    if likeness.overlap >= CLOSE_OVERLAP:
        degree = "much"
    elif likeness.overlap >= SOME_OVERLAP:
        degree = "somewhat"
    else:
        degree = "little"
    text = f"{language_name(language)} is {degree} like {language_name(focus_language)}"
    text += f" ({likeness.overlap:.0%} of letter sequences)"
    if likeness.variety_ratio >= UNLIKE_VARIETY:
        text += ", and has more word forms"
    elif likeness.variety_ratio <= 1 / UNLIKE_VARIETY:
        text += ", and has fewer word forms"
    return f"{text}."
