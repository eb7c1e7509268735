"""Training from a text encoder, against training from nothing for as long.

python -m benchmarks.quality.text_encoder --data FOLDER [PART]...
"""

import json
import math
import shutil
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from sacremoses import MosesTokenizer

from benchmarks.common.measuring import Options, Result, cached, hardware
from benchmarks.common.timed_run import is_finished, time_mlmt
from benchmarks.common.workload import write_lines
from benchmarks.speed import states_memory
from hf_mlmt.checkpoints.text_encoder.xlm_r import XLM_R
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.data.corpus import load_corpus
from hf_mlmt.evaluation.given import file_name
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.defaults.text_encoder import ENCODING_SHARE
from hf_mlmt.settings.languages import base_language
from hf_mlmt.settings.loading import data_settings, find_recipe, load_recipe
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.versions import read_json, write_json

LONG_RECIPE = "budgets/text_encoder"
TED = ("ted", "ted_more")
CONTROL = "_from_nothing"  # This ends the name of a part's control.
UNSEEN_LINES = 300
RECORDED_SUMMARY = ("parameters", "steps", "best_step", "target_tokens", "train_seconds", "dev_loss", "search")
RECORDED_SETTINGS = {
    "model": {"d_model", "encoder_layers", "decoder_layers", "decoder_ffn_dim", "vocab_size", "dropout", "plan"},
    "training": {
        *("init_from", "minutes", "precision", "batch_tokens", "learning_rate", "seed", "lora_rank"),
        *("frozen_layers", "unfreeze_at", "encoder_learning_rate", "cache_states", "encoded_tokens"),
    },
}


@dataclass(frozen=True)
class Training:
    """One `mlmt train`. Its focus is scored, or without one all its pairs."""

    corpora: tuple[str, ...]  # The first has the dev and test sets.
    pairs: str
    focus: str | None
    minutes: float
    from_encoder: bool = True
    recipe: str | None = None
    is_also_tokenized: bool = False  # whether it is scored as the papers score TED too


def _trainings() -> dict[str, Training]:
    recipe = load_recipe(find_recipe(LONG_RECIPE))
    into_english = Training(TED, str(recipe.data.pairs), recipe.training.focus, 20, is_also_tokenized=True)
    compared = {
        "into_english": into_english,
        # Every further target takes a share of a small decoder, so only Galician's two closest relatives join.
        "out_of_english": Training(TED, "en:az,en:be,en:gl,en:pt,en:es", "en:az,en:be,en:gl", 20),
        "unread": Training(("oldi_seed",), "all:en", None, 20),
    }
    trainings = {}
    for name, training in compared.items():
        trainings[name] = training
        trainings[name + CONTROL] = replace(training, from_encoder=False)
    assert recipe.training.minutes
    return trainings | {"long": replace(into_english, minutes=recipe.training.minutes, recipe=LONG_RECIPE)}


TRAININGS = _trainings()
PARTS = [*TRAININGS, "unseen_sources", "memory"]


@dataclass(frozen=True)
class Benchmark:
    data: Path
    runs: Path
    encoder: str
    long_minutes: float
    split: str
    settings: list[str]
    keeps_states: bool
    counts_encoding_apart: bool = False

    def training(self, name: str) -> Training:
        return replace(TRAININGS[name], minutes=self.long_minutes) if name == "long" else TRAININGS[name]

    def folder(self, name: str) -> Path:
        """Return the folder with a part's `model` and its translations."""
        return (self.runs / f"{name}-{self.training(name).minutes:g}-minutes").resolve()

    def scoring(self) -> Scoring:
        # Published figures are on the whole test set, so lines that are also in train stay in.
        return Scoring(self.split, includes_trained=True)

    def scored_data(self, name: str, **settings: object) -> DataSettings:
        training = self.training(name)
        return data_settings(source=self.data / training.corpora[0], pairs=training.focus or training.pairs, **settings)


def main(
    data: Annotated[
        Path, typer.Option(help="The folder with ted/, ted_more/, oldi_seed/ and ntrex/.", exists=True, file_okay=False)
    ],
    parts: Annotated[list[str] | None, typer.Argument(help=f"By default all: {', '.join(PARTS)}.")] = None,
    minutes: Annotated[float, typer.Option(help="The budget of the part `long`.")] = TRAININGS["long"].minutes,
    model_of: Annotated[str, typer.Option(help="The part whose model `unseen_sources` scores.")] = "into_english",
    encoder: Annotated[str, typer.Option(help="The text encoder's folder or Hub id.")] = XLM_R,
    split: str = "test",
    setting: Annotated[list[str] | None, typer.Option(help="A further setting of each training.")] = None,
    keep_states: Annotated[bool, typer.Option(help="Keep each run's cache of states.")] = False,
    encoding_apart: Annotated[
        bool, typer.Option(help="Add the time for encoding to the minutes, as on a CPU without native bfloat16.")
    ] = False,
    out: Annotated[Path, typer.Option(help="The folder for text_encoder.json.")] = Path("runs/benchmarks/results"),
    runs: Annotated[Path, typer.Option(help="The folder for models.")] = Path("runs/benchmarks/text_encoder"),
) -> None:
    """Train and score. Nothing else should run on the machine meanwhile. What is done already is not done again."""
    parts = parts or PARTS
    for name in parts:
        if name not in PARTS:
            raise typer.BadParameter(f"There is no part '{name}'. The choices are: {', '.join(PARTS)}.")
    if model_of not in ("into_english", "long"):
        raise typer.BadParameter("--model-of is into_english or long.")
    warnings.simplefilter("ignore", TranslationWarning)
    benchmark = Benchmark(data.resolve(), runs, encoder, minutes, split, setting or [], keep_states, encoding_apart)
    file = out / "text_encoder.json"
    for name in parts:
        if name == "memory":
            _record(file, name, cached(runs / "memory.json", lambda: _memory(benchmark)))
        elif name == "unseen_sources":
            _record(file, name, _unseen_sources(benchmark, model_of))
        else:
            _record(file, name, _train(benchmark, name) | _score(benchmark, name))
            _record_comparison(file, benchmark, name.removesuffix(CONTROL))


def into_english_model(options: Options) -> Path:
    """Return the model of the part `into_english`, which another benchmark uses too."""
    runs = options.runs / "text_encoder"
    benchmark = Benchmark(options.data.resolve(), runs, XLM_R, TRAININGS["long"].minutes, "test", [], False)
    _train(benchmark, "into_english")
    return benchmark.folder("into_english") / "model"


def _record(file: Path, name: str, result: Result) -> None:
    print(json.dumps({name: result}, indent=1), flush=True)
    results = read_json(file) if file.exists() else {}
    write_json(file, results | {name: result})


def _arguments(benchmark: Benchmark, training: Training) -> list[str]:
    """Return what follows `mlmt train`, apart from the folders."""
    if training.recipe:
        arguments = [f"--config={training.recipe}"]
    else:
        arguments = [f"--pairs={training.pairs}"]
        if training.focus:
            arguments.append(f"training.focus={training.focus}")
    minutes = training.minutes
    if training.from_encoder:
        arguments.append(f"training.init_from={benchmark.encoder}")
        if benchmark.counts_encoding_apart:
            minutes = math.floor(minutes / (1 - ENCODING_SHARE))
    return [*arguments, f"training.minutes={minutes:g}", *benchmark.settings]


def _train(benchmark: Benchmark, name: str) -> Result:
    """Train with an empty cache, so that the time includes reading and encoding the corpus."""
    training = benchmark.training(name)
    folder = benchmark.folder(name)
    model = folder / "model"
    cache = folder / "cache"
    arguments = _arguments(benchmark, training)

    def measure() -> Result:
        sources = [f"--data={benchmark.data / corpus}" for corpus in training.corpora]
        command = ["train", *sources, f"--out={model}", *arguments]
        seconds = time_mlmt(command, model, {"HF_DATASETS_CACHE": str(cache)})
        summary = read_json(model / "summary.json")
        return {
            "hardware": hardware(),
            "corpora": training.corpora,
            "arguments": arguments,
            "minutes of the command": round(seconds / 60, 1),
            **{key: summary.get(key) for key in RECORDED_SUMMARY},
            "resumed": bool(summary["resumed_from_step"]),
            "MiB of states": round(states_memory.states_bytes(cache) / 2**20),
            **load_recipe(model / "recipe.yaml").model_dump(include=RECORDED_SETTINGS, exclude_none=True),
        }

    result = cached(folder / "training.json", measure)
    if result["arguments"] != arguments:
        raise typer.BadParameter(f"{folder} was trained with {' '.join(result['arguments'])}. Name other --runs.")
    if not benchmark.keeps_states:
        shutil.rmtree(cache, ignore_errors=True)
    return result


def _score(benchmark: Benchmark, name: str) -> Result:
    folder = benchmark.folder(name)
    translations = folder / benchmark.split
    scores = _translate(folder / "model", benchmark.scored_data(name), benchmark.scoring(), translations)
    result = {"split": benchmark.split, "natural": _rounded(scores)}
    if benchmark.training(name).is_also_tokenized:
        tokenized = folder / f"{benchmark.split}-tokenized"
        _tokenize(translations, [Pair(*pair.split(":")) for pair in scores], tokenized)
        released = benchmark.scored_data(name, detokenize=False)
        result["tokenized"] = _rounded(evaluate(str(tokenized), released, benchmark.scoring()))
    return result


def _translate(model: Path, data: DataSettings, scoring: Scoring, output: Path) -> dict[str, Result]:
    """Return each pair's scores. The model translates only if `output` does not hold its translations yet."""
    # The scores are written first, so they alone do not show that the translations are complete.
    return cached(output.with_suffix(".json"), lambda: evaluate(str(model), data, scoring, output=output))


def _tokenize(translations: Path, pairs: list[Pair], output: Path) -> None:
    """Write the translations as Moses tokenises and escapes them, like TED's released references."""
    output.mkdir(exist_ok=True)
    for pair in pairs:
        name = file_name(pair, "translation")
        lines = (translations / name).read_text(encoding="utf-8").split("\n")[:-1]
        tokenizer = MosesTokenizer(pair.tgt)
        write_lines(output / name, [tokenizer.tokenize(line, return_str=True) for line in lines])


def _rounded(scores: dict[str, Result]) -> Result:
    pairs = {}
    for pair, pair_scores in scores.items():
        pairs[pair] = {
            "bleu": round(pair_scores["bleu"], 2),
            "chrf": round(pair_scores["chrf"], 2),
            "sentences": pair_scores["sentences"],
            "signature": pair_scores["signature"],
        }
    means = {metric: round(fmean(pair[metric] for pair in scores.values()), 2) for metric in ("bleu", "chrf")}
    return means | {"pairs": pairs}


def _record_comparison(file: Path, benchmark: Benchmark, name: str) -> None:
    """Record the paired bootstrap's p-values, once both a part and its control have been scored."""
    if name + CONTROL not in TRAININGS:
        return
    translations = benchmark.folder(name) / benchmark.split
    control = benchmark.folder(name + CONTROL) / benchmark.split
    if not all(folder.with_suffix(".json").exists() for folder in (translations, control)):
        return
    scores = evaluate(str(translations), benchmark.scored_data(name), benchmark.scoring(), against=str(control))
    tests = {}
    for pair, pair_scores in scores.items():
        tests[pair] = {key: round(pair_scores["against"][key], 4) for key in ("bleu_p", "chrf_p")}
    _record(file, f"{name}_significance", tests)


def _unseen_sources(benchmark: Benchmark, part: str) -> Result:
    """Score a model on the news of every language that it was not trained on, in any of its varieties."""
    folder = benchmark.folder(part)
    model = folder / "model"
    if not is_finished(model):
        raise typer.BadParameter(f"unseen_sources needs a finished run in {model}. Run the part {part} first.")
    trained = {base_language(source) for source in read_json(model / "config.json")["source_languages"]}
    ntrex = benchmark.data / "ntrex"
    pairs = [str(pair) for pair in load_corpus(ntrex, "all:en")["test"].pairs if base_language(pair.src) not in trained]
    data = data_settings(source=ntrex, pairs=",".join(pairs))
    scores = _translate(model, data, Scoring(sentences=UNSEEN_LINES), folder / "unseen")
    return {"model": part, "minutes": benchmark.training(part).minutes, "natural": _rounded(scores)}


def _memory(benchmark: Benchmark) -> Result:
    corpora = states_memory.measure(benchmark.data / "ted", benchmark.encoder, benchmark.runs)
    return {"hardware": hardware(), "corpora": corpora}


if __name__ == "__main__":
    typer.run(main)
