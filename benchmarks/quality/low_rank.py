"""Fine-tuning t5-small on Multi30k with `training.lora_rank`, against fine-tuning all weights for as many steps."""

from functools import partial
from pathlib import Path

from benchmarks.common.measuring import Options, Result, cached
from benchmarks.common.stock import T5_SMALL
from hf_mlmt.commands.train import train
from hf_mlmt.evaluation.scored_set import ScoredSet, Scoring
from hf_mlmt.settings.loading import data_settings, load_recipe

PAIR = "en:de"
BUDGET = ["training.max_steps=150", "training.batch_tokens=256", "training.eval_sentences=300"]
SYSTEMS = {"all weights": [], "rank 16": ["training.lora_rank=16"]}


def run(options: Options) -> Result:
    data = options.data / "multi30k"
    folder = options.runs / "low_rank"
    figures = {"not fine-tuned": cached(folder / "parent.json", partial(_test_scores, T5_SMALL, data))}
    for name, settings in SYSTEMS.items():
        out = folder / name.replace(" ", "_")
        figures[name] = cached(out.with_suffix(".json"), partial(_train_and_score, data, out, settings))
    return figures


def dev_loss_after(data: Path, out: Path, settings: list[str]) -> float:
    """Fine-tune with these settings beside the budget, and return the loss on dev."""
    recipe = load_recipe(None, [f"training.init_from={T5_SMALL}", *BUDGET, *settings], source=[str(data)], pairs=PAIR)
    return round(train(recipe, out)["dev_loss"], 3)


def _train_and_score(data: Path, out: Path, settings: list[str]) -> Result:
    return {"dev loss": dev_loss_after(data, out, settings), **_test_scores(str(out), data)}


def _test_scores(model: str, data: Path) -> Result:
    test = ScoredSet(data_settings(source=data, pairs=PAIR), Scoring(beams=1, engine="ctranslate2"))
    [pair] = test.pairs
    scores = test.score(pair, test.system(model).translate(pair))
    return {name: round(scores[name], 1) for name in ("chrf", "bleu")}
