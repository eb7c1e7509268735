"""A model whose source languages own parts of the encoder, through every command.

The corpus can only be learned with those parts: its two sources are written alike, and mean different numbers.
"""

import json

import pytest
import torch
import transformers

from hf_mlmt import load_corpus, load_model, pipeline
from hf_mlmt.cli.main import run
from tests import toy

PLAN = "model.plan={encoder.*.ffn: {each_source: 8}, '*.heads': {from nl: mask}, '*.v': {from de: copy}}"
TEXT = "eins zwei drei"
MEANINGS = {"de": "one two three", "nl": "two three four"}


@pytest.fixture(scope="module")
def false_friends(tmp_path_factory):
    folder = toy.write_corpus(tmp_path_factory.mktemp("false-friends"))
    german = toy.WORDS["de"]
    for split in ("train", "dev", "test"):
        lines = (folder / f"{split}.de").read_text().splitlines()
        shifted = [" ".join(german[german.index(word) - 1] for word in line.split()) for line in lines]
        (folder / f"{split}.nl").write_text("".join(f"{line}\n" for line in shifted))
    return folder


@pytest.fixture(scope="module")
def by_source(false_friends, tmp_path_factory):
    out = tmp_path_factory.mktemp("by-source")
    settings = [*toy.SETTINGS, "training.max_steps=400", "model.dropout=0", "training.learning_rate=0.015", PLAN]
    assert run(["train", "--data", str(false_friends), "--pairs", "de:en,nl:en", "--out", str(out), *settings]) == 0
    return out


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_translate_needs_the_source_and_follows_it(mlmt, by_source, engine):
    command = ["translate", by_source, "--engine", engine]
    for source, meaning in MEANINGS.items():
        assert mlmt(*command, "--from", source, stdin=TEXT).out == f"{meaning}\n"
    assert "Name the source language" in mlmt(*command, stdin=TEXT, code=2).err


@pytest.mark.filterwarnings("ignore::UserWarning")  # pytest-xdist cannot pass on those of a checkpoint's own code
def test_the_pipeline_mixes_sources_in_a_batch(by_source):
    expected = [{"translation_text": meaning} for meaning in MEANINGS.values()]
    own = transformers.pipeline("translation", model=str(by_source), trust_remote_code=True)
    for translator in (pipeline(model=by_source), own):
        assert translator([TEXT, TEXT], src_lang=["de", "Dutch"]) == expected
        assert translator([{"text": TEXT, "src_lang": source} for source in MEANINGS], tgt_lang="en") == expected
    assert "These sources have weights of their own" in (by_source / "README.md").read_text()


def test_evaluate_and_analyze_route_each_pair(mlmt, by_source, false_friends, tmp_path):
    scores = json.loads(mlmt("evaluate", by_source, "--data", false_friends, "--json").out)["pairs"]
    assert min(scores[pair]["chrf"] for pair in ("de:en", "nl:en")) > 90
    analyzed = mlmt("analyze", by_source, "--data", false_friends, "--out", tmp_path, "--sentences", 12)
    assert "separate weights for some sources (de, nl)" in " ".join(analyzed.out.split())


def test_the_ctranslate2_export_has_a_model_for_each_source(mlmt, by_source, tmp_path):
    lines = mlmt("export", by_source, "--out", tmp_path).out.splitlines()
    assert [line.rpartition(" ")[2] for line in lines] == ["de:en", "nl:en"]
    assert mlmt("translate", tmp_path, "--from", "nl", stdin=f"<b>{TEXT}</b>").out == f"<b>{MEANINGS['nl']}</b>\n"


def test_a_stock_export_is_for_one_source(mlmt, corpus, tmp_path):
    marian = {"normalize_before": False, "attention_bias": True, "positions": "sinusoids"}
    plan = {"encoder.1.ffn": {"from de": 2, "from nl": "copy"}, "encoder.1.self_attention.heads": {"from nl": "mask"}}
    tokenizer = load_corpus(corpus, "de:en").train_tokenizer(320)
    tags = {"en": tokenizer.convert_tokens_to_ids(">>en<<")}
    model = toy.random_model(**marian, plan=plan, vocab_size=len(tokenizer), language_tags=tags)
    model.config.source_languages = ["de", "nl"]
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert "Name the source language" in mlmt("export", tmp_path, "--to", "transformers", code=2).err
    ids = torch.tensor([[tags["en"], *tokenizer.encode(TEXT)]])
    for source in ("de", "nl"):
        assert f"{source}:en" in mlmt("export", tmp_path, "--to", "transformers", "--from", source).out
        stock = transformers.MarianMTModel.from_pretrained(tmp_path / f"transformers-from-{source}-en")
        expected = model(ids, labels=ids, language_ids=torch.tensor([model.config.language_id(source, "en")])).logits
        torch.testing.assert_close(stock(ids, labels=ids).logits, expected, atol=1e-3, rtol=0)


def test_specialize_splits_a_trained_model_by_source(mlmt, trained, corpus, tmp_path):
    plan = tmp_path / "plan.yaml"
    plan.write_text("plan: {encoder.*.ffn: {each_source: 4}}")
    mlmt("specialize", trained, "--plan", plan, "--out", tmp_path / "split")
    assert load_model(tmp_path / "split").config.plan == {"encoder.1.ffn": {"from de": 4, "from en": 4}}
    assert mlmt("translate", tmp_path / "split", "--to", "ru", stdin="two six").out == "два шесть\n"

    data = ["--data", corpus, "--pairs", "de:en,nl:en", "training.max_steps=4"]
    mlmt("specialize", trained, "--plan", plan, "--out", tmp_path / "tuned", *data)
    # The parent's pairs stay in training, and so does English as a source.
    assert load_model(tmp_path / "tuned").config.plan == {"encoder.1.ffn": {"from de": 4, "from en": 4, "from nl": 4}}


def test_an_added_target_leaves_each_sources_output_as_it_was(mlmt, by_source, false_friends, tmp_path):
    data = ["--data", false_friends, "--pairs", "de:ru,nl:ru", "training.max_steps=4"]
    mlmt("add-language", by_source, "--language", "ru", "--like", "en", "--out", tmp_path, *data)
    for source, meaning in MEANINGS.items():
        assert mlmt("translate", tmp_path, "--from", source, "--to", "en", stdin=TEXT).out == f"{meaning}\n"
