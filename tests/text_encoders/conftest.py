import pytest

from hf_mlmt.cli.main import run
from tests.text_encoders import tiny


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """The folder of a tiny text encoder of each family, by its model type."""
    return {name: tiny.write_encoder(name, tmp_path_factory.mktemp(name)) for name in tiny.TOKENIZERS}


@pytest.fixture(scope="session")
def encoder(encoders):
    return encoders["xlm-roberta"]


@pytest.fixture(scope="session")
def on_encoder(encoder, corpus, tmp_path_factory):
    """A model on the tiny XLM-R that translates the toy corpus from German into English and Dutch, and from English."""
    out = tmp_path_factory.mktemp("on-encoder")
    settings = [*tiny.SETTINGS, f"training.init_from={encoder}", "training.max_steps=400", "model.dropout=0"]
    settings += ["training.learning_rate=0.015"]
    assert run(["train", "--data", str(corpus), "--pairs", "de:en,de:nl,en:nl", "--out", str(out), *settings]) == 0
    return out
