"""What the release of format version 2 stored, with each of its features. `expected.json` has what it gave then."""

import json
import tarfile
from pathlib import Path

import pytest
import transformers

import hf_mlmt

STORED = Path(__file__).with_name("stored")


def unpack(name, folder):
    with tarfile.open(STORED / name) as archive:
        archive.extractall(folder, filter="data")


def read(name):
    return json.loads(Path(name).read_text())


@pytest.fixture
def expected(tmp_path, monkeypatch):
    unpack("features-v2.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    return read("expected.json")


@pytest.mark.filterwarnings("ignore::UserWarning")  # pytest-xdist cannot pass on those of a checkpoint's own code
@pytest.mark.parametrize("name", ["planned", "added", "converted", "back-translated"])
def test_a_model_translates_as_it_did_with_the_installed_code_and_with_its_own(name, expected):
    installed = hf_mlmt.pipeline(model=name)
    own = transformers.pipeline("translation", model=name, trust_remote_code=True)
    assert type(own.model).__module__.startswith("transformers_modules")
    for translator in (installed, own):
        for language, text in expected["translations"][name].items():
            found = translator("two six one", tgt_lang=language, max_new_tokens=12, protect=False)
            assert found == [{"translation_text": text}]


@pytest.mark.parametrize("archive", ["v1.tar.xz", "v2.tar.xz"])
def test_a_checkpoints_own_pipeline_works_beside_the_package(archive, tmp_path):
    unpack(archive, tmp_path)
    hf_mlmt.load_model(tmp_path / "run")
    translator = transformers.pipeline("translation", model=str(tmp_path / "run"), trust_remote_code=True)
    assert translator("two six one", tgt_lang="de") == [{"translation_text": "zwei sechs eins"}]
    assert isinstance(hf_mlmt.load_model(tmp_path / "run").model, hf_mlmt.MlmtForConditionalGeneration)


@pytest.mark.parametrize("name", ["planned", "added", "back-translated", "tuned"])
def test_a_finished_run_is_done(name, expected, mlmt):
    assert "done already" in mlmt("train", "--config", f"{name}/recipe.yaml", "--out", name).err


def test_the_unfinished_run_ends_as_it_would_have(expected, mlmt):
    mlmt("train", "--config", "unfinished/recipe.yaml", "--out", "unfinished")
    summary = read("unfinished/summary.json")
    assert (summary["resumed_from_step"], summary["target_tokens"]) == (10, expected["unbroken"]["target_tokens"])
    assert summary["dev_loss"] == pytest.approx(expected["unbroken"]["dev_loss"], abs=1e-3)


def test_the_helpers_folder_is_trained_by_and_written_again(expected, mlmt):
    mlmt("train", "--config", "helpers/recipe.yaml", "--out", "helped")
    before = read("helpers/helpers.json")["mix"]
    mlmt("helpers", "--data", "corpus", "--for", "en:de", "--out", "helpers")
    assert read("helpers/helpers.json")["mix"] == before


def test_the_stored_ban_holds_only_for_loops(expected, mlmt):
    generation = hf_mlmt.load_model("tuned").model.generation_config
    assert (generation.no_repeat_ngram_size, generation.length_penalty) == (None, None)
    assert generation.tuned_search == read("tuned/summary.json")["search"]
    text = "two six one\nfour five\nseven eight three two"
    assert mlmt("translate", "tuned-export", stdin=text).out == mlmt("translate", "tuned", stdin=text).out


def test_lines_that_it_was_trained_on_are_known_from_its_recipe(expected, mlmt):
    assert "no held-out text" in mlmt("evaluate", "planned", "--data", "corpus", "--split", "train", code=2).err
