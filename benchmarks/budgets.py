"""What one `mlmt train` achieves in a budget of minutes, with the checked-out code or that of another commit.

python -m benchmarks.budgets RECIPE MINUTES --data FOLDER [--commit COMMIT] [--after MINUTES]
"""

import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.common.measuring import Result, hardware
from benchmarks.common.timed_run import is_finished, seconds_file, time_mlmt
from benchmarks.plot import draw_budgets
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.model.decoding.tuned_search import TUNED_SEARCH
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.loading import find_recipe, load_recipe
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training.dev.entries import store_entries
from hf_mlmt.training.dev.search_tuning import PLAIN_SEARCH

CORPORA = {"galician": "ted", "distant": "ted", "vietnamese": "iwslt15", "americas": "americasnlp21"}  # by recipe
RECORDED_SETTINGS = {"d_model", "vocab_size", "dropout"}
RECORDED_SUMMARY = ("parameters", "steps", "best_step", "target_tokens", "dev_loss")


def main(
    name: Annotated[str, typer.Argument(help=f"A recipe in budgets/: {', '.join(CORPORA)}.")],
    minutes: float,
    data: Annotated[Path, typer.Option(help="The folder with the recipe's corpus.", exists=True, file_okay=False)],
    commit: Annotated[str | None, typer.Option(help="Train with this commit's code.")] = None,
    after: Annotated[float | None, typer.Option(help="Extend a copy of the finished run of this budget.")] = None,
    split: str = "test",
    out: Annotated[Path, typer.Option(help="The folder for RECIPE.json and a plot.")] = Path("runs/benchmarks/results"),
    runs: Annotated[Path, typer.Option(help="The folder for trained models.")] = Path("runs/benchmarks/budgets"),
) -> None:
    """Train and score. Nothing else should run on the machine meanwhile. An interrupted run resumes."""
    if name not in CORPORA:
        raise typer.BadParameter(f"There is no recipe '{name}'. The choices are: {', '.join(CORPORA)}.")
    recipe_file = find_recipe(f"budgets/{name}")
    source = (data / CORPORA[name]).resolve()
    label = _label(minutes, commit, after)
    run = _run_folder(runs, name, label)
    if after and not run.exists():
        _copy_run(_run_folder(runs, name, _label(after, commit)), run)
    environment = {"PYTHONPATH": str(_install(commit, runs))} if commit else {}
    command = ["train", f"--config={recipe_file}", f"--data={source}", f"--out={run}", f"training.minutes={minutes}"]
    seconds = time_mlmt(command, run, environment)

    recipe = load_recipe(recipe_file, [], source=[str(source)])
    scored_data = recipe.updated(data={"pairs": recipe.training.focus or recipe.data.pairs}).data
    row = _result_row(run, seconds, scored_data, split)
    print(label, row)

    result_file = out / f"{name}.json"
    results = read_json(result_file) if result_file.exists() else {}
    results[label] = row
    write_json(result_file, results)
    draw_budgets(results, f"{scored_data.pairs} {split} BLEU", result_file.with_suffix(".png"))


def _label(minutes: float, commit: str | None, after: float | None = None) -> str:
    label = f"{minutes:g} minutes"
    if commit:
        label += f" at {commit}"
    if after:
        label += f" after {after:g}"
    return label


def _run_folder(runs: Path, name: str, label: str) -> Path:
    return (runs / f"{name}-{label.replace(' ', '-')}").resolve()


def _copy_run(finished: Path, run: Path) -> None:
    if not is_finished(finished):
        raise typer.BadParameter(f"--after needs a finished run in {finished}. Run that budget first.")
    shutil.copyfile(seconds_file(finished), seconds_file(run))
    # With its summary, the copy would count as done.
    shutil.copytree(finished, run, ignore=shutil.ignore_patterns("summary.json"))


def _install(commit: str, runs: Path) -> Path:
    """Return a folder with the commit's package. A plain checkout would use the installed version's templates."""
    folder = (runs / commit).resolve()
    if not folder.exists():
        runs.mkdir(parents=True, exist_ok=True)
        archive = folder.with_suffix(".zip")
        subprocess.run(["git", "archive", "--output", archive, commit], check=True)
        subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, archive], check=True)
    return folder


def _result_row(run: Path, seconds: float, data: DataSettings, split: str) -> Result:
    summary = read_json(run / "summary.json")
    row = {
        "hardware": hardware(),
        "minutes of the command": round(seconds / 60, 1),
        **load_recipe(run / "recipe.yaml").model.model_dump(include=RECORDED_SETTINGS),
        **{key: summary[key] for key in RECORDED_SUMMARY},
        "search": summary.get("search"),
        "split": split,
        **_scores(run, data, split),
    }
    if summary.get("search", PLAIN_SEARCH) != PLAIN_SEARCH:
        with TemporaryDirectory() as folder:
            untuned = Path(folder, "model")
            shutil.copytree(run, untuned, ignore=shutil.ignore_patterns("checkpoints"))
            store_entries({TUNED_SEARCH: PLAIN_SEARCH}, untuned)
            row["with the plain search"] = _scores(untuned, data, split)
    return row


def _scores(model: Path, data: DataSettings, split: str) -> Result:
    # Published figures are on the whole test set, so lines that are also in train stay in.
    by_pair = evaluate(str(model), data, Scoring(split, includes_trained=True))
    pairs = {}
    for pair, scores in by_pair.items():
        pairs[pair] = {
            "bleu": round(scores["bleu"], 2),
            "chrf": round(scores["chrf"], 2),
            "signature": scores["signature"],
        }
    return {
        "bleu": round(fmean(scores["bleu"] for scores in by_pair.values()), 2),
        "chrf": round(fmean(scores["chrf"] for scores in by_pair.values()), 2),
        "pairs": pairs,
    }


if __name__ == "__main__":
    typer.run(main)
