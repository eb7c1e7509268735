"""What one `mlmt train` gives in a budget of minutes, now or at an earlier commit.

python -m benchmarks.budgets RECIPE MINUTES --data FOLDER [--commit COMMIT] [--after MINUTES]
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated, Any

import typer

from benchmarks.measuring import hardware
from benchmarks.plot import draw_budgets
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.loading import find_recipe, load_recipe
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training.dev.search_tuning import PLAIN_SEARCH, store_search

CORPORA = {"galician": "ted", "distant": "ted", "vietnamese": "iwslt15", "americas": "americasnlp21"}
SHOWN_SETTINGS = {"d_model", "vocab_size", "dropout"}


def main(
    name: Annotated[str, typer.Argument(help=f"A recipe in budgets/: {', '.join(CORPORA)}.")],
    minutes: float,
    data: Annotated[Path, typer.Option(help="Holds the recipe's corpus.", exists=True, file_okay=False)],
    commit: Annotated[str | None, typer.Option(help="Train with this commit's code.")] = None,
    after: Annotated[float | None, typer.Option(help="Go on from the finished run of this budget.")] = None,
    split: str = "test",
    out: Annotated[Path, typer.Option(help="Gets a row in RECIPE.json, and a plot.")] = Path("runs/benchmarks/results"),
    runs: Annotated[Path, typer.Option(help="Keeps the trained models.")] = Path("runs/benchmarks/budgets"),
) -> None:
    """Train and score. Nothing else should run on the machine meanwhile. A run that was stopped goes on."""
    if name not in CORPORA:
        raise typer.BadParameter(f"No recipe '{name}'. The choices are: {', '.join(CORPORA)}.")
    file, source = find_recipe(f"budgets/{name}"), (data / CORPORA[name]).resolve()
    label = _label(minutes, commit) + (f" after {after:g}" if after else "")
    run = _folder(runs, name, label)
    if after and not run.exists():
        _copy_run(_folder(runs, name, _label(after, commit)), run)
    command = ["train", f"--config={file}", f"--data={source}", f"--out={run}", f"training.minutes={minutes}"]
    seconds = _timed_mlmt(command, _installed(commit, runs) if commit else None, run)

    recipe, summary = load_recipe(file, [], source=[str(source)]), read_json(run / "summary.json")
    scored = recipe.updated(data={"pairs": recipe.training.focus or recipe.data.pairs}).data
    row = {
        "hardware": hardware(),
        "minutes of the command": round(seconds / 60, 1),
        **load_recipe(run / "recipe.yaml").model.model_dump(include=SHOWN_SETTINGS),
        **{key: summary[key] for key in ("parameters", "steps", "best_step", "target_tokens", "dev_loss")},
        "search": summary.get("search"),
        "split": split,
        **_scores(run, scored, split),
    }
    if summary.get("search", PLAIN_SEARCH) != PLAIN_SEARCH:
        with TemporaryDirectory() as folder:
            plain = Path(shutil.copytree(run, Path(folder, "model"), ignore=shutil.ignore_patterns("checkpoints")))
            store_search(PLAIN_SEARCH, plain)
            row["with the plain search"] = _scores(plain, scored, split)
    print(label, row)
    stored = out / f"{name}.json"
    write_json(stored, results := (read_json(stored) if stored.exists() else {}) | {label: row})
    draw_budgets(results, f"{scored.pairs} {split} BLEU", stored.with_suffix(".png"))


def _label(minutes: float, commit: str | None) -> str:
    return f"{minutes:g} minutes" + (f" at {commit}" if commit else "")


def _folder(runs: Path, name: str, label: str) -> Path:
    return (runs / f"{name}-{label.replace(' ', '-')}").resolve()


def _clock(run: Path) -> Path:
    return run.with_name(f"{run.name}.seconds")


def _copy_run(finished: Path, run: Path) -> None:
    if not (finished / "summary.json").exists():
        raise typer.BadParameter(f"--after needs a finished run in {finished}. Run that budget first.")
    shutil.copyfile(_clock(finished), _clock(run))
    shutil.copytree(finished, run, ignore=shutil.ignore_patterns("summary.json"))  # or it would count as done


def _scores(model: Path, data: DataSettings, split: str) -> dict[str, Any]:
    scores = evaluate(str(model), data, Scoring(split, includes_trained=True))  # the whole published set
    return {
        **{metric: round(fmean(one[metric] for one in scores.values()), 2) for metric in ("bleu", "chrf")},
        "pairs": {
            pair: {"bleu": round(one["bleu"], 2), "chrf": round(one["chrf"], 2), "signature": one["signature"]}
            for pair, one in scores.items()
        },
    }


def _installed(commit: str, runs: Path) -> Path:
    """Return a folder with the commit's package. A mere checkout would take its templates from today's."""
    if not (folder := (runs / commit).resolve()).exists():
        runs.mkdir(parents=True, exist_ok=True)
        subprocess.run(["git", "archive", "--output", archive := folder.with_suffix(".zip"), commit], check=True)
        subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, archive], check=True)
    return folder


def _timed_mlmt(arguments: list[str], code: Path | None, run: Path) -> float:
    """Run the command, and return its seconds together with those of earlier attempts at the run."""
    clock = _clock(run)
    seconds, started = float(clock.read_text()) if clock.exists() else 0.0, perf_counter()
    if (run / "summary.json").exists():
        return seconds
    # With -P, the working directory's code does not hide that of the commit.
    program = [sys.executable, "-P", "-c", "from hf_mlmt.cli.main import main; main()"]
    try:
        subprocess.run([*program, *arguments], check=True, env=os.environ | ({"PYTHONPATH": str(code)} if code else {}))
    finally:
        clock.parent.mkdir(parents=True, exist_ok=True)
        clock.write_text(str(seconds := seconds + perf_counter() - started))
    return seconds


if __name__ == "__main__":
    typer.run(main)
