import json
import re
import shutil

import pytest
import torch
import yaml
from safetensors.torch import load_file

from tests.toy import SETTINGS, write_corpus


@pytest.fixture
def arguments(corpus, tmp_path):
    def command(*settings, out="run", data=corpus, pairs="en:de,en:ru"):
        return ["train", "--data", data, "--pairs", pairs, "--out", tmp_path / out, *SETTINGS, *settings]

    return command


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_the_folder_holds_a_model_its_recipe_and_a_summary(trained):
    recipe, found = yaml.safe_load((trained / "recipe.yaml").read_text()), summary(trained)
    assert (recipe["format_version"], recipe["training"]["eval_steps"], recipe["model"]["d_model"]) == (3, 50, 32)
    assert (found["format_version"], found["steps"], found["resumed_from_step"]) == (3, 400, 0)
    assert found["target_tokens"] == pytest.approx(400 * 192, rel=0.1)  # subword sampling adds a few
    assert list(found["dev"]) == ["en:de", "en:nl", "en:ru", "de:en"]
    assert (trained / "checkpoints/checkpoint-400/model.safetensors").exists()
    assert not list(trained.rglob("*.bin"))


def test_the_recipe_gives_the_reason_for_each_automatic_default(arguments, mlmt, tmp_path):
    mlmt(*arguments("training.epochs=0.1"))
    lines = {line.split(":")[0].strip(): line for line in (tmp_path / "run/recipe.yaml").read_text().splitlines()}
    assert lines["dropout"].endswith("# The run makes about 0.1 passes over the corpus.")
    assert lines["max_steps"].endswith("# So many steps fit into epochs=0.1.")
    assert "#" not in lines["batch_tokens"]  # which the user chose


def test_without_subword_sampling_the_batches_keep_within_their_tokens(arguments, mlmt, tmp_path):
    mlmt(*arguments("training.max_steps=60", "training.subword_dropout=0"))
    assert 0.9 * 60 * 192 < summary(tmp_path / "run")["target_tokens"] <= 60 * 192


def test_the_same_request_is_done_or_resumes_and_another_is_refused(arguments, mlmt, corpus, tmp_path):
    settings, run = ["training.epochs=1", "training.save_steps=5", "model.dropout=0.1"], tmp_path / "run"
    mlmt(*arguments(*settings))
    weights, whole = load_file(run / "model.safetensors"), summary(run)
    assert "done already" in mlmt(*arguments(*settings)).err
    assert "done already" in mlmt("train", "--config", run / "recipe.yaml", "--out", run).err
    assert "training.seed was 42, and now is 1" in mlmt(*arguments(*settings, "training.seed=1"), code=2).err
    assert "sentences were not the same" in mlmt(*arguments(*settings, pairs="en:de"), code=2).err

    # As if killed, with the last checkpoint cut short, and taken to a machine where the data lies elsewhere.
    (run / "summary.json").unlink()
    (run / f"checkpoints/checkpoint-{whole['steps']}/optimizer.pt").write_bytes(b"cut")
    moved = shutil.move(run, tmp_path / "moved")
    err = mlmt(*arguments(*settings, out="moved", data=shutil.copytree(corpus, tmp_path / "data"))).err
    assert "optimizer.pt is damaged" in err
    assert summary(moved)["resumed_from_step"] == (whole["steps"] - 1) // 5 * 5
    assert summary(moved)["target_tokens"] == whole["target_tokens"]
    torch.testing.assert_close(load_file(moved / "model.safetensors"), weights, atol=0, rtol=0)


def test_drops_and_holding_out_are_reported(arguments, mlmt, tmp_path):
    data = write_corpus(tmp_path / "data", [("train", 100)])
    for language, lines in {"en": "one\n" + "two " * 50, "de": "\nzwei"}.items():
        (data / f"train.more.{language}").write_text(lines)
    err = mlmt(*arguments("training.max_steps=1", "data.max_length=30", data=data, pairs="en:de")).err
    held = int(re.search(r"(\d+) of its training sentences are held out", err)[1])
    kept, dropped = re.search(
        r"en:de train: kept (\d+) sentences, dropped (.*) \(data.max_length is 30 tokens", err
    ).groups()
    assert "1 empty" in dropped and "1 too long" in dropped
    assert held + int(kept) + sum(map(int, re.findall(r"\d+", dropped))) == 102


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.sharing=keyquery", "The choices are: none, embedding, encoder"),
        ("model.groups=de+fr", "Unknown target language 'fr'"),
        ("model.d_model=30", "multiple of the number of heads"),
        ("training.warmup_stepz=3", "Did you mean 'training.warmup_steps'"),
        ("training.warmup_steps=soon", "training.warmup_steps cannot be 'soon'"),
        ("training.per_device_train_batch_size=8", "training.batch_tokens"),
        ("training.label_smoothing_factor=0.1", "training.label_smoothing."),
        ("training.lr_scheduler_type=wavy", "wavy"),
        ("training.report_to=nobody", "nobody"),
        ("training.init_from=/no/such/model", "No such model folder"),
        ("data.max_length=3", "No train sentence of en:de is left"),
        ("data.source=/no/such/data", "No such file or folder: /no/such/data"),
    ],
)
def test_a_mistake_gets_one_message_and_does_not_spoil_the_folder(setting, message, arguments, mlmt, tmp_path):
    err = mlmt(*arguments(setting), code=2).err
    assert message in err
    assert err.count("Error:") == 1
    assert not [path for path in tmp_path.glob("run/*") if not path.name.startswith(".")]
