"""What to do after an analysis. Every recommendation here rests on a study in docs/findings.md."""

import shlex
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.analysis.folder import Analysis, AnalysisScope
from hf_mlmt.checkpoints.files import is_local

SMALLEST_GAIN = 0.002  # in dev loss per token


class Step(NamedTuple):
    text: str
    command: str | None = None


def next_step(analysis: Analysis) -> Step:
    """Return the recommended step with the gain to expect, and its command."""
    scope, planning = analysis.scope, analysis.planning
    if (found := planning.interference) is None:
        text = f"No plan was measured, because {planning.obstacle}."
        if len({pair.tgt for pair in analysis.findings.pairs}) > 1 or len(analysis.findings.pairs) < 2:
            return Step(text)
        focus = str(analysis.findings.pairs[0])
        command = _command(scope, ["helpers", "--for", focus])
        return Step(f"{text} To see which of them help the pair that matters to you, name it here:", command)
    if found.is_undertrained:
        text = (
            "This model is too little trained on this text to judge: what one language learns still helps the others "
            f"{found.likeness:.0%} as much as itself, so the shared weights have more to learn. Train it on first:"
        )
        words = ["train", f"training.init_from={scope.model}", "--out", _beside(scope.model, "longer")]
        return Step(text, _command(scope, words))
    if (gain := found.gain) < SMALLEST_GAIN:
        return Step(
            f"Keep the model as it is: in a short probe, weights of their own changed dev loss by {-gain:+.3f}."
        )
    text = (
        f"Give the languages weights of their own, {planning.budget:.0%} more in all, and fine-tune. In a short probe "
        f"they lowered dev loss by {gain:.3f}."
    )
    words = ["specialize", scope.model, "--plan", planning.plan_file, "--out", _beside(scope.model, "specialized")]
    return Step(text, _command(scope, words))


def _command(scope: AnalysisScope, words: list[str]) -> str:
    data = [word for source in scope.data for word in ("--data", source)]
    return shlex.join(["mlmt", *words, *data, "--pairs", scope.pairs, *scope.reading])


def _beside(model: str, suffix: str) -> str:
    return f"{model.rstrip('/')}-{suffix}" if is_local(model) else f"runs/{Path(model).name}-{suffix}"
