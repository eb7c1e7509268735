"""What a vocabulary that is trimmed on image captions costs on news."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.fine_tuning import MODEL
from benchmarks.measuring import DEVICE, Options
from hf_mlmt import load_corpus
from hf_mlmt.commands.importing import import_model
from hf_mlmt.data.sampling import spread
from hf_mlmt.evaluation.metric import score
from hf_mlmt.settings.loading import data_settings
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.translator import Translator

PAIR, SENTENCES, BEAMS = Pair("en", "de"), 400, 5


def run(options: Options) -> dict[str, Any]:
    news = load_corpus(options.data / "ntrex", str(PAIR))["test"]
    sources, references = news.texts(spread(len(news), SENTENCES))
    found = {}
    with TemporaryDirectory() as folder:
        import_model(MODEL, Path(folder), list(PAIR), data_settings(source=options.data / "multi30k"))
        for name, model in {"whole": MODEL, "trimmed": folder}.items():
            translator = Translator.load(model, DEVICE)
            scores = score(translator.translate(PAIR, sources, BEAMS), references, PAIR.tgt)
            found[name] = {metric: round(scores[metric], 2) for metric in ("bleu", "chrf")}
            found[name]["pieces"] = len(translator.checkpoint.tokenizer)
    return found
