"""A run's learning curves, and what they say would help next."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hf_mlmt.analysis.report.svg import draw
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.training.validation import FEWEST_DEV_SENTENCES, scores_in

CURVES = "curves.svg"
EARLY_BEST = 0.8  # a best dev score before this share of the run means that the rest of it did harm
MANY_PASSES, WIDE_GAP = 8, 0.5  # over the text, and between the losses on dev and on train
TOKENS_PER_WEIGHT = 15  # from here on, more weights gain more than more steps


@dataclass(frozen=True)
class Learning:
    steps: int
    best_step: int
    passes: float  # over the training text of the pairs that decide
    tokens_per_weight: float
    train_loss: float  # without dropout, as on dev
    dev_loss: float
    dev_sentences: int = FEWEST_DEV_SENTENCES
    favoured_passes: float = 0.0  # over a source that has more weight than the others, such as corrections


def what_would_help(run: Learning) -> tuple[str, str]:
    """Return `data`, `model` or `time`, and a sentence with the evidence. These are rules of thumb."""
    more_data = "More data would help most: parallel text, data.monolingual, or a related language (mlmt helpers)."
    losses = f"{run.dev_loss:.2f} on dev and {run.train_loss:.2f} on the training text, seen {run.passes:.1f} times"
    if run.dev_sentences < FEWEST_DEV_SENTENCES:
        return "data", f"Dev is too small, at {run.dev_sentences}, to say whether the model got better. {more_data}"
    if run.best_step < EARLY_BEST * run.steps:
        return "data", f"Dev was best at step {run.best_step:,} of {run.steps:,}, and not later. {more_data}"
    if run.passes >= MANY_PASSES and run.dev_loss - run.train_loss >= WIDE_GAP:
        return "data", f"The loss is {losses}, so the model is learning that by heart. {more_data}"
    if run.favoured_passes >= MANY_PASSES:
        return "data", f"The loss is {losses}, and the weighted text {run.favoured_passes:.0f} times. {more_data}"
    if run.tokens_per_weight >= TOKENS_PER_WEIGHT:
        evidence = f"The loss is {losses}, after {run.tokens_per_weight:.0f} tokens per weight."
        return "model", f"{evidence} A larger model (model.size), with the time for it, would help most."
    return "time", f"The loss is {losses}. More time would help most: run the same command with a larger budget."


def curves_svg(history: Sequence[Mapping[str, float]], pairs: Iterable[Pair], best_step: int) -> str:
    """Draw a panel for each pair's dev loss, beside the loss of the training batches."""
    pairs, training = list(pairs), "training, all pairs"
    points = [{"panel": training, "step": entry["step"], "loss": entry["loss"]} for entry in history if "loss" in entry]
    points = points[len(points) // 20 :: len(points) // 200 + 1]  # the first would take up most of the scale
    for entry in history:
        for pair, scores in scores_in(entry, pairs).items():
            points.append({"panel": f"{pair}, dev", "step": entry["step"], "loss": scores["loss"]})
    axes: dict[str, Any] = {
        "x": {"field": "step", "type": "quantitative", "title": "Step", "axis": {"tickCount": 4, "tickMinStep": 1}},
        "y": {"field": "loss", "type": "quantitative", "title": "Loss per token", "scale": {"zero": False}},
    }
    on_dev = f"datum.panel != '{training}'"
    layers = [
        {"mark": {"type": "line", "color": "#0072b2"}},
        {"mark": {"type": "circle", "color": "#0072b2", "size": 20}, "transform": [{"filter": on_dev}]},
        {"mark": {"type": "circle", "color": "#d55e00", "size": 70, "opacity": 1}}
        | {"transform": [{"filter": f"{on_dev} && datum.step == {best_step}"}]},
    ]
    return draw(
        {
            "title": {
                "text": "Learning curves",
                "subtitle": "The red dot is the model that was kept.",
                "anchor": "start",
            },
            "data": {"values": points},
            "facet": {"field": "panel", "title": None, "sort": [training, *(f"{pair}, dev" for pair in pairs)]},
            "columns": 4,
            "resolve": {"scale": {"y": "independent"}},
            "spec": {"width": 190, "height": 140, "encoding": axes, "layer": layers},
            "background": "white",
        }
    )
