"""Multi30k from English into German: smaller and noisier corpora that are made of it, and runs on them."""

import random
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common.measuring import Options
from benchmarks.common.workload import write_lines
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.commands.train import train
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.settings.loading import data_settings, load_recipe
from hf_mlmt.settings.pairs import Pair

PAIR = Pair("en", "de")
SEED = 42
TINY_MODEL = ["model.size=tiny", "training.max_steps=1500"]  # This takes about three minutes on two cores.
NOISE_SHARE = 0.2
NOISE_KINDS = ("misaligned", "copied", "French")
PARALLEL_PAIRS = 5000


@dataclass(frozen=True)
class Corpora:
    noisy: Path
    spoiled_rows: dict[str, set[int]]  # the noisy corpus's rows with each kind of noise
    small: Path
    monolingual: Path  # the German side of the pairs that the small corpus leaves out


def training_lines(options: Options, language: str) -> list[str]:
    return (options.data / f"multi30k/train.{language}").read_text(encoding="utf-8").splitlines()


def write_corpus(options: Options, folder: Path, sources: list[str], targets: list[str]) -> Path:
    """Write a corpus with these training pairs and Multi30k's dev set, and return its folder."""
    folder.mkdir(parents=True, exist_ok=True)
    write_lines(folder / f"train.{PAIR.src}", sources)
    write_lines(folder / f"train.{PAIR.tgt}", targets)
    for language in PAIR:
        shutil.copyfile(options.data / f"multi30k/dev.{language}", folder / f"dev.{language}")
    return folder


def write_corpora(options: Options) -> Corpora:
    folder = options.runs / "multi30k"
    english = training_lines(options, "en")
    german = training_lines(options, "de")
    french = training_lines(options, "fr")
    rng = random.Random(0)

    noisy_german = german.copy()
    spoiled_rows: dict[str, set[int]] = {kind: set() for kind in NOISE_KINDS}
    rows = rng.sample(range(len(german)), round(NOISE_SHARE * len(german)))
    for number, row in enumerate(rows):
        kind = NOISE_KINDS[number % len(NOISE_KINDS)]
        replacements = {"misaligned": rng.choice(german), "copied": english[row], "French": french[row]}
        noisy_german[row] = replacements[kind]
        spoiled_rows[kind].add(row)
    noisy = write_corpus(options, folder / "noisy", english, noisy_german)

    shuffled_rows = rng.sample(range(len(german)), len(german))
    parallel_rows = shuffled_rows[:PARALLEL_PAIRS]
    sources = [english[row] for row in parallel_rows]
    targets = [german[row] for row in parallel_rows]
    small = write_corpus(options, folder / "small", sources, targets)
    monolingual = folder / "monolingual.de"
    write_lines(monolingual, [german[row] for row in shuffled_rows[PARALLEL_PAIRS:]])
    return Corpora(noisy, spoiled_rows, small, monolingual)


def train_run(options: Options, name: str, source: Path, settings: list[str]) -> Path:
    """Train the run of this name, unless it is done already, and return its folder."""
    out = options.runs / name
    train(load_recipe(None, settings, source=[str(source)], pairs=str(PAIR)), out)
    return out


def tiny_model(options: Options, seed: int = SEED, copy_share: float | None = None) -> Path:
    """Return a model that is trained on the whole corpus. Several benchmarks share it."""
    settings = [*TINY_MODEL, f"training.seed={seed}"]
    if copy_share is not None:
        settings.append(f"training.copy_share={copy_share}")
    return train_run(options, f"real_text/{seed}-{copy_share}", options.data / "multi30k", settings)


def scores_on_test(options: Options, model: Path) -> dict[str, float]:
    scores = evaluate(str(model), data_settings(source=options.data / "multi30k"), Scoring())[str(PAIR)]
    return {metric: round(scores[metric], 2) for metric in ("bleu", "chrf")}
