import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from sacrebleu import sentence_chrf
from scipy.special import expit
from scipy.stats import spearmanr

from hf_mlmt import load_corpus, load_model, pipeline
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.evaluation.confidence import fit_calibration, ranking_quality
from hf_mlmt.model.checking.confidence import GENERAL_CALIBRATION
from hf_mlmt.model.decoding.hypotheses import Hypothesis
from hf_mlmt.model.legs import Leg
from hf_mlmt.model.text.faults import Fault, Place
from hf_mlmt.model.text.segments import Segment, Translation
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.training.dev import calibration
from hf_mlmt.translation.ctranslate2_export import export_ctranslate2
from hf_mlmt.translation.translator import Translator
from tests import families, made_up, toy


@pytest.mark.parametrize("family", ["marian", "nllb", "mbart", "t5"])
def test_both_engines_give_the_stock_models_log_probabilities(family, tmp_path):
    stock, tokenizer, prefix = families.write(family, tmp_path / "stock")
    source, target = families.SOURCES[0], families.TARGETS[1]
    inputs = tokenizer([prefix + source], text_target=[target], return_tensors="pt")
    with torch.no_grad():
        expected = stock(**inputs).logits[0].log_softmax(1).gather(1, inputs["labels"].T)[:, 0].tolist()
    expected = {"nllb": expected[1:], "mbart": expected[:-1]}.get(family, expected)  # without the language's token

    checkpoint = open_model(tmp_path / "stock")
    translator = Translator(checkpoint)
    translator.prepare_for([Pair("en", "de")])
    leg = Leg(Segment(source, "de", Place("Line", 1), "en"), target, Hypothesis([]), [])
    for engine in (translator.engine(), export_ctranslate2(checkpoint, tmp_path / "export", "float32").engine(1)):
        assert engine.log_probabilities([leg]) == [pytest.approx(expected, abs=1e-3)]


def test_a_fit_finds_the_weights_that_made_the_scores_and_keeps_the_prior_without_evidence():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 2))
    signals = [{"a": a, "b": b, "constant": 1.0} for a, b in values]
    chrfs = expit(0.3 + values @ [0.8, -0.4]) + rng.normal(scale=0.05, size=len(values))
    fitted = fit_calibration(signals, chrfs, {"a": 0.0, "b": 0.0, "constant": 2.0, "absent": 1.0})
    assert fitted.weights == pytest.approx({"a": 0.8, "b": -0.4, "constant": 2.0}, abs=0.03)
    confidences = np.array([fitted.confidence(row) for row in signals])
    assert confidences.mean() == pytest.approx(chrfs.mean(), abs=0.01)
    assert (confidences < fitted.doubtful_below).mean() == pytest.approx(0.2, abs=0.01)


def test_the_ranking_is_scipys_correlation_with_sacrebleus_chrf():
    reference = "abcdefghijklmnopqrstuvwxyz0123456789"
    confidences = np.random.default_rng(0).permutation(30) / 30
    confidences[:3] = [0.0, 0.001, 0.99]  # Two of the three worst are among the six most doubtful.
    translations = [Translation(reference[: 5 + line], -line, (), confidences[line]) for line in range(30)]
    chrfs = [sentence_chrf(translation.text, [reference]).score for translation in translations]
    quality = ranking_quality([*translations, Translation("copied")], [reference] * 31)
    expected = {"spearman": spearmanr(confidences, chrfs).statistic, "score_spearman": -1, "worst_found": 2 / 3}
    assert quality == pytest.approx(expected)
    assert ranking_quality(translations[:5], [reference] * 5) is None


@pytest.mark.parametrize(
    ("written", "faults"),
    [
        ("ein ganz gewöhnlicher deutscher Satz", ()),
        ("quite an ordinary English sentence", (Fault.COPIED,)),
        ("ein Satz, ein Satz, ein Satz, ein Satz,", (Fault.REPEATING,)),
        ("Satz", (Fault.TOO_SHORT,)),
    ],
)
def test_a_suspect_translation_is_doubtful_however_sure_the_model_is_and_gets_no_warning(written, faults, recwarn):
    engine = made_up.engine(lambda _: written)
    engine = replace(engine, weigh=lambda _, labels: [[-0.01] * len(ids) for ids in labels])
    engine = replace(engine, calibration=replace(GENERAL_CALIBRATION, bias=2.0, weights={}))
    [[translation]] = engine.translate([Segment("quite an ordinary English sentence", "de", Place("Line", 1))])
    assert (translation.faults, translation.is_doubtful) == (faults, bool(faults))
    assert (translation.confidence < 0.5) == bool(faults)
    assert not recwarn


def test_a_run_stores_its_confidence_for_both_engines_and_evaluate_ranks_with_it(mlmt, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "TRAINED_TOKENS_PER_SENTENCE", 50)
    corpus = toy.write_corpus(tmp_path / "corpus", (("train", 300), ("dev", 80), ("test", 80)))
    out = tmp_path / "run"
    data = ["--data", corpus, "--pairs", "en:de"]
    train = ["train", *data, "--out", out, *toy.SETTINGS, "training.max_steps=50", "training.learning_rate=0.015"]
    mlmt(*train)
    stored = json.loads((out / "generation_config.json").read_text())["confidence"]
    assert stored["bias"] != GENERAL_CALIBRATION.bias

    test = list(load_corpus(corpus, "en:de")["dev"])
    results = pipeline(model=out)([row["src"] for row in test], output_confidence=True)
    chrfs = [
        sentence_chrf(result["translation_text"], [row["tgt"]]).score for result, row in zip(results, test, strict=True)
    ]
    confidences = [result["confidence"] for result in results]
    assert 100 * np.mean(confidences) == pytest.approx(np.mean(chrfs), abs=5)
    scores = json.loads(mlmt("evaluate", out, *data, "--split", "dev", "--include-trained", "--json").out)
    assert scores["pairs"]["en:de"]["confidence"]["spearman"] == pytest.approx(
        spearmanr(confidences, chrfs)[0], abs=0.01
    )

    assert export_ctranslate2(load_model(out), tmp_path / "export", "float32").facts["confidence"] == stored
    (out / "model.safetensors").unlink()
    mlmt(*train)
    assert json.loads((out / "generation_config.json").read_text())["confidence"] == stored
