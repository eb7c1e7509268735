"""A stored run on a text encoder, with its export and its imported encoder. The archive is never regenerated."""

import tarfile
from pathlib import Path

import pytest
import transformers

from hf_mlmt import load_corpus, load_model


@pytest.fixture(autouse=True)
def _unpacked(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent.with_name("stored") / "text-encoder-v3.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")  # pytest-xdist cannot pass on those of a checkpoint's own code
def test_the_model_and_its_export_translate(mlmt):
    for model in ("run", "export"):
        assert mlmt("translate", model, "--to", "nl", stdin="zwei sechs eins").out == "twee zes een\n"
    own_code = transformers.pipeline("translation", model="run", trust_remote_code=True)
    assert own_code("zwei sechs eins", tgt_lang="en") == [{"translation_text": "two six one"}]


def test_the_run_is_done(mlmt):
    assert "done already" in mlmt("train", "--config", "run/recipe.yaml", "--out", "run").err


def test_the_imported_encoder_gets_a_decoder():
    model, tokenizer = load_model("encoder", load_corpus("corpus", "de:en"))
    assert (model.config.encoder_family, tokenizer.tokenize("zwei sechs")) == ("xlm-roberta", ["▁zwei", "▁sechs"])
