"""What each default adds in equal time on a very small corpus: a twentieth of Multi30k, from English into German."""

from benchmarks.common.measuring import Options, Result
from benchmarks.common.multi30k import PAIR, scores_on_test, train_run, training_lines, write_corpus
from hf_mlmt.storage.versions import read_json

EVERY_TWENTIETH_LINE = slice(19, None, 20)
MINUTES = 2
PLAIN_TRAINING = ["training.softmax_samples=0", "training.subword_dropout=0", "training.reversed_share=0"]
VARIANTS = {
    "1,000 pieces": ["model.vocab_size=1000", *PLAIN_TRAINING],
    "the default vocabulary": PLAIN_TRAINING,
    "and subword sampling": ["training.softmax_samples=0", "training.reversed_share=0"],
    "and the sampled softmax": ["training.reversed_share=0"],
    "and both directions": ["training.reversed_share=0.5"],
}


def run(options: Options) -> Result:
    sources = training_lines(options, PAIR.src)[EVERY_TWENTIETH_LINE]
    targets = training_lines(options, PAIR.tgt)[EVERY_TWENTIETH_LINE]
    corpus = write_corpus(options, options.runs / "defaults/corpus", sources, targets)
    result = {}
    for number, (name, variant) in enumerate(VARIANTS.items()):
        settings = [*variant, f"training.minutes={MINUTES}"]
        model = train_run(options, f"defaults/{number}", corpus, settings)
        summary = read_json(model / "summary.json")
        result[name] = {
            "settings": settings,
            "steps": summary["steps"],
            "best_step": summary["best_step"],
            **scores_on_test(options, model),
        }
    return result
