import json

import pytest
from transformers import GenerationConfig

from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.training.dev import search_tuning
from hf_mlmt.training.dev.search_tuning import CANDIDATES, PLAIN_SEARCH, choose_search
from tests.toy import SETTINGS


def scored_as(monkeypatch, plain, *candidates):
    def scores(checkpoint, dev, accelerator, tuned_search):
        total = [plain, *candidates][[PLAIN_SEARCH, *CANDIDATES].index(tuned_search)]
        return {"pair": {"bleu": total / 4, "chrf": 3 * total / 4}}

    monkeypatch.setattr(search_tuning, "dev_translation_scores", scores)


def stored(folder):
    config = GenerationConfig.from_pretrained(folder)
    assert (config.length_penalty, config.no_repeat_ngram_size) == (None, None)
    return config.tuned_search


@pytest.mark.parametrize(
    ("qualities", "expected"),
    [
        ([50, 50.4, 49], PLAIN_SEARCH),
        ([50, 49.8, 51, 50], CANDIDATES[1]),
        ([10, 11, 12, 13, 14], CANDIDATES[-1]),
    ],
)
def test_longer_output_is_tried_while_it_helps_and_taken_if_it_gains_enough(qualities, expected, trained, monkeypatch):
    scored_as(monkeypatch, *qualities)
    assert choose_search(open_model(trained), {}, None) == expected


def test_a_user_s_own_settings_stay_but_those_of_an_earlier_run_are_chosen_again(trained, monkeypatch):
    scored_as(monkeypatch, 50, 49, 48)
    checkpoint = open_model(trained)
    checkpoint.model.generation_config.tuned_search = CANDIDATES[-1]
    assert choose_search(checkpoint, {}, None) == PLAIN_SEARCH
    for penalty in (0.6, 0.0):
        checkpoint.model.generation_config.length_penalty = penalty
        assert choose_search(checkpoint, {}, None) == {}


def test_a_model_that_ends_too_early_gets_a_search_that_scores_better_and_keeps_it(corpus, mlmt, tmp_path):
    data = ["--data", corpus, "--pairs", "en:de"]
    train = ["train", *data, *SETTINGS, "training.max_steps=8"]
    mlmt(*train, "--out", plain := tmp_path / "plain")
    mlmt(*(train := [*train, "training.tuning_sentences=100", "--out", run := tmp_path / "run"]))
    search = json.loads((run / "summary.json").read_text())["search"]
    assert stored(run) == search != PLAIN_SEARCH
    assert stored(plain) == {}

    def quality(model):
        scores = json.loads(mlmt("evaluate", model, *data, "--split", "dev", "--json").out)
        return scores["pairs"]["en:de"]["bleu"] + scores["pairs"]["en:de"]["chrf"]

    assert quality(run) > quality(plain)
    for beams in (1, 5):
        translated = mlmt("translate", run, "--to", "de", "--beams", beams, stdin="one 1000000000 two\n")
        assert "1000000000" in translated.out
        assert "generation flags" not in translated.err

    (run / "model.safetensors").unlink()
    assert "is restored" in mlmt(*train).err
    assert stored(run) == search
