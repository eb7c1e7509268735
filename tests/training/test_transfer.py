import json
import re

import pytest
import torch
from safetensors.torch import load_file

from hf_mlmt.training.transfer import start_from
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


@pytest.mark.parametrize(("rate", "warns"), [(1e-7, False), (0.5, True)])
def test_a_run_that_ends_worse_than_its_parent_says_so(rate, warns, trained, corpus, mlmt, tmp_path):
    summary = json.loads((trained / "summary.json").read_text())
    settings = [f"training.init_from={trained}", "training.max_steps=3", f"training.learning_rate={rate}"]
    said = mlmt("train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path, *settings).err
    found = re.findall(r"raised the dev loss from (\S+) to", said)
    assert list(map(float, found)) == pytest.approx([summary["dev"]["en:de"]["loss"]] * warns, abs=0.01)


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
        ("en:ja", "model.dropout=0", "Unknown target language 'ja'"),
    ],
)
def test_what_a_parent_cannot_do_is_refused(pairs, setting, message, trained, mlmt, tmp_path):
    arguments = ["--data", "phrasebook", "--pairs", pairs, "--out", tmp_path, f"training.init_from={trained}", setting]
    assert message in mlmt("train", *arguments, code=2).err
