"""A run's learning curves, and what they say would help next."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hf_mlmt.analysis.report.svg import BLUE, ORANGE, Spec, axis_ends, draw
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.training.dev.scores import FEWEST_DEV_SENTENCES, scores_in

CURVES = "curves.svg"
EARLY_BEST = 0.8  # If dev was best before this share of the run, the rest of the run did harm.
MANY_PASSES = 8  # over the training text
WIDE_GAP = 0.5  # between the losses on dev and on train
TOKENS_PER_WEIGHT = 15  # From here on, more weights gain more than more steps.

LEAST_LOSS_SPAN = 0.5  # of a panel's axis
MOST_TRAINING_POINTS = 200

History = Sequence[Mapping[str, float]]  # the trainer's log


@dataclass(frozen=True)
class Learning:
    """The facts of a finished run from which its advice follows."""

    steps: int
    best_step: int
    passes: float  # over the training text of the pairs that choose the best checkpoint
    tokens_per_weight: float
    train_loss: float  # without dropout, as on dev
    dev_loss: float
    dev_sentences: int = FEWEST_DEV_SENTENCES
    favoured_passes: float = 0.0  # over a source that has more weight than the others, such as corrections


def what_would_help(run: Learning) -> tuple[str, str]:
    """Return `data`, `model` or `time`, and a sentence with the evidence. These are rules of thumb."""
    more_data = "More data would help most: parallel text, data.monolingual, or a related language (mlmt helpers)."
    losses = (
        f"The loss is {run.dev_loss:.2f} on dev and {run.train_loss:.2f} on the training text, which was seen "
        f"{run.passes:.1f} times."
    )
    if run.dev_sentences < FEWEST_DEV_SENTENCES:
        size = "1 sentence" if run.dev_sentences == 1 else f"{run.dev_sentences} sentences"
        evidence = f"Dev is too small, at {size}, to say whether the model got better."
        return "data", f"{evidence} {more_data}"
    if run.best_step < EARLY_BEST * run.steps:
        return "data", f"Dev did not improve after step {run.best_step:,} of {run.steps:,}. {more_data}"
    if run.passes >= MANY_PASSES and run.dev_loss - run.train_loss >= WIDE_GAP:
        return "data", f"{losses} The model is memorising that text. {more_data}"
    if run.favoured_passes >= MANY_PASSES:
        return "data", f"{losses} The weighted source was seen {run.favoured_passes:.0f} times. {more_data}"
    if run.tokens_per_weight >= TOKENS_PER_WEIGHT:
        evidence = f"{losses} The model has trained on {run.tokens_per_weight:.0f} tokens per weight."
        return "model", f"{evidence} A larger model (model.size), with the time for it, would help most."
    return "time", f"{losses} More time would help most: run the same command with a larger budget."


def curves_svg(history: History, pairs: Iterable[Pair], best_step: int) -> str:
    """Draw a panel for each pair's dev loss, beside the loss of the training batches."""
    curves = _curves(history, list(pairs))
    last_step = max((entry["step"] for entry in history), default=1)

    points: list[Spec] = []
    for panel, losses in curves.items():
        for step, loss in losses.items():
            is_dev = panel.endswith("dev")
            points.append({"panel": panel, "step": step, "loss": loss, "dev": is_dev})
        for loss in axis_ends(list(losses.values()), LEAST_LOSS_SPAN):
            points.append({"panel": panel, "step": 0, "loss": loss, "axis_end": True})

    steps = {
        "field": "step",
        "type": "quantitative",
        "title": "Step",
        "scale": {"domain": [0, last_step], "nice": False},
        "axis": {"tickCount": 4, "tickMinStep": 1, "labelExpr": "format(datum.value, '~s')"},
    }
    loss_axis = {
        "field": "loss",
        "type": "quantitative",
        "title": "Loss per token",
        "scale": {"zero": False},
        "axis": {"tickCount": 4},
    }
    is_kept = f"datum.dev && datum.step == {best_step}"
    layers = [
        _layer({"type": "point", "opacity": 0, "aria": False}, "datum.axis_end"),
        _layer({"type": "line", "color": BLUE}, "!datum.axis_end"),
        _layer({"type": "circle", "color": BLUE, "size": 20}, "datum.dev"),
        _layer({"type": "circle", "color": ORANGE, "size": 70, "opacity": 1}, is_kept),
    ]
    figure = {
        "title": {
            "text": "Learning curves",
            "subtitle": "The orange dot is the model that was kept.",
            "anchor": "start",
        },
        "data": {"values": points},
        "facet": {"field": "panel", "title": None, "sort": list(curves)},
        "columns": 4,
        "resolve": {"scale": {"x": "independent", "y": "independent"}},
        "spec": {"width": 190, "height": 140, "encoding": {"x": steps, "y": loss_axis}, "layer": layers},
    }
    return draw(figure)


def _curves(history: History, pairs: list[Pair]) -> dict[str, dict[float, float]]:
    """Return each panel's loss by step. A loss that is not finite cannot be drawn, and is left out."""
    logged = [entry for entry in history if "loss" in entry]
    first = len(logged) // 20  # The first losses would take up most of the axis.
    stride = len(logged) // MOST_TRAINING_POINTS + 1
    curves = {"training, all pairs": {entry["step"]: entry["loss"] for entry in logged[first::stride]}}
    for pair in pairs:
        curves[f"{pair}, dev"] = {}
    for entry in history:
        for pair, scores in scores_in(entry, pairs).items():
            curves[f"{pair}, dev"][entry["step"]] = scores["loss"]

    drawn = {}
    for panel, losses in curves.items():
        finite = {step: loss for step, loss in losses.items() if math.isfinite(loss)}
        if finite:
            drawn[panel] = finite
    return drawn


def _layer(mark: Spec, condition: str) -> Spec:
    return {"mark": mark, "transform": [{"filter": condition}]}
