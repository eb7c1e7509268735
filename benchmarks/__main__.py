"""`python -m benchmarks --data FOLDER [NAME]...`"""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from transformers.utils.logging import disable_progress_bar

from benchmarks.common.measuring import Options, Result, hardware
from benchmarks.plot import draw_fine_tuning, draw_quality
from benchmarks.quality import (
    back_translation,
    confidence,
    defaults,
    fine_tuning,
    glossary,
    helpers,
    low_rank,
    noise,
    real_text,
    source_parts,
    time_to_quality,
    trimming,
)
from benchmarks.speed import (
    decoding,
    documents,
    files,
    fixed_shapes,
    host,
    importance,
    large_model,
    markup,
    memory,
    routing,
    scale,
    serving,
    step_memory,
    training,
)
from hf_mlmt.allocator import keep_freed_memory
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.storage.versions import write_json

BENCHMARKS: dict[str, Callable[[Options], Result]] = {
    "training": training.run,
    "host": host.run,
    "memory": memory.run,
    "routing": routing.run,
    "fixed_shapes": fixed_shapes.run,
    "quality": time_to_quality.run,
    "importance": importance.run,
    "decoding": decoding.run,
    "real_text": real_text.run,
    "markup": markup.run,
    "trimming": trimming.run,
    "files": files.run,
    "noise": noise.run,
    "back_translation": back_translation.run,
    "defaults": defaults.run,
    "scale": scale.run,
    "fine_tuning": fine_tuning.run,
    "large_model": large_model.run,
    "low_rank": low_rank.run,
    "step_memory": step_memory.run,
    "helpers": helpers.run,
    "source_parts": source_parts.run,
    "documents": documents.run,
    "serving": serving.run,
    "glossary": glossary.run,
    "confidence": confidence.run,
}
CHOICES = ", ".join(BENCHMARKS)


def main(
    data: Annotated[
        Path,
        typer.Option(help="The folder with ted/, ntrex/, multi30k/ and transfer/.", exists=True, file_okay=False),
    ],
    names: Annotated[list[str] | None, typer.Argument(help=f"By default all: {CHOICES}.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for NAME.json and plots.")] = Path("runs/benchmarks/results"),
    runs: Annotated[Path, typer.Option(help="The folder for trained models and toolkits.")] = Path("runs/benchmarks"),
    repeats: Annotated[int, typer.Option(min=1, help="The number of rounds of each short comparison.")] = 5,
) -> None:
    """Run the benchmarks. Nothing else should run on the machine meanwhile."""
    names = names or list(BENCHMARKS)
    for name in names:
        if name not in BENCHMARKS:
            raise typer.BadParameter(f"There is no benchmark '{name}'. The choices are: {CHOICES}.")

    keep_freed_memory()  # `mlmt` does this, so stock Marian gets it too.
    disable_progress_bar()
    warnings.simplefilter("ignore", TranslationWarning)  # Barely trained models make faulty translations.
    options = Options(data, runs, repeats)
    for name in names:
        result = {"hardware": hardware(), **BENCHMARKS[name](options)}
        # Print first, so that the result is not lost if its file cannot be written.
        print(json.dumps({name: result}, indent=1, default=str), flush=True)
        write_json(out / f"{name}.json", result)
        if name == "quality":
            draw_quality(result["curves"], out / "quality.png")
        if name == "fine_tuning":
            draw_fine_tuning(result, out / "fine_tuning.png")


if __name__ == "__main__":
    typer.run(main)
