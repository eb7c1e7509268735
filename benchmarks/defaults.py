"""What each default adds on a very small corpus, at equal time: a twentieth of Multi30k, from English into German."""

from typing import Any

from benchmarks.measuring import Options
from benchmarks.multi30k import write_corpus
from benchmarks.real_text import PAIR
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.commands.train import train
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.settings.loading import data_settings, load_recipe

EVERY, MINUTES = 20, 2
UNSAMPLED = ["training.softmax_samples=0", "training.subword_dropout=0", "training.reversed_share=0"]
ROWS = {
    "1,000 pieces": ["model.vocab_size=1000", *UNSAMPLED],
    "the default vocabulary": UNSAMPLED,
    "and subword sampling": ["training.softmax_samples=0", "training.reversed_share=0"],
    "and the sampled softmax": ["training.reversed_share=0"],
    "and both directions": ["training.reversed_share=0.5"],
}


def run(options: Options) -> dict[str, Any]:
    data, folder, found = options.data / "multi30k", options.runs / "defaults", {}
    sources, targets = ((data / f"train.{name}").read_text().splitlines()[EVERY - 1 :: EVERY] for name in PAIR)
    corpus = write_corpus(folder / "corpus", sources, targets, data)
    for number, (name, own) in enumerate(ROWS.items()):
        settings = [*own, f"training.minutes={MINUTES}"]
        summary = train(load_recipe(None, settings, source=[str(corpus)], pairs=str(PAIR)), out := folder / str(number))
        scores = evaluate(str(out), data_settings(source=data), Scoring())[str(PAIR)]
        found[name] = {
            "settings": settings,
            **{key: summary[key] for key in ("steps", "best_step")},
            **{metric: round(scores[metric], 2) for metric in ("bleu", "chrf")},
        }
    return found
