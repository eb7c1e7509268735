"""`python -m benchmarks --data FOLDER [NAME]...`"""

import json
import warnings
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer
from transformers.utils.logging import disable_progress_bar

from benchmarks.measuring import Options, hardware
from benchmarks.plot import draw_fine_tuning, draw_quality
from hf_mlmt.allocator import keep_freed_memory
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.storage.versions import write_json

NAMES = (
    "training",
    "memory",
    "routing",
    "quality",
    "importance",
    "decoding",
    "real_text",
    "markup",
    "trimming",
    "files",
    "noise",
    "back_translation",
    "defaults",
    "scale",
    "fine_tuning",
    "large_model",
    "helpers",
)


def main(
    data: Annotated[
        Path,
        typer.Option(help="Holds the corpora ted/, ntrex/ and multi30k/, and transfer/.", exists=True, file_okay=False),
    ],
    names: Annotated[list[str] | None, typer.Argument(help=f"By default all: {', '.join(NAMES)}.")] = None,
    out: Annotated[Path, typer.Option(help="Gets NAME.json, and the plot.")] = Path("runs/benchmarks/results"),
    runs: Annotated[Path, typer.Option(help="Keeps the trained models and the toolkits.")] = Path("runs/benchmarks"),
    repeats: Annotated[int, typer.Option(min=1, help="Rounds of each short comparison.")] = 5,
) -> None:
    """Run the benchmarks. Nothing else should run on the machine meanwhile."""
    if wrong := set(names or ()) - set(NAMES):
        raise typer.BadParameter(f"No benchmark '{wrong.pop()}'. The choices are: {', '.join(NAMES)}.")
    keep_freed_memory()  # as `mlmt` does, and here for stock Marian too
    disable_progress_bar()
    warnings.simplefilter("ignore", TranslationWarning)  # expected of the early snapshots
    for name in names or NAMES:
        result = {"hardware": hardware(), **import_module(f"benchmarks.{name}").run(Options(data, runs, repeats))}
        print(json.dumps({name: result}, indent=1, default=str), flush=True)  # first, in case the file fails
        write_json(out / f"{name}.json", result)
        if name == "quality":
            draw_quality(result["curves"], out / "quality.png")
        if name == "fine_tuning":
            draw_fine_tuning(result, out / "fine_tuning.png")


if __name__ == "__main__":
    typer.run(main)
