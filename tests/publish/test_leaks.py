"""What an upload shows, and to whom."""

import shutil

import pytest
from transformers import AutoTokenizer

from hf_mlmt import MlmtForConditionalGeneration, MlmtTrainer, MlmtTrainingArguments, load_corpus, pipeline
from tests import toy


@pytest.fixture(params=["push", "train", "run", "trainer", "model", "pipeline"])
def upload(request, mlmt, trained, corpus, hub, tmp_path):
    """Each way to upload to `me/model`. It returns the error's message, if there is one."""

    def call(private=None, fails=False):
        settings = {"max_steps": 1, "push_to_hub": True, "hub_model_id": "me/model"}
        settings |= {} if private is None else {"hub_private_repo": private}
        if request.param == "push":
            options = {None: [], True: ["--private"], False: ["--public"]}[private]
            return mlmt("push", trained, "me/model", *options, code=2 * fails).err
        if request.param in ("train", "run"):
            command = ["train"] if request.param == "train" else ["run", "quickstart"]
            command += [f"data.source={corpus}", "data.pairs=en:de", "--out", tmp_path / "run", *toy.SETTINGS]
            return mlmt(*command, *(f"training.{key}={value}" for key, value in settings.items()), code=2 * fails).err
        model, tokenizer = MlmtForConditionalGeneration.from_pretrained(trained), AutoTokenizer.from_pretrained(trained)
        try:
            if request.param == "trainer":
                args, train = MlmtTrainingArguments(tmp_path / "run", **settings), load_corpus(corpus, "en:de")["train"]
                MlmtTrainer(model, args, train_dataset=train, processing_class=tokenizer).train()
            else:
                pushed = model if request.param == "model" else pipeline(model=trained)
                pushed.push_to_hub("me/model", **{} if private is None else {"private": private})
        except ValueError as error:
            assert fails, error
            return str(error)
        return ""

    return call


def test_a_new_repository_is_private(upload, hub):
    upload()
    assert hub.private == {"me/model": True} and "model.safetensors" in hub.repos["me/model"]


def test_an_upload_stops_at_a_public_repository(upload, hub):
    hub.repos["me/model"], hub.private["me/model"] = {"README.md": b"The owner's card"}, False
    assert "is public, so nothing was uploaded" in upload(fails=True)
    assert hub.commits == 0


@pytest.mark.parametrize("upload", ["push"], indirect=True)
def test_only_asking_for_public_replaces_a_public_model(upload, hub):
    hub.repos["me/model"], hub.private["me/model"] = {}, False
    assert "is public, so nothing was uploaded" in upload(private=True, fails=True)
    upload(private=False)
    assert "model.safetensors" in hub.repos["me/model"]


@pytest.mark.parametrize("upload", ["push", "train", "model"], indirect=True)
def test_public_must_be_asked_for(upload, hub):
    upload(private=False)
    assert not hub.private["me/model"] and hub.commits == 1


@pytest.mark.parametrize("upload", ["train", "run"], indirect=True)
def test_a_finished_recipe_does_not_upload_again(upload, hub):
    upload()
    assert "uploaded to me/model already" in upload()
    assert hub.commits == 1


def test_another_models_files_are_removed_and_the_owners_stay(mlmt, trained, hub):
    stale, own = (
        ["pytorch_model.bin", "model-00001-of-00002.safetensors", "source.spm", "gnmt.py"],
        ["LICENSE", "app.py"],
    )
    hub.repos["me/model"], hub.private["me/model"] = dict.fromkeys([*stale, *own], b"old"), True
    mlmt("push", trained, "me/model")
    assert [name for name, content in hub.repos["me/model"].items() if content == b"old"] == own


def test_nothing_of_a_relative_path_is_uploaded(mlmt, trained, corpus, hub, tmp_path, monkeypatch):
    """`clients/acme` also has the form of an id on the Hub, above all when seen from another folder."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(corpus, "clients/acme")
    shutil.copytree(trained, "projects/merger")
    spelled = "{files: {en: clients/acme/test.en, nl: clients/acme/test.nl}, split: train}"
    data = ["--data", "clients/acme", "--data", spelled, "--pairs", "en:de,en:nl"]
    mlmt("train", *data, "--out", "runs/takeover", "training.init_from=projects/merger", "training.max_steps=1")
    mlmt("evaluate", "runs/takeover", *data, "--card", "--include-trained")
    mlmt("specialize", "runs/takeover", "--out", "runs/split")
    monkeypatch.chdir("runs")
    for name in ("takeover", "split"):
        mlmt("push", name, "me/model")
        uploaded = b"".join(hub.repos["me/model"].values())
        assert [word for word in (b"clients", b"acme", b"projects/", b"merger", b"takeover") if word in uploaded] == []


def test_a_published_model_states_the_transformers_that_it_needs(mlmt, trained, hub):
    mlmt("push", trained, "me/model")
    assert b"transformers>=5.23,<6" in hub.repos["me/model"]["README.md"]
