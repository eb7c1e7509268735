"""What back-translation gains at equal time, if most of Multi30k's German side is monolingual text."""

from typing import Any

from benchmarks.measuring import Options
from benchmarks.multi30k import trained_bleu, write_corpora

MINUTES = (5, 12)


def run(options: Options) -> dict[str, Any]:
    corpora = write_corpora(options)

    def bleu(name: str, minutes: int, *own: str) -> float:
        settings = [f"training.minutes={minutes}", *own]
        return trained_bleu(options, f"back_translation/{name}-{minutes}", corpora.small, *settings)

    return {
        f"{minutes} minutes": {
            "parallel alone": bleu("parallel", minutes),
            "with monolingual text": bleu("monolingual", minutes, f"data.monolingual={corpora.monolingual}"),
        }
        for minutes in MINUTES
    }
