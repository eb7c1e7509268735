"""The README's headline figures."""

from benchmarks.tables.formatting import Table, read_result
from benchmarks.tables.studies import Study


def headlines() -> Table:
    fine_tuning = read_result("quality/fine_tuning")
    vietnamese = read_result("quality/vietnamese")["70 minutes"]
    americas = read_result("quality/americas")["150 minutes"]
    decoding = read_result("speed/decoding")["t5-small"]
    splitting = Study.read("specialize_seeds").without_faulty_test_sets()
    return [
        ["Task", "Result", "For comparison"],
        [
            "Fine-tuning t5-small into German, French and Czech",
            f"{fine_tuning['ours, equal time']['mean chrf']:.1f} chrF",
            f"A tuned `Seq2SeqTrainer` script gets {fine_tuning['the script']['mean chrf']:.1f} in the same time. "
            "Most of the lead is in Czech, which is new to the model.",
        ],
        [
            "IWSLT 2015 English to Vietnamese, from scratch in 70 minutes",
            f"{vietnamese['bleu']:.1f} BLEU",
            "Published Transformers score 28.8 and 32.8.",
        ],
        [
            "AmericasNLP 2021, nine languages, from scratch in 150 minutes",
            f"{americas['chrf']:.1f} chrF",
            "The task's baseline scores 12.7, and its winner 25.2 with more data.",
        ],
        [
            "Translating with t5-small at beam 5",
            f"{decoding['over stock']['torch engine']['median']:.1f} times as fast",
            "Stock `generate` gives the same text.",
        ],
        [
            "Giving each target language its own decoder weights",
            f"{splitting.mean('languages', 'gain'):+.1f} BLEU",
            "The shared model gets as many steps. This is the mean of nine TED pairs and three seeds.",
        ],
    ]


TABLES = {"headlines": headlines}
