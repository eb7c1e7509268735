"""`python -m benchmarks.quality.shrinking`, on toy corpora and tiny models under the real ones' names."""

import json
import shutil

import pytest

from benchmarks.quality import shrinking as benchmark
from hf_mlmt.cli.main import run
from tests import families


def write_data(corpus, data):
    """Every language but English is toy German or toy Dutch."""
    layouts = {"multi30k": {"de": "de"}, "ntrex": {"de": "de", "fr": "nl"}, "iwslt15/vi-en": {}}
    layouts["ted"] = dict.fromkeys(["az", "be", "gl", "pt", "es", "it"], "de")
    for name, languages in layouts.items():
        (data / name).mkdir(parents=True)
        for split in ("test",) if name == "ntrex" else ("train", "dev", "test"):
            for language, text in (languages | {"en": "en"}).items():
                shutil.copyfile(corpus / f"{split}.{text}", data / f"{name}/{split}.{language}")


@pytest.mark.slow
def test_every_part_runs_and_no_model_is_trained_twice(encoder, corpus, tmp_path, monkeypatch):
    data = tmp_path / "data"
    write_data(corpus, data)
    families.write("nllb", tmp_path / "nllb")
    families.write("t5", tmp_path / "t5")
    translator = tmp_path / "translator"
    training = [f"training.init_from={tmp_path / 't5'}", "training.max_steps=80", "training.learning_rate=0.03"]
    training += ["training.batch_tokens=256", "--data", str(corpus), "--data", str(data / "ntrex")]
    shutil.copyfile(corpus / "train.nl", data / "ntrex/train.fr")
    shutil.copyfile(corpus / "train.en", data / "ntrex/train.en")
    assert run(["train", *training, "--pairs", "en:de,en:fr", "--out", str(translator)]) == 0

    def in_this_process(arguments, folder, _):
        assert benchmark.is_finished(folder) or run(arguments) == 0

    monkeypatch.setattr(benchmark, "time_mlmt", in_this_process)
    monkeypatch.setattr(benchmark, "in_own_process", lambda function, *arguments: function(*arguments))
    monkeypatch.setattr(benchmark, "write_nllb_shape", lambda folder: shutil.copytree(tmp_path / "nllb", folder))
    monkeypatch.setattr(benchmark, "TIMED_SENTENCES", 3)
    options = {"translator": str(translator), "encoder": str(encoder), "out": tmp_path, "runs": tmp_path / "runs"}
    options |= {"minutes": 1, "rounds": 1, "setting": ["training.max_steps=2", "data.keep_slipped=true"]}
    benchmark.main(data, **options)

    result = json.loads((tmp_path / "shrinking.json").read_text())
    assert list(result)[1:] == list(benchmark.PARTS)
    for part in ("captions", "text_encoder"):
        assert result[part]["shrunk"]["parameters"] < result[part]["whole"]["parameters"]
    assert result["captions"]["random"]["parameters"] == result["captions"]["shrunk"]["parameters"]
    assert list(result["news"]["from_nothing"]["pairs"]) == ["en:de", "en:fr"]
    assert result["large"]["shrunk"]["layer_weights"] <= result["large"]["whole"]["layer_weights"] / 4

    monkeypatch.setattr(benchmark, "evaluate", None)
    monkeypatch.setattr(benchmark, "shrink", None)
    benchmark.main(data, ["captions", "large"], **options)
    assert json.loads((tmp_path / "shrinking.json").read_text()) == result
