"""The probe, on a model whose languages are made to interfere."""

import json
import shlex
import shutil

import pytest
import torch
import yaml

from hf_mlmt import load_corpus, load_model
from hf_mlmt.analysis.interference import Interference, measure_interference
from hf_mlmt.translation.translator import Translator


def changed_corpus(corpus, folder, **reordered):
    """The same text, with the words of some languages in another order than the model knows."""
    shutil.copytree(corpus, folder)
    for language, reorder in reordered.items():
        for file in folder.glob(f"*.{language}"):
            file.write_text("".join(" ".join(reorder(line.split())) + "\n" for line in file.read_text().splitlines()))
    return folder


def probe(model, folder):
    corpus, checkpoint = load_corpus(folder, "en:all"), load_model(model)
    before = {name: weight.clone() for name, weight in checkpoint.model.state_dict().items()}
    found = measure_interference(Translator(checkpoint), corpus["train"], corpus["dev"], None, 0)
    torch.testing.assert_close(checkpoint.model.state_dict(), before, atol=0, rtol=0)
    assert all(weight.requires_grad for weight in checkpoint.model.parameters())
    return found, checkpoint


def test_the_gain_and_the_plan_go_to_the_language_that_the_shared_weights_do_not_suit(trained, corpus, tmp_path):
    found, (model, _) = probe(trained, changed_corpus(corpus, tmp_path / "data", ru=reversed))
    assert found.gains["ru"] > 5 * max(abs(found.gains["de"]), abs(found.gains["nl"]))
    assert sum(own["ru"] for own in found.parts.values()) == pytest.approx(found.gains["ru"], rel=0.25)
    for budget in (0.05, 0.25):  # differences, and whole copies
        matrices = [own for part, own in found.plan(model.config, budget).items() if not part.endswith("heads")]
        ranks = [(name, 1 if owns == "copy" else owns) for own in matrices for name, owns in own.items()]
        assert sum(rank for name, rank in ranks if name == "ru") > 2 * sum(rank for name, rank in ranks if name != "ru")
    assert not found.is_undertrained


def test_gains_too_small_to_act_on_favour_no_language(trained):
    config, languages = load_model(trained).config, ["de", "nl", "ru"]
    parts = {part: dict.fromkeys(languages, 0.0) for part in config.plan_parts()}
    parts["decoder.1.ffn"] = {"de": 0.001, "nl": -0.0002, "ru": 0.0001}
    ranks = Interference({}, dict.fromkeys(languages, 0.0), parts, {}).plan(config, 0.05)["decoder.1.ffn"]
    assert set(ranks) == set(languages) and max(ranks.values()) <= min(ranks.values()) + 1


def test_a_model_that_all_languages_could_improve_alike_is_too_little_trained(trained, corpus, tmp_path):
    found, _ = probe(trained, changed_corpus(corpus, tmp_path / "data", de=reversed, nl=reversed, ru=reversed))
    assert found.is_undertrained and found.help_from("de", "nl") > 0.3


def test_the_reports_command_takes_the_plan_and_an_edited_plan_is_kept(trained, corpus, mlmt, tmp_path):
    model, data = shutil.copytree(trained, tmp_path / "model"), changed_corpus(corpus, tmp_path / "data", ru=reversed)
    command = ["analyze", model, "--data", data, "--pairs", "en:all", "--out", tmp_path / "out", "--sentences", 300]
    [advised] = [line for line in mlmt(*command).out.splitlines() if "mlmt specialize" in line]
    mlmt(*shlex.split(advised)[1:], "--plan", tmp_path / "out/plan.yaml", "training.max_steps=2")
    plan = yaml.safe_load((file := tmp_path / "out/plan.yaml").read_text())["plan"]
    assert json.loads((tmp_path / "model-specialized/config.json").read_text())["plan"] == plan
    file.write_text(edited := "plan:\n  decoder.1.ffn: {ru: 3}\n")
    again = mlmt(*command, "--budget", 0.1)
    assert "Measuring where" not in again.err and "plan-2.yaml" in again.out and file.read_text() == edited
    command[command.index("en:all")] = "de:en"
    assert "only one" in mlmt(*command).out and not file.with_name("plan-2.yaml").exists()
