"""What back-translation gains in equal time, if most of Multi30k's German side is monolingual text."""

from benchmarks.common.measuring import Options, Result
from benchmarks.common.multi30k import scores_on_test, train_run, write_corpora

BUDGETS = (5, 12)  # minutes


def run(options: Options) -> Result:
    corpora = write_corpora(options)

    def bleu(name: str, settings: list[str]) -> float:
        model = train_run(options, f"back_translation/{name}", corpora.small, settings)
        return scores_on_test(options, model)["bleu"]

    result = {}
    for minutes in BUDGETS:
        budget = f"training.minutes={minutes}"
        monolingual = f"data.monolingual={corpora.monolingual}"
        result[f"{minutes} minutes"] = {
            "parallel alone": bleu(f"parallel-{minutes}", [budget]),
            "with monolingual text": bleu(f"monolingual-{minutes}", [budget, monolingual]),
        }
    return result
