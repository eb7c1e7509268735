import io
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import datasets
import huggingface_hub
import pytest
import torch
import transformers
from hypothesis import settings

from hf_mlmt.cli.main import run
from tests import toy
from tests.hub import Hub

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    home = tmp_path_factory.mktemp("cache")
    torch.set_num_threads(1)  # the models are too small to gain from more
    transformers.logging.disable_progress_bar()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", home)
        patch.setenv("HF_DATASETS_CACHE", str(home))
        patch.setenv("HF_MODULES_CACHE", str(home / "modules"))
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture
def mlmt(capsys, monkeypatch):
    """Runs the command in this process, and checks its exit code."""

    def call(*arguments, stdin="", code=0):
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        capsys.readouterr()
        exited = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert exited == code, err
        return SimpleNamespace(out=out, err=err)

    return call


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Points this process and its children at a stand-in for the Hub, with a token that it accepts."""
    server, cache = Hub(), str(tmp_path / "hub-cache")
    for name, value in {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": cache, "HF_HUB_DISABLE_XET": "1"}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setattr(huggingface_hub.constants, name.replace("HF_END", "END"), value)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(huggingface_hub.constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
    for client in (huggingface_hub.hf_api.api, transformers.utils.hub.hf_api()):  # each is made once
        monkeypatch.setattr(client, "endpoint", server.url)
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="session")
def two_processes():
    """The launch that docs/training.md gives for a CPU."""

    def launch(*arguments):
        config = Path(__file__).parent.parent / "recipes/accelerate/one_machine.yaml"
        options = ["--config_file", str(config), "--main_process_port", "0"]
        command = [sys.executable, "-m", "accelerate.commands.launch", *options, "-m", "hf_mlmt", *map(str, arguments)]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done

    return launch


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return toy.write_corpus(tmp_path_factory.mktemp("numbers"))


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    """A fully shared model that translates the toy corpus out of English and into it."""
    out = tmp_path_factory.mktemp("trained")
    settings = [*toy.SETTINGS, "training.max_steps=400", "model.dropout=0", "training.learning_rate=0.015"]
    assert run(["train", "--data", str(corpus), "--pairs", "en:all,de:en", "--out", str(out), *settings]) == 0
    return out


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MLMT_DATA"):
        pytest.skip("MLMT_DATA does not name the folder with the real corpora")
    return Path(os.environ["MLMT_DATA"])


@pytest.fixture(scope="session")
def real_models(real_data):
    if not (folder := real_data.parent / "models").is_dir():
        pytest.skip("there is no folder with real configs and tokenizers beside MLMT_DATA")
    return folder
