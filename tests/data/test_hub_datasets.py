"""Datasets on the Hub, with folders here in place of its commits."""

import json
import shutil
from types import SimpleNamespace

import datasets
import pytest
import yaml

from hf_mlmt import load_corpus
from hf_mlmt.errors import UserError
from tests import toy
from tests.data.formats import jsonl
from tests.data.layouts import DE, EN, PAIRS, texts, write

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`publish` makes a commit the newest. Its folder is named as the Hub names a commit in a file's address."""
    hub = SimpleNamespace(head=None, is_online=True, name=f"owner/{tmp_path.name}")

    def local(function):
        def call(name, *arguments, revision=None):
            if not hub.is_online:
                raise ConnectionError("offline")
            return function(str(tmp_path / f"hub/data@{revision or hub.head}"), *arguments)

        return call

    def publish(commit, files, configs=()):
        entries = [
            {"config_name": name, "data_files": [{"split": "test", "path": f"{name}.jsonl"}]} for name in configs
        ]
        card = {"README.md": f"---\n{yaml.safe_dump({'configs': entries})}---\n"} if configs else {}
        hub.head = commit
        write(tmp_path / f"hub/data@{commit}", files | card)

    for name in ("load_dataset_builder", "get_dataset_config_names"):
        monkeypatch.setattr(datasets, name, local(getattr(datasets, name)))
    hub.publish = publish
    return hub


def records(pairs):
    return jsonl({"translation": {"en": english, "de": german}} for english, german in pairs)


@pytest.mark.parametrize("is_online", [True, False])
def test_a_run_resumes_with_the_commit_that_it_began_with(is_online, hub, mlmt, corpus, tmp_path):
    pairs, run = texts(load_corpus(corpus, "en:de")["train"]), tmp_path / "run"
    hub.publish(OLD, {"train.jsonl": records(pairs), "validation.jsonl": records(PAIRS), "test.jsonl": records(PAIRS)})
    command = ["train", "--data", hub.name, "--pairs", "en:de", "--out", run, *toy.SETTINGS]
    command += ["training.max_steps=4", "training.save_steps=2"]
    mlmt(*command)
    assert yaml.safe_load((run / "recipe.yaml").read_text())["data"]["source"] == [{"path": hub.name, "revision": OLD}]
    weights = (run / "model.safetensors").read_bytes()
    (run / "summary.json").unlink()
    shutil.rmtree(run / "checkpoints/checkpoint-4")
    hub.publish(NEW, {"train.jsonl": records(pairs[:100])})
    hub.is_online = is_online
    mlmt(*command)
    assert json.loads((run / "summary.json").read_text())["resumed_from_step"] == 2
    assert (run / "model.safetensors").read_bytes() == weights


def test_a_config_for_each_direction_is_read_once(hub):
    names = ["iwslt2017-de-en", "iwslt2017-en-de"]
    hub.publish(OLD, {f"{name}.jsonl": records(PAIRS) for name in names}, names)
    assert texts(load_corpus(hub.name, "en:de,de:en")["test"]) == PAIRS + list(zip(DE, EN, strict=True))


def test_the_columns_of_flores(hub):
    rows = [
        {"id": 1, "URL": "x", "sentence_eng_Latn": a, "sentence_deu_Latn": b, "sentence_kor_Hang": b} for a, b in PAIRS
    ]
    hub.publish(OLD, {"all.jsonl": jsonl(rows), "eng_Latn.jsonl": "never read"}, ["eng_Latn", "all"])
    assert texts(load_corpus(hub.name, "en:de,en:ko")["test"]) == PAIRS * 2


def test_a_script_dataset_is_explained(hub, tmp_path):
    hub.publish(OLD, {f"data@{OLD}.py": "raise SystemExit"})
    with pytest.raises(UserError, match="(?s)is loaded by a script.*refs/convert/parquet"):
        load_corpus(hub.name, "en:de")


def test_a_config_for_each_language_is_joined_by_id(hub):
    sides = {"eng_Latn": EN, "deu_Latn": DE, "fra_Latn": DE}
    rows = {name: [{"id": number, "text": text} for number, text in enumerate(own)] for name, own in sides.items()}
    rows["deu_Latn"].reverse()
    hub.publish(OLD, {f"{name}.jsonl": jsonl(own) for name, own in rows.items()}, sides)
    assert texts(load_corpus(hub.name, "en:de")["test"]) == PAIRS
