"""What `mlmt shrink` keeps of a model's quality, and what it gains in speed and size.

python -m benchmarks.quality.shrinking --data FOLDER [PART]...
"""

import json
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.common.measuring import Result, cached, hardware, in_own_process, peak_mib
from benchmarks.common.multi30k import PAIR
from benchmarks.common.stock import T5_SMALL
from benchmarks.common.timed_run import is_finished, time_mlmt
from benchmarks.speed import shrunk
from benchmarks.speed.large_model import write_nllb_shape
from hf_mlmt.allocator import keep_freed_memory
from hf_mlmt.checkpoints.files import WEIGHTS
from hf_mlmt.checkpoints.text_encoder.xlm_r import XLM_R
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.commands.shrink import shrink
from hf_mlmt.data.corpus import load_corpus
from hf_mlmt.data.sampling import spread
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.settings.loading import data_settings, load_recipe
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.sources import as_source
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training.corpora.reading import trained_with

NEWS_PAIRS = "en:de,en:fr"
GALICIAN = Pair("gl", "en")
TED_PAIRS = "az:en,be:en,gl:en,pt:en,es:en,it:en"
# A text encoder has most of its model's weights, and far more than one pair needs.
KEEP = {"captions": 0.25, "news": 0.5, "text_encoder": 0.15, "large": 0.25}
TIMED_SENTENCES = 300
LARGE_TIMED_SENTENCES = 16
LARGE_SETTINGS = ["training.max_steps=2", "training.batch_tokens=512", "training.eval_sentences=2"]


@dataclass(frozen=True)
class Benchmark:
    data: Path
    runs: Path
    minutes: float
    translator: str
    encoder: str
    split: str
    rounds: int
    settings: list[str]
    whole: Path | None  # These two replace the models that the parts on speed would take.
    small: Path | None

    def mlmt(self, name: str, *arguments: object) -> Path:
        """Run `train` or `shrink` within the minutes, unless it is done already, and return the model's folder."""
        out = self.runs / name
        time_mlmt([*map(str, arguments), f"--out={out}", f"training.minutes={self.minutes:g}", *self.settings], out, {})
        return out

    def scored(self, model: Path | str, name: str, corpus: str, pairs: object, split: str | None = None) -> Result:
        """Return a model's scores at beam 5, with what its run has recorded."""
        split = split or self.split
        data = data_settings(source=self.data / corpus, pairs=str(pairs))
        scores = cached(self.runs / f"{name}.{split}.json", lambda: evaluate(str(model), data, Scoring(split)))
        result: Result = {
            "split": split,
            "pairs": {pair: {key: round(scores[pair][key], 2) for key in ("bleu", "chrf")} for pair in scores},
        }
        if isinstance(model, Path):
            summary = read_json(model / "summary.json")
            result |= {key: summary[key] for key in ("parameters", "steps", "train_seconds", "cut") if key in summary}
        return result

    def sources(self, corpus: str, pair: Pair, count: int) -> list[str]:
        split = load_corpus(self.data / corpus, str(pair))[self.split]
        return split.texts(spread(len(split), min(count, len(split))))[0]

    def models(self, whole: str, small: str) -> tuple[Path, Path]:
        """Return the two models to time, which must be there."""
        models = (self.whole or self.runs / whole, self.small or self.runs / small)
        for model in models:
            if not (model / "config.json").exists():
                raise typer.BadParameter(f"{model} has no model. Run its part first, or give --whole and --small.")
        return models


def captions(benchmark: Benchmark) -> Result:
    """Fine-tune on Multi30k, and then for as long again: shrink that, cut it at random, or train it on."""
    data = [f"--data={benchmark.data / 'multi30k'}", f"--pairs={PAIR}"]
    parent = benchmark.mlmt("captions/parent", "train", *data, f"training.init_from={benchmark.translator}")
    shrinking = ["shrink", parent, *data, f"--keep={KEEP['captions']}"]
    commands: dict[str, Sequence[object]] = {
        "shrunk": shrinking,
        "random": [*shrinking, "model.cut_by=random"],
        "whole": ["train", *data, f"training.init_from={parent}"],
    }
    models = {"parent": parent} | {name: benchmark.mlmt(f"captions/{name}", *words) for name, words in commands.items()}
    return {name: benchmark.scored(model, f"captions/{name}", "multi30k", PAIR) for name, model in models.items()}


def news(benchmark: Benchmark) -> Result:
    """Shrink with English text alone. A model from nothing gets the same translations of it, at no cost in time."""
    english = benchmark.data / "iwslt15/vi-en/train.en"
    options = [f"--pairs={NEWS_PAIRS}", f"--keep={KEEP['news']}", f"data.monolingual={english}"]
    small = benchmark.mlmt("news/shrunk", "shrink", benchmark.translator, *options)
    translated = [as_source(source).model_dump_json(exclude_none=True) for source in trained_with(str(small)).source]
    data = [f"--data={source}" for source in translated]
    new = benchmark.mlmt("news/from_nothing", "train", *data, f"--pairs={NEWS_PAIRS}")
    models: dict[str, Path | str] = {"whole": benchmark.translator, "shrunk": small, "from_nothing": new}
    # NTREX has only a test set.
    return {
        name: benchmark.scored(model, f"news/{name}", "ntrex", NEWS_PAIRS, "test") for name, model in models.items()
    }


def text_encoder(benchmark: Benchmark) -> Result:
    """Train from a text encoder and from nothing on several TED pairs, and shrink the first for Galician."""
    data = f"--data={benchmark.data / 'ted'}"
    training = ["train", data, f"--pairs={TED_PAIRS}", f"training.focus={GALICIAN}"]
    whole = benchmark.mlmt("text_encoder/whole", *training, f"training.init_from={benchmark.encoder}")
    shrinking = ["shrink", whole, data, f"--pairs={GALICIAN}", f"--keep={KEEP['text_encoder']}"]
    models = {
        "whole": whole,
        "shrunk": benchmark.mlmt("text_encoder/shrunk", *shrinking),
        "from_nothing": benchmark.mlmt("text_encoder/from_nothing", *training),
    }
    return {name: benchmark.scored(model, f"text_encoder/{name}", "ted", GALICIAN) for name, model in models.items()}


def large(benchmark: Benchmark) -> Result:
    """Shrink NLLB-600M's shape with random weights, with next to no healing. Only memory and size matter."""
    whole = benchmark.whole or benchmark.runs / "large/whole"
    small = benchmark.runs / "large/shrunk"
    if not (whole / WEIGHTS).exists():
        in_own_process(write_nllb_shape, whole)

    def measure() -> Result:
        if is_finished(small):
            raise typer.BadParameter(f"{small} is finished, so its memory cannot be measured. Delete it.")
        return in_own_process(_shrink_large, whole, small, benchmark.data / "multi30k")

    return cached(benchmark.runs / "large/memory.json", measure)


def _shrink_large(whole: Path, small: Path, data: Path) -> Result:
    keep_freed_memory()  # `mlmt` does this too.
    settings = [f"training.init_from={whole}", f"model.keep={KEEP['large']}", *LARGE_SETTINGS]
    summary = shrink(load_recipe(None, settings, source=[str(data)], pairs=str(PAIR)), small)
    assert summary is not None
    result: Result = {"peak MiB": peak_mib(), "stacks": summary["cut"]["stacks"]}
    for name, figures, folder in (("whole", "before", whole), ("shrunk", "after", small)):
        result[name] = {key: summary["comparison"][figures][key] for key in ("weights", "layer_weights")}
        result[name]["MB on disk"] = round((folder / WEIGHTS).stat().st_size / 1e6)
    return result


def captions_speed(benchmark: Benchmark) -> Result:
    sources = benchmark.sources("multi30k", PAIR, TIMED_SENTENCES)
    return shrunk.on_each_engine(
        *benchmark.models("captions/parent", "captions/shrunk"), PAIR, sources, benchmark.rounds
    )


def int8_speed(benchmark: Benchmark) -> Result:
    sources = benchmark.sources("multi30k", PAIR, TIMED_SENTENCES)
    return shrunk.against_stock(
        *benchmark.models("captions/parent", "captions/shrunk"), PAIR, sources, benchmark.rounds
    )


def text_encoder_speed(benchmark: Benchmark) -> Result:
    models = benchmark.models("text_encoder/whole", "text_encoder/shrunk")
    return shrunk.on_each_engine(
        *models, GALICIAN, benchmark.sources("ted", GALICIAN, TIMED_SENTENCES), benchmark.rounds
    )


def large_speed(benchmark: Benchmark) -> Result:
    sources = benchmark.sources("multi30k", PAIR, LARGE_TIMED_SENTENCES)
    return shrunk.at_fixed_length(*benchmark.models("large/whole", "large/shrunk"), PAIR, sources, benchmark.rounds)


_PARTS = (captions, captions_speed, int8_speed, news, text_encoder, text_encoder_speed, large, large_speed)
PARTS: dict[str, Callable[[Benchmark], Result]] = {part.__name__: part for part in _PARTS}


def main(
    data: Annotated[
        Path, typer.Option(help="The folder with multi30k/, iwslt15/, ntrex/ and ted/.", exists=True, file_okay=False)
    ],
    parts: Annotated[list[str] | None, typer.Argument(help=f"By default all: {', '.join(PARTS)}.")] = None,
    minutes: Annotated[float, typer.Option(help="The budget of each training and each shrinking.")] = 60,
    translator: Annotated[str, typer.Option(help="The pretrained model's folder or Hub id.")] = T5_SMALL,
    encoder: Annotated[str, typer.Option(help="The text encoder's folder or Hub id.")] = XLM_R,
    split: str = "test",
    rounds: Annotated[int, typer.Option(min=1, help="The number of rounds of each timing.")] = 3,
    setting: Annotated[list[str] | None, typer.Option(help="A further setting of each run.")] = None,
    whole: Annotated[Path | None, typer.Option(help="Another whole model, for `large` or a part on speed.")] = None,
    small: Annotated[Path | None, typer.Option(help="Another shrunk model, for a part on speed.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for shrinking.json.")] = Path("runs/benchmarks/results"),
    runs: Annotated[Path, typer.Option(help="The folder for models.")] = Path("runs/benchmarks/shrinking"),
) -> None:
    """Train, shrink, score and time. Nothing else should run on the machine meanwhile. Only timings are done twice."""
    for name in parts or ():
        if name not in PARTS:
            raise typer.BadParameter(f"There is no part '{name}'. The choices are: {', '.join(PARTS)}.")
    keep_freed_memory()
    warnings.simplefilter("ignore", TranslationWarning)
    runs = runs.resolve() / f"{minutes:g}-minutes"
    benchmark = Benchmark(
        data.resolve(), runs, minutes, translator, encoder, split, rounds, setting or [], whole, small
    )
    file = out / "shrinking.json"
    for name in parts or PARTS:
        result = {name: {"hardware": hardware(), "minutes": minutes, **PARTS[name](benchmark)}}
        print(json.dumps(result, indent=1), flush=True)
        write_json(file, (read_json(file) if file.exists() else {}) | result)


if __name__ == "__main__":
    typer.run(main)
