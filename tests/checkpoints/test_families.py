"""Every stock family against its own class in Transformers, in both directions."""

import json
import re

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GPT2Config

from hf_mlmt import load_model, pipeline, specialize
from hf_mlmt.analysis import interference
from tests import families
from tests.families import SOURCES, TARGETS

EN_DE = ["--from", "en", "--to", "de"]


@pytest.fixture(params=families.NAMES)
def family(request):
    return request.param


@pytest.fixture
def stock(family, tmp_path):
    return families.write(family, tmp_path / "stock")


def batch_for(tokenizer, prefix, sources=SOURCES, targets=TARGETS):
    batch = tokenizer([prefix + text for text in sources], text_target=targets, padding=True, return_tensors="pt")
    labels = batch["labels"].masked_fill(batch["labels"] == tokenizer.pad_token_id, -100)
    return {"input_ids": batch["input_ids"], "attention_mask": batch["attention_mask"]}, labels


def assert_same_output(model, stock, inputs, labels, start, tokens=12):
    with torch.no_grad():
        found, expected = (one(**inputs, labels=labels) for one in (model, stock))
    torch.testing.assert_close(found.logits[labels >= 0], expected.logits[labels >= 0], atol=1e-4, rtol=0)
    assert found.loss.item() == pytest.approx(expected.loss.item(), abs=1e-5)
    for beams in (1, 4):
        options = {"num_beams": beams, "max_new_tokens": tokens, "min_length": 0, **start}
        assert model.generate(**inputs, **options).tolist() == stock.generate(**inputs, **options).tolist()


def test_logits_loss_and_output_are_the_stock_models(family, stock, tmp_path):
    model, tokenizer, prefix = stock
    ours = load_model(tmp_path / "stock").model
    assert_same_output(ours, model, *batch_for(tokenizer, prefix), families.first_token(family, tokenizer))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small", "facebook/bart-large-cnn"])
def test_real_weights_and_the_way_back(name, mlmt, tmp_path):
    stock, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    sources = ["The old bridge was closed for three weeks after the storm.", "Where is my coat?"]
    targets = ["Die alte Brücke war nach dem Sturm drei Wochen lang gesperrt.", "Wo ist mein Mantel?"]
    inputs, labels = batch_for(tokenizer, "translate English to German: " * ("t5" in name), sources, targets)
    assert_same_output(model := load_model(name).model, stock, inputs, labels, {}, tokens=24)
    mlmt("export", name, "--to", "transformers", "--out", tmp_path / "back")
    torch.testing.assert_close(load_model(tmp_path / "back").model.state_dict(), model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("beams", [1, 4])
def test_both_engines_translate_as_stock_generate_does(family, stock, beams, mlmt, tmp_path):
    model, tokenizer, prefix = stock
    options = {"num_beams": beams, **families.first_token(family, tokenizer)}
    ids = model.generate(**batch_for(tokenizer, prefix)[0], max_new_tokens=8, **options)
    ids = ids[:, 1 + ("forced_bos_token_id" in options) :]
    expected = [" ".join(text.splitlines()).strip() for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]
    translator = pipeline(model=tmp_path / "stock", src_lang="en", tgt_lang="de")
    found = [one["translation_text"] for one in translator(SOURCES, num_beams=beams, max_new_tokens=8)]
    assert found == [re.sub(r"__\w+__|>>\w+<<|[a-z]{2}_[A-Z]{2}", "", text).strip() for text in expected]
    if beams == 1:  # random weights leave beams too close to each other
        command, text = ["translate", tmp_path / "stock", *EN_DE, "--beams", 1], "\n".join(SOURCES)
        assert mlmt(*command, "--engine", "ctranslate2", stdin=text).out == mlmt(*command, stdin=text).out


def test_export_then_import_gives_the_same_weights(family, stock, mlmt, tmp_path):
    model, tokenizer, prefix = stock
    mlmt("import", tmp_path / "stock", "--languages", "en,de", "--out", tmp_path / "ours")
    mlmt("export", tmp_path / "ours", "--to", "transformers", "--language", "de", "--out", back := tmp_path / "back")
    assert not list(back.glob("*.py")) and "auto_map" not in json.loads((back / "config.json").read_text())
    again = AutoModelForSeq2SeqLM.from_pretrained(back, trust_remote_code=False)
    assert type(again) is type(model)
    assert_same_output(again, model, *batch_for(tokenizer, prefix), families.first_token(family, tokenizer))
    mlmt("import", back, "--out", tmp_path / "again")
    weights = [load_file(tmp_path / name / "model.safetensors") for name in ("ours", "again")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    example = re.search(r"(?s)```python\n(.*?)```", (back / "README.md").read_text())[1]
    exec(example.replace("FOLDER_OR_HUB_ID", str(back)).replace("max_new_tokens=100", "max_new_tokens=3"), {})


def test_a_model_that_shares_everything_is_exported_for_all_its_languages(stock, mlmt, tmp_path):
    mlmt("export", tmp_path / "stock", "--to", "transformers", "--out", tmp_path / "back")
    before, after = (load_model(tmp_path / name).model for name in ("stock", "back"))
    torch.testing.assert_close(after.state_dict(), before.state_dict(), atol=0, rtol=0)
    assert after.config.offered_targets() == before.config.offered_targets()


def test_a_stock_model_is_trained_split_analyzed_exported_and_pushed(
    family, stock, corpus, mlmt, hub, tmp_path, monkeypatch
):
    """Dutch and Russian are new to some of these, and Russian's letters to most."""
    data, run = ["--data", corpus, "--pairs", "en:de,en:ru"], tmp_path / "run"
    settings = ["training.max_steps=4", "training.eval_on_start=false", "training.eval_sentences=4"]
    monkeypatch.setattr(interference, "TRAIN_SENTENCES", 20)
    how = [] if family in ("marian", "mbart50", "mt5") else ["--budget", 0.25]
    mlmt("specialize", tmp_path / "stock", *data, "--out", run, *how, *settings)
    mlmt("analyze", run, *data, "--out", tmp_path / "heads", "--sentences", 4)
    model, tokenizer = load_model(run)
    assert tokenizer.decode(tokenizer("три восемь")["input_ids"], skip_special_tokens=True).endswith("три восемь")
    assert set(model.config.offered_targets()) == {"de", "ru"} and model.config.sharing_plan().routes
    mlmt("export", run, "--to", "transformers", "--language", "ru", "--out", tmp_path / "ru")
    mlmt("push", run, "me/model")
    assert [name for name, content in hub.repos["me/model"].items() if b"/tmp" in content] == []
    options, text = ["--from", "en", "--to", "ru", "--beams", 1], "one two\nsix"
    expected = mlmt("translate", run, *options, stdin=text).out
    assert mlmt("translate", "me/model", *options, "--engine", "ctranslate2", stdin=text).out == expected
    assert mlmt("translate", tmp_path / "ru", *options, stdin=text).out == expected


@pytest.mark.parametrize("how", [{"sharing": "none"}, {"plan": {"*": {"de": 2, "fr": 1}, "*.heads": {"fr": "mask"}}}])
@pytest.mark.parametrize("family", ["marian-tagged", "nllb", "mbart", "flan"])
def test_a_mixed_batch_is_routed_by_the_ids_that_name_its_languages(family, how, stock, mlmt, tmp_path):
    mlmt("import", tmp_path / "stock", "--languages", "en,de,fr", "--out", tmp_path / "ours")
    model, tokenizer = load_model(tmp_path / "ours")
    split = specialize(model, **how)
    for weight in split.parameters():
        weight.data.add_(0.05 * torch.randn_like(weight))
    texts, targets = tokenizer(SOURCES, add_special_tokens=False)["input_ids"], ["fr", "de", "fr"]
    marks, eos = [split.config.marks("en", target) for target in targets], [split.config.eos_token_id]
    rows = [(one.source(ids + eos), one.target(ids + eos)) for one, ids in zip(marks, texts, strict=True)]
    pad = torch.nn.utils.rnn.pad_sequence
    ids, labels = (pad([torch.tensor(row[side]) for row in rows], True, -100) for side in (0, 1))
    inputs = {"input_ids": ids.where(ids >= 0, split.config.pad_token_id), "attention_mask": (ids >= 0).long()}
    together = split(**inputs, labels=labels).logits
    named = torch.tensor([one.language_id for one in marks])
    outputs = split.generate(**inputs, language_ids=named, num_beams=2, max_new_tokens=5)
    for number, (source, target) in enumerate(rows):
        alone = {"input_ids": torch.tensor([source]), "language_ids": named[number, None]}
        torch.testing.assert_close(
            together[number, : len(target)], split(**alone, labels=torch.tensor([target])).logits[0], atol=1e-4, rtol=0
        )
        expected = split.generate(**alone, num_beams=2, max_new_tokens=5)[0]
        assert outputs[number, : len(expected)].tolist() == expected.tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")  # a random model's translations have faults
@pytest.mark.parametrize("family", ["marian", "nllb", "mbart", "flan"])
def test_a_stock_model_is_split_by_source_and_exported_for_each(family, stock, corpus, mlmt, tmp_path):
    run = tmp_path / "run"
    plan = "model.plan={encoder.*.ffn: {each_source: 4}, '*.v': {from nl: copy}, '*.heads': {from en: mask}}"
    settings = ["training.max_steps=4", "training.eval_on_start=false", "training.eval_sentences=4", plan]
    mlmt("specialize", tmp_path / "stock", "--data", corpus, "--pairs", "en:de,nl:de", "--out", run, *settings)
    model = load_model(run).model
    ids = torch.tensor([[7, 9, 11, 8]] * 2)
    language_ids = torch.tensor([model.config.language_id(source, "de") for source in ("en", "nl")])
    states = model.encoder(ids, language_ids=language_ids)[0]
    assert not torch.allclose(states[0], states[1], atol=1e-4)
    for source in ("en", "nl"):
        mlmt("export", run, "--to", "transformers", "--from", source, "--out", tmp_path / source)
        options = ["--from", source, "--to", "de", "--beams", 1]
        expected = mlmt("translate", run, *options, stdin="one two").out
        assert mlmt("translate", run, *options, "--engine", "ctranslate2", stdin="one two").out == expected


def test_an_unknown_family_gets_the_list_of_known_ones(mlmt, tmp_path):
    GPT2Config().save_pretrained(tmp_path)
    err = mlmt("translate", tmp_path, code=2).err
    assert all(name in err for name in ("'gpt2'", "Marian", "M2M-100", "NLLB", "mBART", "BART", "T5", "mT5", "ByT5"))


def test_a_model_with_no_stock_form_says_why(mlmt, trained, tmp_path):
    err = mlmt("export", trained, "--to", "transformers", "--language", "de", "--out", tmp_path / "out", code=2).err
    assert "no stock form: it has positions=rotary" in err
    assert not (tmp_path / "out/config.json").exists()


@pytest.mark.parametrize("family", ["nllb"])
def test_a_source_language_is_never_guessed(stock, mlmt, tmp_path):
    assert "Name the source language" in mlmt("translate", tmp_path / "stock", "--to", "de", stdin="one", code=2).err
