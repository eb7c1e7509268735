import json

import pytest
import torch
from safetensors.torch import load_file

from hf_mlmt.checkpoints.transfer import start_from
from tests.toy import random_batch, random_model


@pytest.mark.parametrize(
    ("load", "freeze"),
    [
        ("none", "none"),
        ("encoder", "none"),
        ("decoder", "none"),
        ("encoder", "encoder"),
        ("decoder", "decoder"),
        ("both", "none"),
    ],
)
def test_the_six_conditions(load, freeze, trained, corpus, mlmt, tmp_path):
    parent = load_file(trained / "model.safetensors")
    parent["decoder.embedding.0.weight"] = parent["encoder.embedding.0.weight"]
    settings = [f"training.init_from={trained}", f"training.load={load}", f"training.freeze={freeze}"]
    settings += ["training.max_steps=3", "training.learning_rate=1e-4"]
    mlmt("train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path, *settings)
    child = load_file(tmp_path / "model.safetensors")
    assert (tmp_path / "tokenizer.json").read_bytes() == (trained / "tokenizer.json").read_bytes()
    assert ("decoder.embedding.0.weight" in child) == (load in ("encoder", "decoder"))
    for name, weight in child.items():
        side = name.partition(".")[0]
        assert torch.equal(weight, parent[name]) == (side == freeze), name
        assert torch.allclose(weight, parent[name], atol=1e-3) == (load in (side, "both")), name


def test_fine_tuning_that_only_harms_keeps_the_parents_weights(trained, corpus, mlmt, tmp_path):
    settings = [f"training.init_from={trained}", "training.max_steps=3", "training.learning_rate=0.5"]
    assert "never improved" in mlmt("train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path, *settings).err
    before, after = (json.loads((folder / "summary.json").read_text()) for folder in (trained, tmp_path))
    assert (after["best_step"], after["dev_loss"]) == (0, pytest.approx(before["dev"]["en:de"]["loss"], abs=1e-4))
    weights = [load_file(folder / "model.safetensors") for folder in (trained, tmp_path)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert mlmt("translate", tmp_path, "--to", "ru", stdin="two six").out == "два шесть\n"


def test_a_model_tuned_on_one_target_no_longer_offers_the_others(trained, corpus, mlmt, tmp_path):
    settings = [f"training.init_from={trained}", "training.max_steps=3", "training.eval_on_start=false"]
    alone = mlmt(
        "train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path / "de", *settings, "data.keep_parent=false"
    )
    assert "will no longer translate into nl, ru, en" in alone.err
    assert mlmt("translate", tmp_path / "de", stdin="two six").out == "zwei sechs\n"
    assert "ru" in mlmt("translate", tmp_path / "de", "--to", "ru", stdin="two", code=2).err
    assert "Russian" not in (tmp_path / "de/README.md").read_text()
    settings[0] = f"training.init_from={tmp_path / 'de'}"
    mlmt("train", "--data", corpus, "--pairs", "en:de,en:ru", "--out", tmp_path / "both", *settings)
    assert mlmt("translate", tmp_path / "both", "--to", "ru", stdin="two six").out == "два шесть\n"


@pytest.mark.parametrize("groups", [None, [["de"]], [["tr", "de"]]])
def test_a_language_gets_its_own_modules_from_a_split_parent(groups):
    parent, batch = random_model("none", language_groups=groups), random_batch([6, 6])
    child = start_from(parent, ["tr"], "decoder", "none").eval()
    child.encoder.load_state_dict(start_from(parent, ["tr"], "encoder", "none").encoder.state_dict())
    assert child.config.target_languages() == ["tr"]
    assert torch.equal(child(**batch).logits, parent(**batch).logits)


@pytest.mark.parametrize(
    ("pairs", "setting", "message"),
    [
        ("en:de", "model.d_model=64", "model.d_model is settled by"),
        ("en:de", "training.frozen_precision=bfloat16", "what training.freeze names"),
    ],
)
def test_what_a_parent_cannot_do_is_refused(pairs, setting, message, trained, mlmt, tmp_path):
    arguments = ["--data", "phrasebook", "--pairs", pairs, "--out", tmp_path, f"training.init_from={trained}", setting]
    assert message in mlmt("train", *arguments, code=2).err
