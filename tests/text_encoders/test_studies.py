"""The studies with a text encoder."""

import json

import pytest
import torch
from safetensors.torch import load_file

from benchmarks.tables import studies as tables
from hf_mlmt.checkpoints.opening import open_parent
from tests import toy
from tests.text_encoders import tiny


@pytest.fixture
def study(mlmt, corpus, tmp_path, monkeypatch):
    def run(name, *settings):
        data = [f"data.source={corpus}", "data.pairs=de:en,nl:en", "study.languages=de", "training.max_steps=20"]
        mlmt("run", f"sample/{name}", "--out", tmp_path / name, *data, *settings)
        results = json.loads((tmp_path / name / "results.json").read_text())
        monkeypatch.setattr(tables, "read_result", lambda name: results)
        return results

    return run


def changed_layers(run, encoder):
    weights = load_file(run / "model.safetensors")
    pretrained = open_parent(encoder).model.state_dict()
    names = [name for name in weights if name.startswith("encoder.layers.")]
    return sorted({int(name.split(".")[2]) for name in names if not torch.equal(weights[name], pretrained[name])})


@pytest.mark.slow
def test_transfer_has_the_encoder_as_a_further_parent(study, encoder, tmp_path):
    settings = [*toy.SETTINGS, "study.tuning.batch_tokens=192", "study.conditions=scratch,load_encoder,freeze_encoder"]
    settings += [f"study.encoder={encoder}", "study.encoder_layers=3", "study.trained_layers=1"]
    results = study("transfer_encoder", *settings)
    rows = {row["condition"]: row for row in results["rows"]}
    for condition, layers in {"text encoder: load_encoder": [2], "text encoder: freeze_encoder": []}.items():
        row = rows[condition]
        run = tmp_path / "study-runs" / row["run"]
        assert changed_layers(run, encoder) == layers
        assert json.loads((run / "config.json").read_text())["d_model"] == toy.SHAPE["d_model"]
        assert row["gain"] == pytest.approx(row["bleu"] - rows["one-way: scratch"]["bleu"])
    assert str(encoder) not in json.dumps(results)
    assert [row[0] for row in tables.TABLES["transfer_encoder"]()[1:]] == [f"`{condition}`" for condition in rows]


@pytest.mark.slow
def test_agreement_measures_the_heads_of_the_frozen_encoder(study, encoder, tmp_path):
    settings = [*tiny.SETTINGS, f"training.init_from={encoder}", "model.encoder_layers=3", "study.sentences=10"]
    results = study("agreement_encoder", *settings)
    run = tmp_path / "study-runs" / results["rows"][0]["run"]
    assert changed_layers(run, encoder) == []
    [file] = run.glob("analysis-*/importance.json")
    importance = json.loads(file.read_text())["pairs"]
    assert torch.tensor(importance["nl:en"]["encoder"]).shape == (3, tiny.SHAPE["num_attention_heads"])
    assert [row[1] for row in tables.TABLES["agreement_encoder"]()[1:]] == ["xx:en", "en:xx", "across"]


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("transfer", "study.parent", "takes as study.encoder"),
        ("transfer", "training.init_from", "takes as study.encoder"),
        ("agreement", "study.encoder", "use training.init_from"),
    ],
)
def test_an_encoder_in_the_wrong_setting_is_refused(mlmt, encoder, corpus, tmp_path, name, setting, message):
    done = mlmt("run", f"sample/{name}", "--out", tmp_path, f"data.source={corpus}", f"{setting}={encoder}", code=2)
    assert message in done.err
