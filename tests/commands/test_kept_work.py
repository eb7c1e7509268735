"""No command loses what the user or an earlier command made, or says of it what is not so."""

import shutil
import signal
import stat

import pytest
import yaml
from huggingface_hub import ModelCard

from tests import toy
from tests.faults import child
from tests.opus import write_opus


def edit_card(folder):
    text = (folder / "README.md").read_text().replace("---\n", "---\nlicense: cc-by-sa-4.0  # ask first\n", 1)
    (folder / "README.md").write_text(
        text.replace("## Scores\n", "## Scores\n\nChecked on 40 letters.\n") + "Thanks!\n"
    )


def test_scores_are_added_to_a_card_and_the_users_text_stays(mlmt, trained, corpus, tmp_path):
    edit_card(model := shutil.copytree(trained, tmp_path / "model"))
    before = (model / "README.md").read_text()
    for pairs in ("en:de", "en:nl"):
        mlmt("evaluate", model, "--data", corpus, "--pairs", pairs, "--card")
    after = (model / "README.md").read_text()
    assert "license: cc-by-sa-4.0  # ask first\n" in after and "| en:nl |" in after and "| en:de |" not in after
    lost = [line for line in ModelCard(before).text.splitlines() if line not in after]
    assert [line.partition(":")[0] for line in lost] == ["Label-smoothed loss per token on dev"]


def test_a_split_model_keeps_its_parents_recipe_and_licence(mlmt, corpus, tmp_path):
    parent, split = tmp_path / "parent", tmp_path / "split"
    settings = [*toy.SETTINGS, "training.max_steps=1", "data.detokenize=false"]
    mlmt("train", "--data", corpus, "--pairs", "en:de,en:nl", "--out", parent, *settings)
    edit_card(parent)
    mlmt("specialize", parent, "--out", split)
    before, after = (yaml.safe_load((folder / "recipe.yaml").read_text()) for folder in (parent, split))
    assert (after["data"], after["training"]) == (before["data"], before["training"])
    assert (after["data"]["detokenize"], after["model"]["sharing"]) == (False, "key_query")
    assert ModelCard.load(split / "README.md").data.license == "cc-by-sa-4.0"


@pytest.mark.parametrize("name", ["import", "specialize"])
@pytest.mark.slow
def test_a_killed_conversion_can_be_run_again(name, trained, tmp_path):
    model = trained if name == "specialize" else write_opus(tmp_path / "opus", ["deu", "nld"])
    whole = child.mlmt(name, model, "--out", expected := tmp_path / "whole/out")
    renames = [position for position, moment in enumerate(whole.moments) if moment.startswith("os.rename")]
    for at in (renames[0], renames[len(renames) // 2], renames[-1]):
        command = [name, model, "--out", out := tmp_path / f"{at}/out"]
        assert child.mlmt(*command, kill_at=at).code == -signal.SIGKILL
        assert (done := child.mlmt(*command)).code == 0, done.err
        assert {file.name: file.read_bytes() for file in out.iterdir()} == {
            file.name: file.read_bytes() for file in expected.iterdir()
        }


def test_a_finished_run_without_its_weights_gets_them_back_or_is_not_called_done(mlmt, corpus, tmp_path):
    command = ["train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path, *toy.SETTINGS, "training.max_steps=2"]
    mlmt(*command)
    weights = (file := tmp_path / "model.safetensors").read_bytes()
    file.unlink()
    mlmt(*command)
    assert file.read_bytes() == weights
    file.unlink()
    shutil.rmtree(tmp_path / "checkpoints")
    assert "its model is damaged or missing" in mlmt(*command, code=2).err


def test_weights_can_be_read_by_whoever_can_read_the_other_files(mlmt, trained, corpus, tmp_path):
    mlmt("specialize", trained, "--out", tmp_path / "split")
    mlmt("analyze", trained, "--data", corpus, "--pairs", "en:de", "--out", tmp_path / "heads", "--sentences", 4)
    modes = {
        stat.S_IMODE(file.stat().st_mode) for folder in (trained, tmp_path) for file in folder.rglob("*.safetensors")
    }
    assert modes == {stat.S_IMODE((trained / "config.json").stat().st_mode)}
