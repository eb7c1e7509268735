"""What dropping noisy pairs wins back, and what it costs a clean corpus, on Multi30k from English into German."""

from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.measuring import Options
from benchmarks.multi30k import trained_bleu, write_corpora
from benchmarks.real_text import PAIR, SEED, STEPS
from hf_mlmt import load_corpus
from hf_mlmt.data.noise import find_noise

SEEDS = (SEED, SEED + 1, SEED + 2)  # for the clean corpus, where the difference is far under 1 BLEU
KEEP = "data.keep_noisy=true"


def run(options: Options) -> dict[str, Any]:
    clean, corpora = options.data / "multi30k", write_corpora(options)

    def bleu(name: str, source: Path, *own: str, seed: int = SEED) -> float:
        settings = ["model.size=tiny", f"training.max_steps={STEPS}", f"training.seed={seed}", *own]
        return trained_bleu(options, f"noise/{name}-{seed}", source, *settings)

    def in_each_seed(name: str, *own: str) -> dict[str, Any]:
        scores = {seed: bleu(name, clean, *own, seed=seed) for seed in SEEDS}
        return {"mean": round(fmean(scores.values()), 2), "by seed": scores}

    dropped, spoiled = _dropped(corpora.noisy), corpora.spoiled_rows
    return {
        "clean": in_each_seed("clean"),
        "clean, all kept": in_each_seed("clean-kept", KEEP),
        "noisy, all kept": bleu("noisy-kept", corpora.noisy, KEEP),
        "noisy": bleu("noisy", corpora.noisy),
        "share found": {kind: round(len(dropped & rows) / len(rows), 3) for kind, rows in spoiled.items()},
        "good pairs dropped": len(dropped.difference(*spoiled.values())),
        "dropped of the clean corpus": len(_dropped(clean)),
    }


def _dropped(source: Path) -> set[int]:
    ((_, reasons),) = find_noise(load_corpus(source, str(PAIR))["train"])
    return {row for rows in reasons.values() for row in rows}
