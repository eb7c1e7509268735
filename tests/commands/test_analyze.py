import json
import shutil

import numpy as np
import pytest

import hf_mlmt
from hf_mlmt.analysis import measurement
from hf_mlmt.cli.main import run
from hf_mlmt.commands import analyze
from tests import families


@pytest.fixture(scope="module")
def analysis(trained, corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("analysis")
    assert run(["analyze", str(trained), "--data", str(corpus), "--pairs", "en:all,de:en", "--out", str(out)]) == 0
    return out


@pytest.fixture
def arguments(trained, corpus, tmp_path):
    return lambda *more, pairs="en:de,de:en", model=trained: [
        *["analyze", model, "--data", corpus, "--pairs", pairs, "--out", tmp_path / "out", *more]
    ]


def importance(folder):
    return json.loads((folder / "importance.json").read_text())["pairs"]


def test_the_file_holds_head_importance_of_all_sentences_if_there_are_fewer(arguments, mlmt, trained, corpus, tmp_path):
    assert "across" in mlmt(*arguments("--split", "dev", "--sentences", 500, "--label-smoothing", 0.2)).out
    found, loaded = importance(tmp_path / "out")["de:en"], hf_mlmt.pipeline(model=trained)
    texts = [(corpus / f"dev.{language}").read_text().splitlines() for language in ("de", "en")]
    for kind, scores in hf_mlmt.head_importance(
        loaded.model, loaded.tokenizer, *texts, "de:en", label_smoothing=0.2
    ).items():
        np.testing.assert_allclose(found[kind], scores, atol=1e-4)
    assert found["sentences"] == 20


@pytest.mark.parametrize(
    ("options", "sentences"),
    [(["--sentences", 333], 333), (["--sentences", 1], 1), (["--reliability", 0.1], 200), ([], 350)],
)
def test_sampling_stops_at_the_number_the_target_or_the_cap(options, sentences, arguments, mlmt, tmp_path, monkeypatch):
    monkeypatch.setattr(measurement, "MOST_SENTENCES", 350)
    if not options:
        monkeypatch.setattr(measurement.Measurement, "least_reliability", lambda _: 0.5)
    mlmt(*arguments(*options, pairs="en:de"))
    assert importance(tmp_path / "out")["en:de"]["sentences"] == sentences


def test_an_analysis_resumes_and_new_criteria_need_no_gradients(arguments, analysis, mlmt, tmp_path, monkeypatch):
    measured = []

    def measure(system, split, sampling):
        measured.append(str(split.pairs[0]))
        if len(measured) == 3:
            raise KeyboardInterrupt
        return measurement.measure(system, split, sampling)

    monkeypatch.setattr(analyze, "measure", measure)
    command = arguments(pairs="en:all,de:en")
    mlmt(*command, code=130)
    mlmt(*command)
    assert importance(tmp_path / "out") == importance(analysis)
    mlmt(*command, "--k", 2, "--closest-threshold", -1)
    assert measured == ["en:de", "en:nl", "en:ru", "en:ru", "de:en"]
    assert json.loads((tmp_path / "out/findings.json").read_text())["closest"]["en:de"]["above_threshold"]


@pytest.mark.slow
def test_two_processes_share_the_pairs(arguments, analysis, two_processes, tmp_path):
    assert "[2/2] en:ru" in two_processes(*arguments(pairs="en:all,de:en")).stderr
    assert importance(tmp_path / "out") == importance(analysis)


def test_a_split_model_gets_its_caveat_and_no_other_models_folder(arguments, analysis, trained, mlmt, tmp_path):
    mlmt("specialize", trained, "--sharing", "self_attention", "--groups", "de+nl", "--out", tmp_path / "split")
    command = arguments("--sentences", 10, pairs="en:de,en:ru", model=tmp_path / "split")
    caveat = "separate cross-attention weights for these targets: German and Dutch; Russian and English"
    assert caveat in mlmt(*command).out
    assert caveat in (tmp_path / "out/report.html").read_text()
    assert "not the same parameters" not in (analysis / "report.html").read_text()
    assert "analysis of another model" in mlmt(*arguments(), code=2).err


def test_masking_the_least_important_heads_hurts_least(analysis, trained, corpus, mlmt, tmp_path):
    folder = shutil.copytree(analysis, tmp_path / "analysis")
    command = ["evaluate", trained, "--data", corpus, "--pairs", "en:de", "--beams", 1, "--analysis", folder, "--json"]
    curve = {
        (row["order"], row["fraction"]): row["chrf"] for row in json.loads(mlmt(*command, "--mask-curve").out)["rows"]
    }
    least, most = (sum(chrf for (order, _), chrf in curve.items() if order == name) for name in ("least", "most"))
    assert least > most
    assert json.loads(mlmt(*command, "--mask-heads", 0.3).out)["pairs"]["en:de"]["chrf"] == curve["least", 0.3]
    assert "chrf" in mlmt(*command, "--mask-heads", 0.3, "--precision", "bfloat16").out  # and it is the same model
    assert 'id="masking"' in (folder / "report.html").read_text()
    command[command.index("en:de")] = "nl:de"
    assert "Unknown pair 'nl:de' in the analysis" in mlmt(*command, "--mask-heads", 0.3, code=2).err
    assert "need --analysis" in mlmt("evaluate", trained, "--mask-heads", 0.3, code=2).err


def test_a_stock_model_is_analyzed_and_masked(arguments, corpus, mlmt, tmp_path):
    for part in families.build("marian-tagged", tmp_path)[:2]:
        part.save_pretrained(tmp_path / "marian")
    mlmt(*arguments("--sentences", 8, pairs="en:de", model=tmp_path / "marian"))
    command = ["evaluate", tmp_path / "marian", "--data", corpus, "--pairs", "en:de", "--sentences", 3, "--beams", 2]

    def translations(fraction):
        mlmt(
            *command,
            "--output",
            tmp_path / "text",
            *(["--analysis", tmp_path / "out", "--mask-heads", fraction] * (fraction is not None)),
        )
        return (tmp_path / "text/en_de.translation.txt").read_text()

    assert translations(0) == translations(None) != translations(0.8)
    assert "Unknown target language 'ru'" in mlmt(*arguments(pairs="en:ru", model=tmp_path / "marian"), code=2).err
