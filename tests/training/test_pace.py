import json
from xml.etree import ElementTree

import pytest
import torch
from safetensors.torch import load_file

from hf_mlmt import MlmtTrainer
from hf_mlmt.analysis.learning import Learning, what_would_help
from hf_mlmt.training import planning, schedule
from hf_mlmt.training.callbacks import progress
from hf_mlmt.training.optim.rates import plateau, replanned_plateau
from tests.toy import SETTINGS

VARIED = ["training.subword_dropout=0.1", "training.reversed_share=0.3"]  # whose phases follow the run's length


@pytest.fixture
def train(mlmt, corpus, tmp_path):
    def run(*settings, code=0):
        data = ["--data", corpus, "--pairs", "en:de", "--out", tmp_path / "run"]
        return mlmt("train", *data, *SETTINGS, "training.eval_steps=20", *VARIED, *settings, code=code)

    return run


@pytest.fixture
def clock(monkeypatch):
    """Only steps take time: `per_step` of the seconds so far."""
    state = {"now": 0.0, "per_step": lambda now: 1.0}

    def timed(step):
        def slow(*arguments, **options):
            state["now"] += state["per_step"](state["now"])
            return step(*arguments, **options)

        return slow

    for module in (planning, schedule, progress):
        monkeypatch.setattr(module, "perf_counter", lambda: state["now"])
    monkeypatch.setattr(MlmtTrainer, "training_step", timed(MlmtTrainer.training_step))
    return state


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def assert_its_recipe_repeats(mlmt, folder):
    mlmt("train", "--config", folder / "recipe.yaml", "--out", again := folder.with_name("again"))
    last = f"checkpoints/checkpoint-{summary(folder)['steps']}/model.safetensors"
    torch.testing.assert_close(load_file(folder / last), load_file(again / last), atol=0, rtol=0)


@pytest.mark.parametrize("later", [pytest.param(0.6, marks=pytest.mark.slow), 1.7])
def test_a_run_keeps_to_its_minutes_while_the_speed_drifts(train, clock, mlmt, tmp_path, later):
    clock["per_step"] = lambda now: 1.0 if now < 30 else later
    train("training.minutes=2")
    assert clock["now"] == pytest.approx(120, rel=0.05)
    assert "done already" in train("training.minutes=2").err
    assert f"max_steps: {summary(tmp_path / 'run')['steps']}" in (tmp_path / "run/README.md").read_text()
    assert_its_recipe_repeats(mlmt, tmp_path / "run")


def test_a_finished_run_is_given_more_steps(train, mlmt, tmp_path):
    assert "More time would help" in train("training.max_steps=30").out
    before = summary(out := tmp_path / "run")
    assert "allows no more than its 30 steps" in train("training.max_steps=20", code=2).err
    assert "different run" in train("training.max_steps=70", "training.seed=1", code=2).err
    assert summary(out) == before
    train("training.max_steps=70")
    after = summary(out)
    assert (after["resumed_from_step"], after["steps"]) == (30, 70) and after["dev_loss"] < before["dev_loss"]
    assert "done already" in train("training.max_steps=70").err
    assert "en:de, dev" in "".join(ElementTree.parse(out / "curves.svg").getroot().itertext())
    assert_its_recipe_repeats(mlmt, out)


def test_more_minutes_count_from_the_start_of_the_run(train, clock):
    train("training.minutes=0.5")
    train("training.minutes=1.5")
    assert clock["now"] == pytest.approx(90, rel=0.05)


def test_after_an_ending_the_rate_warms_up_again_and_joins_that_of_one_long_run():
    factors = [replanned_plateau(done, 400, [[100, 100]], 10) for done in range(401)]
    assert factors[:101] == [plateau(done, 100, 10) for done in range(101)]
    assert factors[105] == pytest.approx(0.5)
    assert factors[110:] == [plateau(done, 400, 10) for done in range(110, 401)]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (Learning(100, 100, 1, 2, 4.0, 5.0), "time"),
        (Learning(100, 50, 1, 2, 4.0, 4.1), "data"),
        (Learning(100, 100, 20, 20, 2.0, 3.5), "data"),
        (Learning(100, 100, 20, 20, 2.4, 2.6), "model"),
    ],
)
def test_what_would_help(run, expected):
    assert what_would_help(run)[0] == expected
