"""What encoder parts of their own give the source languages of a model into English, at equal steps."""

from pathlib import Path

from benchmarks.common.measuring import Options, Result
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.commands.train import train
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.settings.loading import data_settings, load_recipe
from hf_mlmt.settings.recipe import RECIPE
from hf_mlmt.storage.versions import read_json

MINUTES = 10
PLAN = "{encoder.*.ffn: {each_source: 8}}"


def run(options: Options) -> Result:
    ted = options.data / "ted"
    shared = options.runs / "source_parts/shared"
    train(load_recipe(None, [f"training.minutes={MINUTES}"], source=[str(ted)], pairs="all:en"), shared)
    # The first run's recipe gives the second the same steps, batches and settings.
    own_parts = options.runs / "source_parts/own"
    train(load_recipe(shared / RECIPE, [f"model.plan={PLAN}"]), own_parts)
    return {"plan": PLAN, "shared": _measured(shared, ted), "own parts": _measured(own_parts, ted)}


def _measured(model: Path, ted: Path) -> Result:
    summary = read_json(model / "summary.json")
    scores = evaluate(str(model), data_settings(source=ted), Scoring())
    pairs = {pair: {metric: round(scores[pair][metric], 2) for metric in ("bleu", "chrf")} for pair in summary["dev"]}
    return {name: summary[name] for name in ("parameters", "steps", "target_tokens", "dev_loss")} | {"pairs": pairs}
