"""What dropping noisy pairs wins back, and what it costs a clean corpus, on Multi30k from English into German."""

from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.measuring import Options
from benchmarks.multi30k import bleu_of, trained_bleu, write_corpora
from benchmarks.real_text import PAIR, SEED, STEPS, own_model
from hf_mlmt import load_corpus
from hf_mlmt.data.filters.noise import find_noise

SEEDS = (SEED, SEED + 1, SEED + 2)  # for the clean corpus, where the difference is far under 1 BLEU
KEEP = "data.keep_noisy=true"


def run(options: Options) -> dict[str, Any]:
    clean, corpora = options.data / "multi30k", write_corpora(options)

    def bleu(name: str, source: Path, *own: str, seed: int = SEED) -> float:
        settings = ["model.size=tiny", f"training.max_steps={STEPS}", f"training.seed={seed}", *own]
        return trained_bleu(options, f"noise/{name}-{seed}", source, *settings)

    dropped, spoiled = _dropped(corpora.noisy), corpora.spoiled_rows
    return {
        "clean": _with_mean({seed: bleu_of(options, own_model(options, seed)) for seed in SEEDS}),
        "clean, all kept": _with_mean({seed: bleu("clean-kept", clean, KEEP, seed=seed) for seed in SEEDS}),
        "noisy, all kept": bleu("noisy-kept", corpora.noisy, KEEP),
        "noisy": bleu("noisy", corpora.noisy),
        "share found": {kind: round(len(dropped & rows) / len(rows), 3) for kind, rows in spoiled.items()},
        "good pairs dropped": len(dropped.difference(*spoiled.values())),
        "dropped of the clean corpus": len(_dropped(clean)),
    }


def _with_mean(scores: dict[int, float]) -> dict[str, Any]:
    return {"mean": round(fmean(scores.values()), 2), "by seed": scores}


def _dropped(source: Path) -> set[int]:
    ((_, reasons),) = find_noise(load_corpus(source, str(PAIR))["train"])
    return {row for rows in reasons.values() for row in rows}
