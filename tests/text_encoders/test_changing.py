"""Training a model on a text encoder further, splitting it, and trimming it."""

import json

import pytest
import torch
from huggingface_hub import ModelCard
from sklearn.linear_model import Ridge

from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, load_model, pipeline
from hf_mlmt.checkpoints.opening import open_parent
from hf_mlmt.checkpoints.text_encoder.new_targets import RIDGE
from hf_mlmt.checkpoints.vocabulary import trimming
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.translator import Translator
from tests import toy
from tests.text_encoders import tiny
from tests.text_encoders.roberta import write_roberta

GERMAN = "eins zwei drei\nacht fünf\nsieben vier sechs eins"
DUTCH = "een twee drie\nacht vijf\nzeven vier zes een\n"
QUICK = ["training.batch_tokens=192", "training.precision=float32", "training.tuning_sentences=0"]


def licence_of(folder):
    return ModelCard.load(folder / "README.md").data.license


@pytest.mark.parametrize("family", ["xlm-roberta", "bert", "roberta"])
def test_a_new_target_gains_subwords_whose_vectors_are_a_ridge_regressions(encoders, corpus, family, tmp_path):
    encoder = encoders.get(family) or write_roberta(tmp_path / "roberta")
    before = load_model(encoder, load_corpus(corpus, "de:en"))
    for part in before:
        part.save_pretrained(tmp_path)
    model, tokenizer = load_model(tmp_path, load_corpus(corpus, "en:nl"))
    ids = tokenizer(text_target="twee zeven", add_special_tokens=False)["input_ids"]
    assert tokenizer.convert_ids_to_tokens(ids) == ["▁twee", "▁zeven"]
    old_table = before.model.target_embedding().of(0).weight.detach()
    table = model.target_embedding().of(0).weight.detach()
    assert torch.equal(table[: len(old_table)], old_table)
    assert len(table[ids].unique(dim=0)) == 2
    if family == "xlm-roberta":
        vectors = model.get_input_embeddings().weight.detach()
        encoder_ids = tokenizer.source.get_vocab()
        both = sorted(encoder_ids.keys() & before.tokenizer.get_vocab().keys() - set(tokenizer.all_special_tokens))
        inputs = vectors[[encoder_ids[subword] for subword in both]]
        ridge = Ridge(RIDGE * len(inputs) * float(inputs.var(0, correction=0).mean()))
        ridge.fit(inputs, table[tokenizer.convert_tokens_to_ids(both)])
        expected = ridge.predict(vectors[[encoder_ids["▁twee"], encoder_ids["▁zeven"]]])
        assert table[ids].numpy() == pytest.approx(expected, abs=1e-4)


def test_fine_tuning_learns_a_source_in_letters_that_the_encoder_lacked(mlmt, on_encoder, corpus, tmp_path):
    settings = [f"training.init_from={on_encoder}", "training.max_steps=2", "data.keep_parent=false", *QUICK]
    mlmt("train", "--data", corpus, "--pairs", "ru:en,en:de", "--out", tmp_path, *settings)
    model, tokenizer = load_model(tmp_path)
    assert tokenizer.source.decode(tokenizer.encode("восемь"), skip_special_tokens=True) == "восемь"
    assert model.config.target_languages() == ["en", "nl", "de"]
    assert licence_of(tmp_path) == "mit"


def test_an_added_target_is_learned_and_the_old_ones_are_as_they_were(mlmt, on_encoder, corpus, tmp_path):
    data = ["--data", corpus, "--pairs", "en:de", "--out", tmp_path]
    settings = ["training.max_steps=150", "training.learning_rate=0.02", "model.dropout=0", *QUICK]
    mlmt("add-language", on_encoder, "--language", "de", "--like", "nl", *data, *settings)
    for engine in ("torch", "ctranslate2"):
        assert mlmt("translate", tmp_path, "--to", "de", "--engine", engine, stdin="two six").out == "zwei sechs\n"
    before, after = (pipeline(model=model, output_scores=True, tgt_lang="nl") for model in (on_encoder, tmp_path))
    for old, new in zip(before(GERMAN.splitlines()), after(GERMAN.splitlines()), strict=True):
        assert new == old | {"score": pytest.approx(old["score"], abs=1e-6)}

    # An old target is split as before, also where it has a word for which the new one brought a subword.
    assert "▁sechs" in after.tokenizer.get_vocab().keys() - before.tokenizer.get_vocab().keys()
    old, new = (
        Translator(load_model(model)).examples(Pair("de", "nl"), ["eins"], ["een sechs"])
        for model in (on_encoder, tmp_path)
    )
    assert new == old


@pytest.mark.slow
def test_adding_a_target_to_all_weights_trains_an_old_one_that_has_its_words(mlmt, on_encoder, corpus, tmp_path):
    mixed = toy.write_corpus(tmp_path / "mixed")
    for file in mixed.glob("*.nl"):
        file.write_text(file.read_text().replace("zes", "sechs"))
    data = ["--data", mixed, "--pairs", "en:de,en:nl", "--out", tmp_path / "run", "training.max_steps=5"]
    mlmt("add-language", on_encoder, "--language", "de", "--like", "nl", "--train-all", *data, *QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["xlm-roberta", "bert"])
def test_python_gets_a_new_decoder_that_trains_and_keeps_the_licence(encoders, corpus, family, tmp_path):
    data = load_corpus(corpus, "de:en")
    model, tokenizer = load_model(encoders[family], data)
    config = model.config
    assert (config.encoder_layers, config.decoder_layers, config.d_model, config.decoder_ffn_dim) == (2, 3, 256, 1024)
    args = MlmtTrainingArguments(tmp_path, max_steps=8, batch_tokens=192, precision="float32", tuning_sentences=0)
    trainer = MlmtTrainer(
        model, args, train_dataset=data["train"], eval_dataset=data["dev"], processing_class=tokenizer
    )
    untrained = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.state.best_metric < untrained - 1
    assert load_model(tmp_path).model.config.trained_pairs == ["de:en"]
    assert licence_of(tmp_path) == "mit"


@pytest.mark.parametrize(
    "split",
    [
        "model.sharing=key_query",
        "model.plan={encoder.*.ffn: {each_source: 2}, decoder.1.ffn: {each: copy}}",
        pytest.param("model.sharing=none", marks=pytest.mark.slow),
        pytest.param("model.budget=0.1", marks=pytest.mark.slow),
    ],
)
def test_a_split_model_translates_as_before_from_any_source(mlmt, on_encoder, split, tmp_path):
    mlmt("specialize", on_encoder, "--out", tmp_path, split)
    assert load_model(tmp_path).model.config.sharing_plan().route_count > 1
    for engine in ("torch", "ctranslate2"):
        for source in ("de", "lb"):
            assert (
                mlmt("translate", tmp_path, "--from", source, "--to", "nl", "--engine", engine, stdin=GERMAN).out
                == DUTCH
            )


@pytest.mark.slow
@pytest.mark.parametrize(
    "split", ["model.budget=0.1", "model.sharing=none", "model.plan={encoder.*.ffn: {each_source: 2}}"]
)
def test_a_split_model_is_trained(mlmt, on_encoder, corpus, split, tmp_path):
    data = ["--data", corpus, "--pairs", "de:en,de:nl,en:nl", "training.max_steps=4", *QUICK]
    mlmt("specialize", on_encoder, "--out", tmp_path, *data, split)
    assert mlmt("translate", tmp_path, "--from", "de", "--to", "nl", stdin=GERMAN).out == DUTCH


@pytest.mark.slow
def test_back_translation_starts_from_the_encoder_too(mlmt, encoder, corpus, tmp_path):
    text = tmp_path / "more.en"
    text.write_text("".join(f"{first} {second} one one\n" for first in toy.WORDS["en"] for second in toy.WORDS["en"]))
    settings = [*tiny.SETTINGS, f"training.init_from={encoder}", "training.max_steps=300", f"data.monolingual={text}"]
    mlmt("train", "--data", corpus, "--pairs", "de:en", "--out", tmp_path / "run", *settings)
    configs = [json.loads(file.read_text()) for file in (tmp_path / "run").rglob("config.json")]
    kinds = {(config["encoder_family"], *config["language_tags"]) for config in configs}
    assert kinds == {("xlm-roberta", "en"), ("xlm-roberta", "de")}


@pytest.fixture
def no_common_subwords(monkeypatch):
    monkeypatch.setattr(trimming, "COMMON_SUBWORDS_PER_LANGUAGE", 0)


@pytest.mark.usefixtures("no_common_subwords")
def test_import_trims_the_source_subwords_and_keeps_the_translations(mlmt, on_encoder, corpus, tmp_path):
    imported = mlmt("import", on_encoder, "--data", corpus, "--languages", "de,nl", "--out", tmp_path)
    assert "no text in en" in imported.err
    before, after = load_model(on_encoder), load_model(tmp_path)
    dropped = before.tokenizer.source.get_vocab().keys() - after.tokenizer.source.get_vocab().keys()
    assert dropped == {f"▁{word}" for word in toy.WORDS["en"]}
    assert len(after.model.get_input_embeddings().weight) == len(after.tokenizer.source)
    assert mlmt("translate", tmp_path, stdin=GERMAN).out == DUTCH
    assert licence_of(tmp_path) == "mit"


@pytest.mark.usefixtures("no_common_subwords")
@pytest.mark.parametrize("family", ["bert", pytest.param("xlm-roberta", marks=pytest.mark.slow)])
def test_a_trimmed_encoder_is_trained_from(mlmt, encoders, corpus, family, tmp_path):
    trimmed = tmp_path / "trimmed"
    assert "--data" in mlmt("import", encoders[family], "--languages", "de,en", "--out", trimmed, code=2).err
    command = ["import", encoders[family], "--data", corpus, "--languages", "de,en", "--out", trimmed]
    mlmt(*command)
    assert "holds this model already" in mlmt(*command).err
    assert "It has no decoder" in (trimmed / "README.md").read_text()
    whole, cut = open_parent(encoders[family]), open_parent(trimmed)
    assert len(cut.tokenizer) < len(whole.tokenizer)
    states = [
        model.encoder(**tokenizer("eins [SEP]</s> two", return_tensors="pt"))[0] for model, tokenizer in (whole, cut)
    ]
    assert torch.equal(*states)

    settings = [*tiny.SETTINGS, f"training.init_from={trimmed}", "training.max_steps=1", *QUICK]
    mlmt("train", "--data", corpus, "--pairs", "de:en", "--out", tmp_path / "run", *settings)
    config = load_model(tmp_path / "run").model.config
    assert (config.encoder_family, config.source_vocab_size) == (family, len(cut.tokenizer))
    assert licence_of(tmp_path / "run") == "mit"
