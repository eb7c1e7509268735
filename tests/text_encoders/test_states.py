"""The stored states of a text encoder's frozen layers."""

import json
import shutil
from types import SimpleNamespace

import datasets
import numpy as np
import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file

from hf_mlmt import load_corpus, load_model
from hf_mlmt.checkpoints.opening import open_parent
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.encoded import encode_split
from hf_mlmt.data.batching.sample import within_tokens
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.training.states import cache
from hf_mlmt.training.states.frozen import FrozenLayers
from tests.text_encoders import tiny


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty cache."""
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def arguments(encoder, corpus, tmp_path):
    def of(name, *settings, pairs="de:en,de:nl"):
        usual = [f"training.init_from={encoder}", "training.max_steps=6", "training.cache_states=true"]
        return [
            "train",
            "--data",
            corpus,
            "--pairs",
            pairs,
            "--out",
            tmp_path / name,
            *tiny.SETTINGS,
            *usual,
            *settings,
        ]

    return of


@pytest.fixture
def encoded(monkeypatch):
    """Collects every sentence that goes through the frozen layers for the store."""
    seen = []
    states = FrozenLayers.states

    def counting(self, sentences, **options):
        seen.extend(tuple(sentence) for sentence in sentences)
        return states(self, sentences, **options)

    monkeypatch.setattr(FrozenLayers, "states", counting)
    return seen


def files_in(home):
    return sorted(home.glob("**/states-*/*.safetensors"))


def weights_of(run):
    return load_file(run / "model.safetensors")


def test_the_stored_states_are_the_stock_encoders(encoder):
    model, tokenizer = open_parent(encoder)
    sentences = sorted(tokenizer(["one two", "two one", "drei", "fünf, sechs und 7"])["input_ids"], key=len)
    stock = transformers.AutoModel.from_pretrained(encoder)
    expected = [stock(torch.tensor([ids]), output_hidden_states=True).hidden_states[2][0] for ids in sentences]
    states = FrozenLayers(model.encoder, 2, torch.float32).states(sentences)
    torch.testing.assert_close(states.float(), torch.cat(expected), rtol=2**-8, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_sentence_has_the_same_states_whatever_is_encoded_with_it(encoder, dtype):
    frozen = FrozenLayers(open_parent(encoder).model.encoder, 2, dtype)
    sentences = np.random.RandomState(0).randint(4, 100, (150, 7)).tolist()
    assert torch.equal(frozen.states(sentences)[-7:], frozen.states(sentences[-1:]))


def test_each_distinct_sentence_is_encoded_once_and_shared_by_later_runs(mlmt, arguments, encoded, corpus, home):
    said = mlmt(*arguments("first", "training.max_steps=60", "training.copy_share=0")).err
    lines = {line for split in ("train", "dev") for line in (corpus / f"{split}.de").read_text().splitlines()}
    assert len(set(encoded)) == len(encoded)
    assert 0.9 * len(lines) < len(encoded) <= len(lines)  # Training drops what dev and test have.
    assert f"states for {sum(map(len, encoded)):,} tokens take" in said
    encoded.clear()
    mlmt(*arguments("second", "training.copy_share=0", "training.seed=1", "model.d_model=16", pairs="de:en"))
    assert not encoded


def test_a_few_steps_encode_only_what_they_draw(mlmt, arguments, encoded):
    mlmt(*arguments("run", "training.max_steps=2", "training.copy_share=0.5"))
    most_drawn = 2 * 192 // 4  # A target has at least two words, its tag and its end.
    assert 20 < len(encoded) <= most_drawn + 20
    assert len(set(encoded)) == len(encoded)


def test_stored_states_train_as_computed_ones_do(mlmt, arguments, tmp_path, home):
    losses = []
    for stored in ("false", "true"):
        settings = ["training.max_steps=20", "training.frozen_layers=1", f"training.cache_states={stored}"]
        mlmt(*arguments(stored, *settings))
        assert bool(files_in(home)) == (stored == "true")
        losses.append(json.loads((tmp_path / stored / "summary.json").read_text())["dev_loss"])
    assert losses[0] == pytest.approx(losses[1], abs=0.01)


def test_resuming_is_exact_even_without_the_store(mlmt, arguments, tmp_path, home):
    settings = ["training.max_steps=12", "training.save_steps=4", "training.save_total_limit=3", "model.dropout=0.1"]
    settings += ["training.frozen_layers=1", "training.unfreeze_at=0.5"]
    mlmt(*arguments("whole", *settings))
    shutil.copytree(tmp_path / "whole", tmp_path / "cut", ignore=shutil.ignore_patterns("*-8", "*-12", "summary.json"))
    (tmp_path / "cut/model.safetensors").unlink()
    shutil.rmtree(files_in(home)[0].parent)
    assert "Resuming from step 4" in mlmt(*arguments("cut", *settings)).err
    torch.testing.assert_close(weights_of(tmp_path / "cut"), weights_of(tmp_path / "whole"), rtol=0, atol=0)


def test_encoding_goes_on_where_it_stopped_and_mends_a_damaged_file(mlmt, arguments, encoded, home, monkeypatch):
    monkeypatch.setattr(cache, "TOKENS_PER_FILE", 200)
    mlmt(*arguments("first"))
    lost, damaged, *whole = files_in(home)
    expected = sum(len(load_file(file)["keys"]) for file in (lost, damaged))
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes()[:-100])
    encoded.clear()
    mlmt(*arguments("second"))
    assert whole and len(encoded) == expected


def test_a_short_disk_has_the_states_computed_in_each_step(mlmt, arguments, tmp_path, home, monkeypatch):
    monkeypatch.setattr(cache.shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
    assert "So each step computes them" in mlmt(*arguments("run")).err
    assert not files_in(home)
    assert yaml.safe_load((tmp_path / "run/recipe.yaml").read_text())["training"]["cache_states"] is False


def test_other_weights_get_other_states(mlmt, arguments, tmp_path, home):
    mlmt(*arguments("first"))
    mlmt(*arguments("second", f"training.init_from={tiny.write_encoder('xlm-roberta', tmp_path / 'other', seed=1)}"))
    assert len({file.parent for file in files_in(home)}) == 2


def test_a_key_follows_the_subwords_vectors_and_not_their_ids(encoder):
    model = open_parent(encoder).model
    before = FrozenLayers(model.encoder, 1, torch.float32).keys([[0, 5, 6, 2], [0, 6, 5, 2], [0, 7, 2]])
    table = model.get_input_embeddings().weight.data
    table[[5, 6]] = table[[6, 5]]
    table[7, 0] += 1e-3
    after = FrozenLayers(model.encoder, 1, torch.float32).keys([[0, 6, 5, 2], [0, 5, 6, 2], [0, 7, 2]])
    assert len(set(before)) == 3
    assert (before == after).tolist() == [True, True, False]


def test_a_sample_keeps_the_focus_and_counts_a_shared_source_once(on_encoder, corpus):
    model, tokenizer = load_model(on_encoder)
    bitexts, _ = encode_split(load_corpus(corpus, "de:en,de:nl,en:nl")["train"], tokenizer, model.config, 100)
    plan = BatchPlan(bitexts, 192, 1.0, False, 0, [Pair("en", "nl")], 0.9)

    def sources(bitexts):
        return [{tuple(bitext.example(row).source) for row in range(len(bitext))} for bitext in bitexts]

    whole = sources(bitexts)
    limit = sum(map(len, whole[2])) + 500
    into_english, into_dutch, focus = sources(within_tokens(plan, limit))
    assert focus == whole[2]
    assert into_english == into_dutch < whole[0]
    assert limit - 10 < sum(map(len, into_english | focus)) <= limit
    assert into_english < sources(within_tokens(plan, limit + 200))[0]


@pytest.mark.slow
def test_two_processes_share_the_encoding_and_train_as_one_does(mlmt, two_processes, arguments, tmp_path, home):
    settings = ["training.frozen_layers=1", "training.unfreeze_at=0.5", "model.dropout=0", "training.optimizer=adamw"]
    two_processes(*arguments("two", *settings))
    keys = np.concatenate([load_file(file)["keys"] for file in files_in(home)])
    assert len(files_in(home)) == 2
    assert len(np.unique(keys)) == len(keys)
    mlmt(*arguments("one", *settings, "training.gradient_accumulation_steps=2"))
    assert len(files_in(home)) == 2
    torch.testing.assert_close(weights_of(tmp_path / "two"), weights_of(tmp_path / "one"), rtol=0, atol=1e-3)
