"""What dropping noisy pairs wins back, and what back-translation gains, on Multi30k from English into German."""

import random
import shutil
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.measuring import Options
from benchmarks.real_text import PAIR, SEED, STEPS, own_model
from hf_mlmt import load_corpus
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.commands.train import train
from hf_mlmt.data.noise import find_noise
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.settings.loading import data_settings, load_recipe

NOISE, PARALLEL, MINUTES = 0.2, 5000, (5, 12)
SEEDS = (SEED, SEED + 1, SEED + 2)  # for the clean corpus, where the difference is far under 1 BLEU


def write_corpus(folder: Path, sources: list[str], targets: list[str], dev_from: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for language, lines in zip(PAIR, (sources, targets), strict=True):
        (folder / f"train.{language}").write_text("".join(f"{line}\n" for line in lines))
        shutil.copyfile(dev_from / f"dev.{language}", folder / f"dev.{language}")
    return folder


def run(options: Options) -> dict[str, Any]:
    data, folder = options.data / "multi30k", options.runs / "little_data"
    english, german, french = ((data / f"train.{name}").read_text().splitlines() for name in ("en", "de", "fr"))

    def bleu(model: Path) -> float:
        return round(evaluate(str(model), data_settings(source=data), Scoring())[str(PAIR)]["bleu"], 2)

    def trained(name: str, source: Path, *settings: str) -> float:
        train(load_recipe(None, settings, source=[str(source)], pairs=str(PAIR)), folder / "runs" / name)
        return bleu(folder / "runs" / name)

    rng, spoiled = random.Random(0), german.copy()
    rows = rng.sample(range(len(german)), round(NOISE * len(german)))
    for number, row in enumerate(rows):  # misaligned, copied, and in the wrong language
        spoiled[row] = (rng.choice(german), english[row], french[row])[number % 3]
    noisy, steps = (
        write_corpus(folder / "noisy", english, spoiled, data),
        ("model.size=tiny", f"training.max_steps={STEPS}"),
    )
    dropped = _dropped(noisy)
    noise = {
        "clean": _with_mean([bleu(own_model(options, seed)) for seed in SEEDS]),
        "clean, all kept": _with_mean(
            [trained(f"clean-{seed}", data, *steps, "data.keep_noisy=true", f"training.seed={seed}") for seed in SEEDS]
        ),
        "noisy, all kept": trained("kept", noisy, *steps, "data.keep_noisy=true"),
        "noisy": trained("dropped", noisy, *steps),
        "share found": {
            kind: round(len(dropped & set(rows[number::3])) / len(rows[number::3]), 3)
            for number, kind in enumerate(["misaligned", "copied", "French"])
        },
        "good pairs dropped": len(dropped - set(rows)),
        "dropped of the clean corpus": len(_dropped(data)),
    }
    english, german = map(list, zip(*rng.sample(list(zip(english, german, strict=True)), len(german)), strict=True))
    small = write_corpus(folder / "small", english[:PARALLEL], german[:PARALLEL], data)
    (text := folder / "monolingual.de").write_text("".join(f"{line}\n" for line in german[PARALLEL:]))

    def compared(minutes: int) -> dict[str, float]:
        budget = f"training.minutes={minutes}"
        return {
            "parallel alone": trained(f"parallel-{minutes}", small, budget),
            "with monolingual text": trained(f"monolingual-{minutes}", small, budget, f"data.monolingual={text}"),
        }

    return {"noise": noise, "back-translation": {f"{minutes} minutes": compared(minutes) for minutes in MINUTES}}


def _with_mean(scores: list[float]) -> dict[str, Any]:
    return {"mean": round(fmean(scores), 2), "by seed": dict(zip(SEEDS, scores, strict=True))}


def _dropped(source: Path) -> set[int]:
    ((_, reasons),) = find_noise(load_corpus(source, str(PAIR))["train"])
    return {row for rows in reasons.values() for row in rows}
