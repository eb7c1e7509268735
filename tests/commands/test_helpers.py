import json
import random

import pytest
import yaml

from hf_mlmt.analysis import trials
from hf_mlmt.analysis.helpers import Mix, likeness, wording_of
from tests import families, toy


@pytest.fixture
def helpers(mlmt, corpus):
    return lambda *more, data=corpus, pair="de:en", code=0: mlmt(
        "helpers", "--data", data, "--for", pair, *more, code=code
    )


def test_overlap_is_the_share_of_letter_sequences_in_common_across_scripts():
    assert likeness(wording_of(["Москва"]), wording_of(["moskva"])).overlap == pytest.approx(1)
    # " mos", "mosk" and "oskv" of five in each.
    assert likeness(wording_of(["moskva"]), wording_of(["moskvy"])).overlap == pytest.approx(3 / 5)


@pytest.mark.parametrize(("pair", "best", "other"), [("de:en", "nl:en", "ru:en"), ("ru:de", "ru:nl", "ru:en")])
def test_the_relative_comes_first_in_any_direction(helpers, pair, best, other):
    found = json.loads(helpers("--json", "--pairs", f"{other},{best}", pair=pair).out)
    assert [one["pair"] for one in found["helpers"]] == [best, other]
    assert "Dutch is" in found["helpers"][0]["evidence"] and found["trials"] == []


def test_the_recipe_trains_the_mix_and_is_not_overwritten_once_edited(helpers, mlmt, tmp_path):
    out, settings = tmp_path / "advice", [*toy.SETTINGS, "training.max_steps=3"]
    helpers("--pairs", "ru:en", "--out", out)
    helpers("--pairs", "nl:en", "--out", out, *settings)
    assert "| nl:en | 0.0 |" in (out / "report.md").read_text()
    mlmt("train", "--config", out / "recipe.yaml", "--out", tmp_path / "run")
    assert list(json.loads((tmp_path / "run/summary.json").read_text())["dev"]) == ["de:en"]
    assert yaml.safe_load((tmp_path / "run/recipe.yaml").read_text())["data"]["pairs"] == "de:en,nl:en"
    (out / "recipe.yaml").write_text("# mine")
    assert "was edited" in helpers("--out", out, code=2).err and (out / "recipe.yaml").read_text() == "# mine"


def test_trials_see_through_a_helper_whose_text_looks_best_and_they_resume(helpers, tmp_path, monkeypatch):
    """Both helpers have the pair's own words. One is large and wrongly translated, and the other is right."""
    data, rng = tmp_path / "data", random.Random(0)
    for language, size, is_right in [("de", 12, True), ("nl", 900, False), ("af", 300, True)]:
        (folder := data / f"{language}-en").mkdir(parents=True)
        for split, count in [("train", size), ("dev", 40)]:
            rows = [rng.sample(range(8), rng.randint(2, 5)) for _ in range(count)]
            for name, words in [(language, toy.WORDS["de"]), ("en", toy.WORDS["en"][:: 1 if is_right else -1])]:
                (folder / f"{split}.{name}").write_text("".join(" ".join(words[n] for n in row) + "\n" for row in rows))
    assert json.loads(helpers("--json", data=data).out)["helpers"][0]["pair"] == "nl:en"

    real, started = trials.Miniature.run, []

    def run(self, *arguments):
        started.append(arguments)
        if len(started) == 3:
            raise KeyboardInterrupt
        return real(self, *arguments)

    monkeypatch.setattr(trials.Miniature, "run", run)
    monkeypatch.setattr(trials.Miniature, "steps_within", lambda *_: 40)  # so that no clock decides
    command = ["--trials", 1, "--json", *toy.SETTINGS, "training.max_steps=80", "training.learning_rate=0.015"]
    helpers(*command, data=data, code=130)
    found = json.loads(helpers(*command, data=data).out)
    assert len(started) == len(found["trials"]) + 1
    assert found["mix"][0] == found["helpers"][0]["pair"] == "af:en"
    assert sum(found["shares"].values()) == pytest.approx(1)
    started.clear()
    monkeypatch.setattr("hf_mlmt.settings.defaults.regularization.COPY_SHARE", 0.1)
    helpers(*command, data=data, code=130)  # under other defaults they begin again, and so come to the interruption


@pytest.mark.parametrize(("per_helper", "advised"), [(1.0, ()), (0.01, None), (-1.0, ("a", "b", "c", "d"))])
def test_trials_overrule_the_text_only_by_a_clear_lead(per_helper, advised):
    def run(round_, mix):
        return trials.Trial(round_, mix._replace(focus_share=0.5), 5 + per_helper * len(mix.helpers), 0)

    tried = trials.choose(["a", "b", "c", "d"], by_text := Mix(("a", "b", "c")), run)
    best = trials.winner(tried, by_text)
    assert (best and best.mix.helpers) == advised
    assert sum(trials.LATER_LENGTH if one.round > 1 else 1 for one in tried) == trials.length_in_all(4)


def test_trials_fine_tune_a_pretrained_model(helpers, tmp_path):
    families.write("t5", model := tmp_path / "t5")
    done = helpers("--model", model, "--pairs", "en:nl", "--trials", 0.01, "--out", tmp_path / "out", pair="en:de")
    assert "The trials took" in done.out
    assert yaml.safe_load((tmp_path / "out/recipe.yaml").read_text())["training"]["init_from"] == str(model)


@pytest.mark.parametrize(
    ("pair", "more", "message"),
    [("all:en", [], "takes one pair"), ("de:en", ["--pairs", "de:en"], "no other pair"), ("fr:en", [], "'fr'")],
)
def test_a_mistake_gets_one_message(helpers, pair, more, message):
    assert message in helpers(*more, pair=pair, code=2).err
