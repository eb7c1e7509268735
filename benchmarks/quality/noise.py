"""What dropping noisy pairs wins back, and what it costs a clean corpus, on Multi30k from English into German."""

from pathlib import Path
from statistics import fmean

from benchmarks.common.measuring import Options, Result
from benchmarks.common.multi30k import PAIR, SEED, TINY_MODEL, scores_on_test, tiny_model, train_run, write_corpora
from hf_mlmt import load_corpus
from hf_mlmt.data.filters.noise import find_noise

CLEAN_SEEDS = (SEED, SEED + 1, SEED + 2)  # On the clean corpus, the difference is too small for one seed to show.
KEEP_NOISY = "data.keep_noisy=true"


def run(options: Options) -> Result:
    clean = options.data / "multi30k"
    corpora = write_corpora(options)

    def bleu(name: str, source: Path, seed: int, *settings: str) -> float:
        model = train_run(options, f"noise/{name}-{seed}", source, [*TINY_MODEL, f"training.seed={seed}", *settings])
        return scores_on_test(options, model)["bleu"]

    clean_filtered = {seed: scores_on_test(options, tiny_model(options, seed))["bleu"] for seed in CLEAN_SEEDS}
    clean_kept = {seed: bleu("clean-kept", clean, seed, KEEP_NOISY) for seed in CLEAN_SEEDS}
    dropped = _dropped_rows(corpora.noisy)
    share_found = {kind: round(len(dropped & rows) / len(rows), 3) for kind, rows in corpora.spoiled_rows.items()}
    return {
        "clean": _with_mean(clean_filtered),
        "clean, all kept": _with_mean(clean_kept),
        "noisy, all kept": bleu("noisy-kept", corpora.noisy, SEED, KEEP_NOISY),
        "noisy": bleu("noisy", corpora.noisy, SEED),
        "share found": share_found,
        "good pairs dropped": len(dropped.difference(*corpora.spoiled_rows.values())),
        "dropped of the clean corpus": len(_dropped_rows(clean)),
    }


def _with_mean(bleu_by_seed: dict[int, float]) -> Result:
    return {"mean": round(fmean(bleu_by_seed.values()), 2), "by seed": bleu_by_seed}


def _dropped_rows(source: Path) -> set[int]:
    [(_, rows_by_reason)] = find_noise(load_corpus(source, str(PAIR))["train"])
    return {row for rows in rows_by_reason.values() for row in rows}
