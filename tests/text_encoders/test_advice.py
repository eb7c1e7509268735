"""When a text encoder is advised, and `mlmt helpers` with one."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import yaml

from hf_mlmt.analysis import encoder_advice as advice_module
from hf_mlmt.analysis.encoder_advice import EncoderAdvice, encoder_advice, with_command
from hf_mlmt.analysis.helpers import Mix
from hf_mlmt.analysis.trials import Miniature
from hf_mlmt.checkpoints.opening import open_parent
from hf_mlmt.checkpoints.text_encoder.xlm_r import LANGUAGES, XLM_R, has_read
from hf_mlmt.data.corpus import Corpus, load_corpus
from hf_mlmt.settings.languages import language_code
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.settings.pairs import Pair, parse_pair
from hf_mlmt.storage.fingerprints import weights_fingerprint
from tests import toy
from tests.text_encoders import tiny


def test_a_language_is_read_in_any_region_but_only_in_its_script():
    assert len(set(LANGUAGES)) == 99  # and Burmese in a second encoding
    read = ["gl", "pt_BR", "zh-cn", "zh-tw", "nb", "tgl", "arb_Arab", "azj_Latn", "hin_Latn", "de-x-formal", "kmr"]
    unread = ["lij", "ban", "arz", "gn", "kk-latn", "az-cyrl", "azb_Arab", "ckb", "yue"]
    assert [code for code in read + unread if has_read(language_code(code))] == read


def advised(sizes, *settings):
    request = load_recipe(None, settings, source=["corpus"])
    advice = encoder_advice(request, {parse_pair(pair): size for pair, size in sizes.items()})
    return advice and advice.text


def test_the_advice_follows_the_sources_and_the_amount_of_text():
    assert "much better" in advised({"gl:en": 10_000, "pt:en": 50_000})
    assert "has read Galician and Portuguese." in advised({"gl:en": 10_000, "pt:en": 50_000})
    assert "modest gain" in advised({"en:gl": 10_000, "en:pt": 50_000}, "training.focus=en:gl")
    assert "has not read Ligurian," in advised({"lij:en": 5000, "it:en": 50_000}, "training.focus=lij:en")
    assert "Ligurian, Balinese and 2 more" in advised(dict.fromkeys(["lij:en", "ban:en", "fur:en", "vec:en"], 5000))
    assert advised({"de:en": 2_000_000}) is None
    assert "has read Galician." in advised({"de:en": 2_000_000, "gl:en": 10_000})
    assert advised({"gl:en": 500}) is None
    assert advised({"gl:en": 10_000}, "training.init_from=runs/parent") is None


def test_no_download_is_proposed_for_sources_that_the_encoder_has_not_read():
    request = load_recipe(None, [], source=["corpus"])
    shown = with_command(encoder_advice(request, {Pair("lij", "en"): 5000}), request, Path("runs/a"))
    assert "would probably not help" in shown
    assert "mlmt train" not in shown


def test_the_command_reads_the_same_data_and_is_quoted():
    sources = ["my corpus's; $HOME", "{files: {en: a.txt, gl: b.txt}}"]
    settings = ["data.detokenize=false", "data.weights=1,3", "training.minutes=2", "training.focus=gl:en"]
    request = load_recipe(None, [*settings, "model.size=tiny"], source=sources, pairs="all:en")
    words = shlex.split(with_command(EncoderAdvice("", True), request, Path("runs/a b")).splitlines()[1])

    assert words[:3] + words[4:10:2] == ["mlmt", "train", "--data", "--data", "--pairs", "--out"]
    assert words[9] == "runs/a b-xlm-r"
    typed = load_recipe(None, words[10:], source=words[3:6:2], pairs=words[7])
    assert typed.data == request.data
    assert typed.training.model_dump(exclude_unset=True) == {"init_from": XLM_R, "minutes": 10, "focus": "gl:en"}
    assert not typed.model.model_fields_set


def test_a_run_from_nothing_and_helpers_give_the_advice(mlmt, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(advice_module, "TOO_LITTLE_TARGET_TEXT", 100)
    settings = [*toy.SETTINGS, "training.max_steps=1", "training.eval_sentences=2"]
    out = mlmt("train", "--data", corpus, "--pairs", "de:en", "--out", tmp_path / "run", *settings).out
    assert "XLM-R has read German." in out
    command = f"mlmt train --data {corpus} --pairs de:en --out {tmp_path}/run-xlm-r training.init_from={XLM_R}"
    assert out.endswith(f"    {command} training.max_steps=1\n")

    out = mlmt("helpers", "--data", corpus, "--for", "de:en", "--pairs", "nl:en").out
    assert out.endswith(f"--pairs de:en,nl:en --out runs/de-en-xlm-r training.init_from={XLM_R} training.focus=de:en\n")


def test_helpers_are_ranked_by_the_stock_encoders_middle_states(mlmt, encoder, corpus, tmp_path):
    arguments = ["--data", corpus, "--for", "de:en", "--pairs", "nl:en,ru:en", "--out", tmp_path, "--json"]
    result = json.loads(mlmt("helpers", *arguments, "--model", encoder).out)
    assert yaml.safe_load((tmp_path / "recipe.yaml").read_text())["training"]["init_from"] == str(encoder)
    assert "encoder_advice" not in result

    stock = transformers.AutoModel.from_pretrained(encoder, add_pooling_layer=False).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    train = load_corpus(corpus, "all:en")["train"]
    states = {}
    for language in ("de", "nl", "ru"):
        part = train.of(Pair(language, "en"))
        lines, _ = part.texts(np.linspace(0, len(part) - 1, 100).round().astype(int))
        inputs = tokenizer(lines, padding=True, return_tensors="pt")
        with torch.no_grad():
            states[language] = stock(**inputs, output_hidden_states=True).hidden_states[2][inputs.attention_mask == 1]
    deviation = torch.cat(list(states.values())).std(0)
    assert [helper["pair"] for helper in result["helpers"]] == ["nl:en", "ru:en"]
    for helper in result["helpers"]:
        difference = (states[helper["pair"][:2]].mean(0) - states["de"].mean(0)) / deviation
        assert helper["distances"][0] == pytest.approx(float(difference.square().mean().sqrt()), rel=0.02)


def test_trials_share_one_frozen_encoder_and_read_its_stored_states(encoder, corpus, tmp_path, monkeypatch):
    settings = [*tiny.SETTINGS, f"training.init_from={encoder}", "training.max_steps=40"]
    settings += ["model.encoder_layers=3", "training.frozen_layers=2", "training.unfreeze_at=0"]
    request = load_recipe(None, settings, source=[str(corpus)], pairs="de:en,nl:en")
    parent = open_parent(encoder)
    before = weights_fingerprint(parent.model)
    miniature = Miniature(request, Corpus(request.data), Pair("de", "en"), tmp_path, parent)
    mix = Mix((Pair("nl", "en"),), 0.5)
    first = miniature.run(1, mix, 10)
    alone = miniature.run(2, Mix(()), 20)

    def refuse(*arguments):
        raise AssertionError("A layer of the encoder ran.")

    monkeypatch.setattr(type(parent.model.encoder.layers[0]), "forward", refuse)
    assert miniature.run(1, mix, 10).loss == first.loss > alone.loss
    assert weights_fingerprint(parent.model) == before


@pytest.mark.slow
def test_the_recipe_of_helpers_with_trials_trains_from_the_encoder(mlmt, encoder, corpus, tmp_path):
    arguments = ["--data", corpus, "--for", "de:en", "--pairs", "nl:en", "--out", tmp_path / "advice", "--json"]
    settings = [*tiny.SETTINGS, "training.minutes=0.1"]
    result = json.loads(mlmt("helpers", *arguments, "--model", encoder, "--trials", 0.1, *settings).out)
    assert [trial["round"] for trial in result["trials"]] == [2, 2, 3, 3]
    mlmt("train", "--config", tmp_path / "advice/recipe.yaml", "--out", tmp_path / "run")
    assert json.loads((tmp_path / "run/config.json").read_text())["encoder_family"] == "xlm-roberta"
