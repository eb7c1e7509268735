"""What earlier releases stored must still open. The archives are never regenerated."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("v*.tar.xz"))


@pytest.fixture(autouse=True, params=ARCHIVES, ids=lambda path: path.name)
def _unpacked(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def read(name):
    return json.loads(Path(name).read_text())


def test_the_model_translates(mlmt):
    assert mlmt("translate", "run", "--to", "de", stdin="two six one").out == "zwei sechs eins\n"
    assert mlmt("translate", "run", "--to", "ru", stdin="two six one").out == "два шесть один\n"


def test_the_run_is_done_and_without_its_summary_resumes(mlmt):
    command, before = ["train", "--config", "run/recipe.yaml", "--out", "run"], read("run/summary.json")
    assert "done already" in mlmt(*command).err
    Path("run/summary.json").unlink()
    mlmt(*command)
    after = read("run/summary.json")
    assert (after["resumed_from_step"], after["target_tokens"]) == (590, before["target_tokens"])
    assert after["dev_loss"] == pytest.approx(before["dev_loss"], abs=1e-3)


def test_the_export_translates(mlmt):
    assert mlmt("translate", "export", "--to", "ru", stdin="two six one").out == "два шесть один\n"


def test_the_export_is_recognised_beside_its_checkpoint(mlmt):
    shutil.copytree("export", "run/ctranslate2")
    translated = mlmt("translate", "run", "--to", "ru", "--engine", "ctranslate2", stdin="two six one")
    assert (translated.out, "Converting" in translated.err) == ("два шесть один\n", False)


def test_the_study_reuses_its_runs(mlmt):
    before = read("study/results.json")
    err = mlmt("run", "study.yaml", "--out", "study").err
    assert "Done already" in err and "Training" not in err
    assert read("study/results.json")["rows"] == before["rows"]


def test_the_analysis_is_reused_whole(mlmt):
    before = read("analysis/importance.json")["pairs"]["en:ru"]["cross"][0]
    err = mlmt("analyze", "run", "--data", "corpus", "--out", "analysis", "--sentences", 12).err
    assert "3 of 3 pairs are measured already" in err
    assert read("analysis/importance.json")["pairs"]["en:ru"]["cross"][0] == pytest.approx(before)
    assert 'id="masking"' in Path("analysis/report.html").read_text()
