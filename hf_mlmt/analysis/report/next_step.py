"""What to do after an analysis. Every recommendation here rests on a study in docs/findings.md."""

import shlex
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.analysis.folder import Analysis, AnalysisScope
from hf_mlmt.analysis.interference import SMALLEST_GAIN
from hf_mlmt.checkpoints.files import is_local

_NOT_YOURS = "No BLEU was measured on your model. In hf_mlmt's own experiments, on other models and data,"


class Step(NamedTuple):
    text: str
    command: str | None = None


def next_step(analysis: Analysis) -> Step:
    """Return the recommended step and its command."""
    scope, planning = analysis.scope, analysis.planning
    if scope.unusable:
        return Step(f"{scope.unusable} What its languages share now says little, so this report gives no advice.")
    if (found := planning.interference) is None:
        text = f"No plan was measured, because {planning.obstacle}."
        if len({pair.tgt for pair in analysis.findings.pairs}) > 1 or len(analysis.findings.pairs) < 2:
            return Step(text)
        focus = str(analysis.findings.pairs[0])
        command = _command(scope, ["helpers", "--for", focus])
        return Step(f"{text} To see which of them help the pair that matters to you, name it here:", command)
    longer = _command(scope, ["train", f"training.init_from={scope.model}", "--out", _beside(scope.model, "longer")])
    if found.is_undertrained:
        text = (
            "This model is too little trained on this text to judge: what one language learns still helps the others "
            f"{found.likeness:.0%} as much as itself, so the shared weights have more to learn. Train it on first:"
        )
        return Step(text, longer)
    probed = f"In a short probe, weights of their own changed the languages' dev loss by {-found.gain:+.3f}."
    if found.gain < SMALLEST_GAIN:
        text = (
            f"Leave the weights shared, and train on. {probed} {_NOT_YOURS} a model that interfered as little gained "
            "0.3 BLEU from training on, and only 0.4 more from a plan. A model that was wider by as many weights, and "
            "trained from nothing, gained 1.2 more."
        )
        return Step(text, longer)
    text = (
        f"Give each language its own copy of most of the decoder, and fine-tune. {probed} With --plan "
        f"{shlex.quote(planning.plan_file)} the model grows by only {planning.budget:.0%}. {_NOT_YOURS} copies gained "
        "0.6 BLEU over training on, for 2.7 times the weights of a model with 11 targets, and plans gained 0.1 to 0.4."
    )
    return Step(text, _command(scope, ["specialize", scope.model, "--out", _beside(scope.model, "specialized")]))


def _command(scope: AnalysisScope, words: list[str]) -> str:
    data = [word for source in scope.data for word in ("--data", source)]
    return shlex.join(["mlmt", *words, *data, "--pairs", scope.pairs, *scope.reading])


def _beside(model: str, suffix: str) -> str:
    return f"{model.rstrip('/')}-{suffix}" if is_local(model) else f"runs/{Path(model).name}-{suffix}"
