import json
import shutil
from itertools import count

import pytest
from safetensors.torch import load_file

from hf_mlmt.training.callbacks import best_model
from hf_mlmt.training.dev import scores as dev_scores
from tests.toy import SETTINGS

STEPS = 60


@pytest.fixture
def train(corpus, mlmt, monkeypatch):
    """Train with a dev loss that rises at every evaluation, as that of a model which grows too sure of itself."""
    losses = count(1.0)
    monkeypatch.setattr(dev_scores, "dev_losses", lambda _, dev, *__: dict.fromkeys(dev, next(losses)))

    def summary(out, *settings):
        own = [f"training.max_steps={STEPS}", "training.eval_steps=10", "training.save_steps=10", *settings]
        mlmt("train", "--data", corpus, "--pairs", "en:de", *SETTINGS, *own, "--out", out)
        return json.loads((out / "summary.json").read_text())

    return summary


def same_weights(one, other):
    one, other = (load_file(folder / "model.safetensors") for folder in (one, other))
    return all(one[name].equal(other[name]) for name in one)


@pytest.mark.slow
def test_the_last_model_is_kept_if_it_translates_better_and_also_after_a_kill(train, corpus, mlmt, tmp_path):
    by_loss, run = tmp_path / "by_loss", tmp_path / "run"
    assert train(by_loss)["best_step"] == 10
    assert train(run, "training.selection_sentences=50")["best_step"] == STEPS
    assert same_weights(run, by_loss / f"checkpoints/checkpoint-{STEPS}")

    def chrf(model):
        return json.loads(mlmt("evaluate", model, "--data", corpus, "--json").out)["pairs"]["en:de"]["chrf"]

    assert chrf(run) > chrf(by_loss) + 1

    # As if it was killed after the last model replaced the earlier one, and before its checkpoint was whole.
    (run / "summary.json").unlink()
    shutil.rmtree(run / f"checkpoints/checkpoint-{STEPS}")
    assert train(run, "training.selection_sentences=50")["best_step"] == STEPS


@pytest.mark.parametrize(
    ("qualities", "steps", "kept"),
    [([10, 10.4], 30, 10), ([10, 11, 11, 9], 50, 30), ([10, 11, 11, 12, 12, 13], STEPS, STEPS)],
)
def test_a_run_stops_early_only_once_its_translations_no_longer_improve(
    qualities, steps, kept, train, monkeypatch, tmp_path
):
    scores = iter(qualities)  # of the kept model and the present one, in turn
    monkeypatch.setattr(best_model, "translation_quality", lambda *_, **__: next(scores))
    settings = ["training.patience=2", "training.save_total_limit=6"]
    summary = train(run := tmp_path / "run", "training.selection_sentences=50", *settings)
    assert (summary["steps"], summary["best_step"], list(scores)) == (steps, kept, [])
    assert same_weights(run, run / f"checkpoints/checkpoint-{kept}")

    train(unbroken := tmp_path / "unbroken", "training.patience=0", settings[1])
    assert same_weights(run / f"checkpoints/checkpoint-{steps}", unbroken / f"checkpoints/checkpoint-{steps}")
