"""A model on a text encoder is used as any other: translated with, scored, analyzed, exported and uploaded."""

import json
import re
import subprocess

import pytest
import torch
import transformers

from hf_mlmt import load_corpus, load_model, pipeline
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment
from hf_mlmt.translation.ctranslate2_export import export_ctranslate2
from tests.plain import python_with
from tests.text_encoders.roberta import write_roberta

GERMAN = ["eins zwei drei", "acht fünf", "sieben vier sechs eins"]
DUTCH = ["een twee drie", "acht vijf", "zeven vier zes een"]
PLAIN_TRANSFORMERS = """
import importlib.util, json, sys
assert not importlib.util.find_spec("hf_mlmt")
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline
lines, snippet, folder = json.loads(sys.argv[2])
translator = pipeline("translation", model="me/numbers", trust_remote_code=True)
translator.save_pretrained(folder)
tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained(folder, trust_remote_code=True)
ids = model.generate(**tokenizer(lines, padding=True, return_tensors="pt"), tgt_lang="nl")
piped = [found["translation_text"] for found in translator(lines, tgt_lang="nl")]
print(json.dumps([piped, tokenizer.batch_decode(ids, skip_special_tokens=True)]))
exec(snippet)
model.push_to_hub("me/again")
"""


def texts(results):
    return [result["translation_text"] for result in results]


def test_generate_needs_a_target_only_if_there_are_several(on_encoder, encoder, corpus):
    model, tokenizer = load_model(on_encoder)
    inputs = tokenizer(GERMAN[:2], padding=True, return_tensors="pt")
    ids = model.generate(**inputs, tgt_lang=["nl", "en"])
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == ["een twee drie", "eight five"]
    assert torch.equal(model.generate(inputs["input_ids"], tgt_lang=["nl", "en"]), ids)
    with pytest.raises(UserError, match="Name the target"):
        model.generate(**inputs)
    model.config.untrained_targets = ["en"]
    assert tokenizer.batch_decode(model.generate(**inputs), skip_special_tokens=True) == DUTCH[:2]


def test_transformers_collator_pads_both_sides(on_encoder):
    model, tokenizer = load_model(on_encoder)
    rows = [tokenizer(source, text_target=target) for source, target in zip(GERMAN, DUTCH, strict=True)]
    for row in rows:
        row["labels"] = model.config.marks("de", "nl").target(row["labels"])
    collate = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    batch = collate(rows)
    best = model(**batch).logits.argmax(-1).where(batch["labels"] >= 0, -100)
    assert torch.equal(best[:, 1:], batch["labels"][:, 1:])
    losses = [model(**collate([row])).loss * len(row["labels"]) for row in rows]
    assert model(**batch).loss.item() == pytest.approx((sum(losses) / (batch["labels"] >= 0).sum()).item(), rel=1e-4)


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_markup_and_what_the_encoder_cannot_read_come_through(mlmt, on_encoder, engine):
    lines = "eins <b>zwei</b> drei\nacht fünf 🙂\n{name} sieben vier"
    marked, emoji, placeholder = mlmt(
        "translate", on_encoder, "--to", "nl", "--engine", engine, stdin=lines
    ).out.splitlines()
    assert (marked, emoji) == ("een <b>twee</b> drie", "acht vijf 🙂")
    assert "{name}" in placeholder


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_it_translates_in_half_precision(on_encoder, dtype):
    model, tokenizer = load_model(on_encoder)
    assert texts(pipeline(model=on_encoder, dtype=dtype)(GERMAN, tgt_lang="nl")) == DUTCH
    assert texts(pipeline(model=model, tokenizer=tokenizer, dtype=dtype)(GERMAN, tgt_lang="nl")) == DUTCH


def test_any_source_is_taken_with_one_warning(mlmt, on_encoder, corpus):
    translated = mlmt("translate", on_encoder, "--from", "Luxembourgish", "--to", "nl", stdin="\n".join(GERMAN))
    assert translated.out.splitlines() == DUTCH
    assert translated.err.count("never trained on lb") == 1
    assert "never trained" not in mlmt("translate", on_encoder, "--from", "deu", "--to", "nl", stdin="eins").err
    scored = mlmt("evaluate", on_encoder, "--data", corpus, "--pairs", "nl:en", "--include-trained")
    assert "nl:en" in scored.out
    assert scored.err.count("never trained on nl") == 1


@pytest.mark.slow
def test_it_is_analyzed(mlmt, on_encoder, corpus, tmp_path):
    mlmt("analyze", on_encoder, "--data", corpus, "--out", tmp_path, "--sentences", 12)
    importance = json.loads((tmp_path / "importance.json").read_text())["pairs"]
    assert importance.keys() == {"de:en", "de:nl", "en:nl"}
    assert all(sum(layer) > 0 for layer in importance["de:nl"]["encoder"])


@pytest.mark.parametrize("family", ["xlm-roberta", "bert", "roberta"])
def test_ctranslate2_gives_the_log_probabilities_of_torch(encoders, corpus, family, tmp_path):
    checkpoint = load_model(encoders.get(family) or write_roberta(tmp_path / "roberta"), load_corpus(corpus, "de:en"))
    model, tokenizer = checkpoint
    with torch.no_grad():
        for weight in model.decoder.layers.parameters():  # A new decoder takes little notice of its source.
            weight.mul_(3)
    exported = export_ctranslate2(checkpoint, tmp_path / "export", "float32")
    [source] = exported.engine(1).sources([Segment("eins ω zwei", "en", Place("line", 1))])
    labels = model.config.marks("de", "en").target(tokenizer(text_target="one two")["input_ids"])
    logits = model(torch.tensor([source.ids]), labels=torch.tensor([labels])).logits[0]
    expected = logits.log_softmax(-1)[range(len(labels)), labels].tolist()
    subwords = tokenizer.source.convert_ids_to_tokens(source.ids)
    translator = pytest.importorskip("ctranslate2").Translator(str(tmp_path / "export/group-1"))
    [scored] = translator.score_batch([subwords], [tokenizer.convert_ids_to_tokens(labels[:-1])])
    assert scored.log_probs == pytest.approx(expected, abs=1e-3)


def test_the_int8_export_translates_and_there_is_no_stock_one(mlmt, on_encoder, tmp_path):
    mlmt("export", on_encoder, "--to", "ctranslate2", "--quantization", "int8", "--out", tmp_path / "int8")
    assert mlmt("translate", tmp_path / "int8", "--to", "nl", stdin="\n".join(GERMAN)).out.splitlines() == DUTCH
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "int8", trust_remote_code=True)
    assert tokenizer.tokenize("eins") == ["▁eins"]
    refused = mlmt("export", on_encoder, "--to", "transformers", "--out", tmp_path / "stock", code=2)
    assert "text encoder" in refused.err and "--to ctranslate2" in refused.err


def test_a_new_decoder_is_not_uploaded_with_the_encoders_tokenizer(encoder, corpus, hub):
    model, tokenizer = load_model(encoder, load_corpus(corpus, "de:en"))
    with pytest.raises(UserError, match="Pass tokenizer="):
        model.push_to_hub("me/new")
    model.push_to_hub("me/new", tokenizer=tokenizer)
    assert b"license: mit" in hub.repos["me/new"]["README.md"]
    assert "source_tokenizer.json" in hub.repos["me/new"]


@pytest.mark.slow
def test_the_upload_runs_where_only_transformers_is_installed(mlmt, on_encoder, hub, tmp_path, tmp_path_factory):
    mlmt("push", on_encoder, "me/numbers")
    card = hub.repos["me/numbers"]["README.md"].decode()
    assert "license: mit" in card and "`xlm-roberta` text encoder" in card
    snippet = re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]
    python = python_with(tmp_path / "packages", "torch", "transformers")
    arguments = json.dumps([GERMAN, snippet, str(tmp_path / "saved")])
    done = subprocess.run(
        [*python, PLAIN_TRANSFORMERS, arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stderr
    translations, from_card = done.stdout.splitlines()
    assert json.loads(translations) == [DUTCH, DUTCH]
    assert from_card.startswith("[{'translation_text': ")
    for files in (hub.repos["me/numbers"], hub.repos["me/again"]):
        assert "source_tokenizer.json" in files
        assert [name for name in files if str(tmp_path_factory.getbasetemp()).encode() in files[name]] == []
