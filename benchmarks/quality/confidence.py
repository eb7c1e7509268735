"""How well the confidence ranks translations, against their mean log-probability."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks.common.measuring import Options, Result, cached
from benchmarks.common.multi30k import tiny_model
from benchmarks.common.stock import T5_SMALL
from benchmarks.quality import text_encoder
from hf_mlmt import load_corpus, pipeline
from hf_mlmt.data.sampling import spread
from hf_mlmt.evaluation.confidence import ranking_quality, sentence_chrfs
from hf_mlmt.model.checking.confidence import GENERAL_CALIBRATION, calibration_of
from hf_mlmt.model.decoding.hypotheses import Hypothesis
from hf_mlmt.model.legs import Leg
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.translator import segments_of

MOST_SENTENCES = 1000
NEWS_SENTENCES = 500
FIRST_LINES = 1500  # The general weights were fitted on later lines of NTREX.


def run(options: Options) -> Result:
    ted_model = partial(text_encoder.into_english_model, options)
    test_sets: dict[str, tuple[Callable[[], object], str, Pair, int]] = {
        "t5-small on NTREX, en:de": (lambda: T5_SMALL, "ntrex", Pair("en", "de"), NEWS_SENTENCES),
        "From nothing on Multi30k, en:de": (partial(tiny_model, options), "multi30k", Pair("en", "de"), MOST_SENTENCES),
        "From XLM-R on TED, gl:en": (ted_model, "ted", Pair("gl", "en"), MOST_SENTENCES),
    }
    results = {}
    for name, (model, corpus, pair, count) in test_sets.items():
        measure = partial(_measure, str(model()), options.data / corpus, pair, count)
        results[name] = cached(options.runs / f"confidence/{corpus}.json", measure)
    return {"test sets": results}


def _measure(model: str, corpus: Path, pair: Pair, count: int) -> Result:
    test = load_corpus(corpus, str(pair))["test"]
    sources, references = test.texts(spread(min(len(test), FIRST_LINES), min(count, len(test))))
    translator = pipeline(model=model)
    own = calibration_of(translator.model)
    engine = translator.engine()
    segments = segments_of(pair, sources)
    translations = [best for best, *_ in replace(engine, calibration=own).translate(segments)]
    legs = [Leg(segment, best.text, Hypothesis([]), []) for segment, best in zip(segments, translations, strict=True)]
    means = [fmean(row) for row in engine.log_probabilities(legs)]
    by_mean = [best._replace(confidence=mean) for best, mean in zip(translations, means, strict=True)]

    rankings = {"confidence": translations, "mean log-probability": by_mean}
    result: Result = {"sentences": len(sources), "fitted": own is not GENERAL_CALIBRATION}
    for name, ranked in rankings.items():
        quality = ranking_quality(ranked, references) or {}
        result[name] = {measure: round(quality[measure], 3) for measure in ("spearman", "worst_found")}
    chrfs = sentence_chrfs([translation.text for translation in translations], references)
    confidences = [translation.confidence for translation in translations if translation.confidence is not None]
    return result | {"mean chrF": round(chrfs.mean(), 3), "mean confidence": round(fmean(confidences), 3)}
