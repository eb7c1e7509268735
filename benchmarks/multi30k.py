"""Smaller and noisier corpora that are made of Multi30k, from English into German."""

import random
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import Options
from benchmarks.real_text import PAIR
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.commands.train import train
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.settings.loading import data_settings, load_recipe

NOISE, PARALLEL = 0.2, 5000
KINDS = ("misaligned", "copied", "French")


@dataclass(frozen=True)
class Corpora:
    noisy: Path
    spoiled_rows: dict[str, set[int]]  # of the noisy corpus, by kind
    small: Path
    monolingual: Path  # the German side of what the small corpus leaves out


def write_corpora(options: Options) -> Corpora:
    data, folder, rng = options.data / "multi30k", options.runs / "multi30k", random.Random(0)
    english, german, french = ((data / f"train.{name}").read_text().splitlines() for name in ("en", "de", "fr"))
    spoiled, rows = german.copy(), rng.sample(range(len(german)), round(NOISE * len(german)))
    for number, row in enumerate(rows):
        spoiled[row] = (rng.choice(german), english[row], french[row])[number % len(KINDS)]
    noisy = write_corpus(folder / "noisy", english, spoiled, data)

    english, german = map(list, zip(*rng.sample(list(zip(english, german, strict=True)), len(german)), strict=True))
    small = write_corpus(folder / "small", english[:PARALLEL], german[:PARALLEL], data)
    (text := folder / "monolingual.de").write_text("".join(f"{line}\n" for line in german[PARALLEL:]))
    return Corpora(noisy, {kind: set(rows[number :: len(KINDS)]) for number, kind in enumerate(KINDS)}, small, text)


def write_corpus(folder: Path, sources: list[str], targets: list[str], dev_from: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for language, lines in zip(PAIR, (sources, targets), strict=True):
        (folder / f"train.{language}").write_text("".join(f"{line}\n" for line in lines))
        shutil.copyfile(dev_from / f"dev.{language}", folder / f"dev.{language}")
    return folder


def trained_bleu(options: Options, name: str, source: Path, *settings: str) -> float:
    """Train a run of this name on the corpus, and return its BLEU on Multi30k's test set."""
    train(load_recipe(None, settings, source=[str(source)], pairs=str(PAIR)), out := options.runs / name)
    return bleu_of(options, out)


def bleu_of(options: Options, model: Path) -> float:
    scores = evaluate(str(model), data_settings(source=options.data / "multi30k"), Scoring())
    return round(scores[str(PAIR)]["bleu"], 2)
