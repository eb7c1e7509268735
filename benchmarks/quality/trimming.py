"""What a vocabulary that is trimmed on image captions costs on news."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common.measuring import DEVICE, Options, Result
from benchmarks.common.multi30k import PAIR
from benchmarks.common.stock import BEAMS, T5_SMALL
from hf_mlmt import load_corpus
from hf_mlmt.commands.importing import import_model
from hf_mlmt.data.sampling import spread
from hf_mlmt.evaluation.metric import score
from hf_mlmt.settings.loading import data_settings
from hf_mlmt.translation.translator import Translator

SENTENCES = 400


def run(options: Options) -> Result:
    news = load_corpus(options.data / "ntrex", str(PAIR))["test"]
    sources, references = news.texts(spread(len(news), SENTENCES))
    result = {}
    with TemporaryDirectory() as trimmed:
        import_model(T5_SMALL, Path(trimmed), list(PAIR), data_settings(source=options.data / "multi30k"))
        for name, model in {"whole": T5_SMALL, "trimmed": trimmed}.items():
            translator = Translator.load(model, DEVICE)
            scores = score(translator.translate(PAIR, sources, BEAMS), references, PAIR.tgt)
            result[name] = {
                "bleu": round(scores["bleu"], 2),
                "chrf": round(scores["chrf"], 2),
                "pieces": len(translator.checkpoint.tokenizer),
            }
    return result
