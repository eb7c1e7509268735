import json

import pytest
import torch
import yaml

from hf_mlmt import specialize
from hf_mlmt.model.sharing import STRATEGIES
from tests.toy import random_batch, random_model


@pytest.mark.parametrize("sharing", STRATEGIES)
def test_the_split_model_gives_its_parents_output(sharing):
    parent, batch = random_model(), random_batch()
    split = specialize(parent, "de+nl", sharing)
    assert split.num_parameters() == random_model(sharing, language_groups=[["de", "nl"]]).num_parameters()
    torch.testing.assert_close(split(**batch).logits, parent(**batch).logits, atol=1e-5, rtol=0)
    assert not {weight.data_ptr() for weight in split.parameters()} & {
        weight.data_ptr() for weight in parent.parameters()
    }


def test_groups_can_be_split_further_but_not_merged():
    parent, batch = random_model("key_query", language_groups=[["tr"], ["nl", "de"]]), random_batch()
    torch.testing.assert_close(
        specialize(parent, None, "none")(**batch).logits, parent(**batch).logits, atol=1e-5, rtol=0
    )
    for groups, sharing in [("tr+de", "key_query"), (None, "full")]:
        with pytest.raises(ValueError, match="would merge modules"):
            specialize(parent, groups, sharing)


def test_the_command_splits_and_with_data_fine_tunes(trained, corpus, mlmt, tmp_path):
    mlmt("specialize", trained, "--groups", "de+nl,ru", "--out", tmp_path / "split")
    data = ["--data", corpus, "--pairs", "en:all", "training.max_steps=2", "training.learning_rate=1e-4"]
    mlmt("specialize", trained, "--groups", "de+nl,ru", "--out", tmp_path / "tuned", *data)
    for name in ("split", "tuned"):
        config = json.loads((tmp_path / name / "config.json").read_text())
        assert (config["sharing"], config["language_groups"]) == ("key_query", [["de", "nl"], ["ru"]])
        assert mlmt("translate", tmp_path / name, "--to", "ru", stdin="two six\n").out == "два шесть\n"
    assert "needs --data" in mlmt("specialize", trained, "--out", tmp_path / "no", "training.max_steps=2", code=2).err
    assert "did not write" in mlmt("specialize", trained, "--out", trained, code=2).err


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ([], (0.0003, 0.0024)),
        (["training.copy_learning_rate=0.001"], (0.0003, 0.001)),
        (["training.learning_rate=0.001"], (0.001, None)),
        (["--sharing", "full"], (0.001, None)),
    ],
)
def test_new_copies_learn_faster_than_what_stays_shared(trained, corpus, mlmt, tmp_path, settings, rates):
    data = ["--data", corpus, "--pairs", "en:all", "training.max_steps=1"]
    mlmt("specialize", trained, "--out", tmp_path, *data, *settings)
    recorded = yaml.safe_load((tmp_path / "recipe.yaml").read_text())["training"]
    assert (recorded["learning_rate"], recorded.get("copy_learning_rate")) == rates
    groups = torch.load(tmp_path / "checkpoints/checkpoint-1/optimizer.pt")["param_groups"]
    assert {group["initial_lr"] for group in groups} == set(rates) - {None}
