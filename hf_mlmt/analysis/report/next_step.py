"""What to do after an analysis. Every recommendation rests on figures in `measured.py`."""

import math
import shlex
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.analysis import measured
from hf_mlmt.analysis.folder import Analysis, AnalysisScope
from hf_mlmt.analysis.interference import SMALLEST_GAIN
from hf_mlmt.analysis.parts.needs import NEEDED_WORTH
from hf_mlmt.checkpoints.files import is_local

KEEP_STEP = 0.05  # The share that is proposed for `mlmt shrink` is rounded up to a multiple of this.
LARGEST_KEEP = 0.95
_ELSEWHERE = "In hf_mlmt's own experiments, on other models and data,"
_NOT_YOURS = f"No BLEU was measured on your model. {_ELSEWHERE}"
CLUSTERS_EVIDENCE = (
    f"{_ELSEWHERE} splitting by such clusters gained only {measured.CLUSTERS_GAIN_OVER_RANDOM} BLEU over splitting by "
    "random groups, in one seed."
)


class Step(NamedTuple):
    text: str
    command: str | None = None


def next_step(analysis: Analysis) -> Step:
    """Return the recommended step and its command."""
    scope = analysis.scope
    planning = analysis.planning
    interference = planning.interference
    if scope.unusable:
        return Step(f"{scope.unusable} What its languages share now says little, so this report gives no advice.")
    if interference is None:
        return _without_plan(analysis)

    train_on = _command(scope, ["train", f"training.init_from={scope.model}", "--out", _beside(scope.model, "longer")])
    if interference.is_undertrained:
        text = (
            "This model is too little trained on this text to judge: what one language learns still helps the others "
            f"{interference.likeness:.0%} as much as itself, so the shared weights have more to learn. Train it on "
            "first:"
        )
        return Step(text, train_on)

    probed = f"In a short probe, weights of their own changed the languages' dev loss by {-interference.gain:+.3f}."
    if interference.gain < SMALLEST_GAIN:
        text = (
            f"Leave the weights shared, and train on. {probed} {_NOT_YOURS} a model that interfered as little gained "
            f"{measured.TRAINING_ON_GAIN} BLEU from training on, and only {measured.PLAN_GAIN} more with a plan. A "
            "model that was wider by as many weights, and trained from nothing, was "
            f"{measured.WIDER_MODEL_GAIN} ahead of training on."
        )
        return Step(text, train_on)

    text = (
        f"Give each language its own copy of most of the decoder, and fine-tune. {probed} With --plan "
        f"{shlex.quote(planning.plan_file)} the model grows by only {planning.budget:.0%}. {_NOT_YOURS} copies gained "
        f"{measured.COPIES_GAIN} BLEU over training on, with {measured.COPIES_SIZE} times the weights, and plans "
        f"gained {measured.PLAN_GAIN_WITH_MANY_TARGETS} to {measured.PLAN_GAIN}."
    )
    return Step(text, _command(scope, ["specialize", scope.model, "--out", _beside(scope.model, "specialized")]))


def shrinking_step(analysis: Analysis) -> Step | None:
    """Return how much of the model the pairs need, with the command that keeps so much."""
    needs = analysis.needs
    scope = analysis.scope
    if needs is None or scope.unusable:
        return None
    least = f"{min(needs.of_pair.values()):.0%}"
    most = f"{max(needs.of_pair.values()):.0%}"
    measure = f"of the weights in the layers, which hold {NEEDED_WORTH:.0%} of its squared importance."
    if len(needs.of_pair) == 1:
        text = f"The pair needs {most} {measure}"
    else:
        text = (
            f"A pair needs {most if least == most else f'{least} to {most}'} {measure} Every pair needs the same "
            f"{needs.of_all:.0%}, and together they need {needs.of_any:.0%}."
        )
    keep = min(LARGEST_KEEP, math.ceil(needs.of_any / KEEP_STEP) * KEEP_STEP)
    arguments = ["shrink", scope.model, "--keep", f"{keep:.2g}", "--out", _beside(scope.model, "small")]
    return Step(
        f"{text} This cuts out a faster model, and scores it against the whole one:", _command(scope, arguments)
    )


def _without_plan(analysis: Analysis) -> Step:
    text = f"No plan was measured, because {analysis.planning.obstacle}."
    pairs = analysis.findings.pairs
    targets = {pair.tgt for pair in pairs}
    if len(targets) > 1 or len(pairs) < 2:
        return Step(text)
    command = _command(analysis.scope, ["helpers", "--for", str(pairs[0])])
    return Step(f"{text} To see which of them help the pair that matters to you, name it here:", command)


def _command(scope: AnalysisScope, arguments: list[str]) -> str:
    """Return an `mlmt` command that reads the data as the analysis did."""
    words = ["mlmt", *arguments]
    for source in scope.data:
        words += ["--data", source]
    return shlex.join([*words, "--pairs", scope.pairs, *scope.reading])


def _beside(model: str, suffix: str) -> str:
    """Return a folder for a model that is made from this one."""
    if is_local(model):
        return f"{model.rstrip('/')}-{suffix}"
    return f"runs/{Path(model).name}-{suffix}"
