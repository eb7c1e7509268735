import json

import pytest
import torch
import yaml

from hf_mlmt import load_model, specialize
from hf_mlmt.model.sharing.strategies import STRATEGIES
from tests.toy import SETTINGS, random_batch, random_model


@pytest.mark.parametrize("sharing", [name for name in STRATEGIES if name != "full"])
def test_the_split_model_gives_its_parents_output(sharing):
    parent, batch = random_model(), random_batch()
    split = specialize(parent, "de+nl", sharing)
    assert split.num_parameters() == random_model(sharing, language_groups=[["de", "nl"]]).num_parameters()
    torch.testing.assert_close(split(**batch).logits, parent(**batch).logits, atol=1e-5, rtol=0)
    assert not {weight.data_ptr() for weight in split.parameters()} & {
        weight.data_ptr() for weight in parent.parameters()
    }


@pytest.mark.parametrize(
    ("own", "groups", "sharing"),
    [("full", None, "full"), ("full", "nl+de+tr", "key_query"), ("key_query", None, "key_query")],
)
def test_a_split_of_nothing_is_refused(own, groups, sharing):
    with pytest.raises(ValueError, match="would split nothing"):
        specialize(random_model(own), groups, sharing)


@pytest.mark.parametrize(
    ("pairs", "setting"),
    [
        ("all:en", "model.sharing=ffn"),
        ("en:all", "model.groups=de+nl,ru"),
        ("en:de", "model.plan={'*.ffn': {each: 2}}"),
    ],
)
def test_a_new_model_with_nothing_to_split_is_refused(pairs, setting, corpus, mlmt, tmp_path):
    command = ["train", "--data", corpus, "--pairs", pairs, "--out", tmp_path, *SETTINGS, "training.max_steps=1"]
    assert "would split nothing" in mlmt(*command, setting, code=2).err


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


def test_a_budget_is_measured_on_data_and_uniform_without(trained, corpus, mlmt, tmp_path):
    data = ["--budget", 0.25, "--data", corpus, "--pairs", "en:all", "training.max_steps=2"]
    assert "Measuring where" in mlmt("specialize", trained, "--out", tmp_path / "measured", *data).err
    mlmt("specialize", trained, "--budget", 0.25, "--out", tmp_path / "uniform")
    for name in ("measured", "uniform"):
        assert (
            1.2
            < load_model(tmp_path / name).model.num_parameters() / load_model(trained).model.num_parameters()
            <= 1.25
        )
        assert mlmt("translate", tmp_path / name, "--to", "ru", stdin="two six\n").out == "два шесть\n"
        assert "weights of their own in some parts" in (tmp_path / name / "README.md").read_text()
    for again in (["specialize", trained, *data], ["train", "--config", tmp_path / "measured/recipe.yaml"]):
        err = mlmt(*again, "--out", tmp_path / "measured").err
        assert "done already" in err and "Measuring" not in err
    assert (
        "of their own already"
        in mlmt("specialize", tmp_path / "uniform", "--budget", 1, "--out", tmp_path / "no", code=2).err
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plan:\n  Decoder.*.FFN: {DE: '2', each: 1}\n\n  output: {deu_Latn + nl: Copy}\n", None),
        ("decoder.1.ffn: {de: 2}", "must hold `plan:`"),
        ("plan: {decoder.1.ffn: {de: 2.5}}", "de cannot own 2.5"),
        ("plan: {decoder.1.ffn: {de: 2, DE: 3}}", "names a group twice"),
        ("plan: {decoder.1.fnn: {de: 2}}", "Did you mean 'decoder.1.ffn'"),
        ("plan: {decoder.1.ffn: {fr: 2}}", "Unknown target language 'fr'"),
        ("plan: {decoder.1.ffn: 2}", "gives each part its groups"),
    ],
)
def test_a_plan_as_a_person_types_it(trained, mlmt, tmp_path, text, message):
    (tmp_path / "plan.yaml").write_text(text)
    done = mlmt(
        "specialize", trained, "--plan", tmp_path / "plan.yaml", "--out", tmp_path / "out", code=2 if message else 0
    )
    if message:
        assert message in done.err and not (tmp_path / "out").exists()
    else:
        ffn = {"de": 2, "nl": 1, "ru": 1}
        expected = {"decoder.1.ffn": ffn | {"en": 1}, "decoder.2.ffn": ffn | {"en": 1}, "output": {"de+nl": "copy"}}
        assert load_model(tmp_path / "out").config.plan == expected


def test_a_model_is_trained_from_nothing_with_a_plan_and_then_gains_a_language(corpus, mlmt, tmp_path):
    plan = "model.plan={'*.ffn': {each: 2}, '*.heads': {de: mask}, decoder.1.self_attention.k: {nl: copy}}"
    steps = ["training.max_steps=5", "--data", corpus]
    mlmt("train", "--pairs", "en:de,en:nl", "--out", tmp_path / "a", plan, *SETTINGS, *steps)
    adding = ["--language", "ru", "--like", "nl", "--pairs", "en:ru", "training.eval_on_start=false"]
    mlmt("add-language", tmp_path / "a", *adding, "--out", tmp_path / "b", *steps)
    (before, _), (after, _) = load_model(tmp_path / "a"), load_model(tmp_path / "b")
    assert all(difference.up.abs().sum() > 0 for difference, _ in before.differences())
    assert after.config.plan["decoder.1.ffn"] == {"de": 2, "nl+ru": 2}
    assert after.config.offered_targets() == ["de", "nl", "ru"]
    batch = random_batch(list(before.config.language_tags.values()))
    torch.testing.assert_close(after(**batch).logits, before(**batch).logits, atol=1e-5, rtol=0)
