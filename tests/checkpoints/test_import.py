import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, MarianMTModel, MarianTokenizer

from hf_mlmt import MlmtForConditionalGeneration, load_corpus, load_model, pipeline
from hf_mlmt.data.batching.encoded import encode_split
from tests.opus import write_opus

TEXTS = ["one two three", "eight, seven", "five"]


@pytest.fixture(params=[(), ("deu", "nld", "pt_BR")], ids=["bilingual", "tagged"])
def imported(request, mlmt, tmp_path):
    out = mlmt("import", write_opus(tmp_path / "opus", request.param), "--out", tmp_path / "ours").out
    assert out.endswith("into de, nl, pt-br.\n" if request.param else "into de.\n")
    return tmp_path / "opus", tmp_path / "ours", ">>deu<< " if request.param else ""


def test_ids_logits_and_beams_are_those_of_stock_marian(imported):
    opus, ours, tag = imported
    stock, model = MarianMTModel.from_pretrained(opus), MlmtForConditionalGeneration.from_pretrained(ours)
    before, after = MarianTokenizer.from_pretrained(opus), AutoTokenizer.from_pretrained(ours)
    batch, same = (
        one(
            [tag + text for text in TEXTS],
            text_target=["eins", "acht sieben", "fünf"],
            padding=True,
            return_tensors="pt",
        )
        for one in (before, after)
    )
    torch.testing.assert_close(dict(same), dict(batch))
    torch.testing.assert_close(model(**batch).logits, stock(**batch).logits, atol=1e-4, rtol=0)
    del batch["labels"]
    expected = stock.generate(**batch, num_beams=5, max_new_tokens=12)
    plain = after(TEXTS, padding=True, return_tensors="pt")
    assert model.generate(**plain, tgt_lang="de", max_new_tokens=12).tolist() == expected.tolist()
    found = pipeline(model=ours)(TEXTS, tgt_lang="de", max_new_tokens=12, protect=False)
    assert [one["translation_text"] for one in found] == before.batch_decode(expected, skip_special_tokens=True)


def test_typed_tags_stay_text_and_a_wrong_target_is_refused(imported, mlmt):
    translator = pipeline(model=imported[1])
    seen = []
    translator.model.encoder.register_forward_pre_hook(
        lambda _, __, given: seen.append(given["input_ids"][0]), with_kwargs=True
    )
    translator(">>nld<< one </s> two", tgt_lang="de", max_new_tokens=1, protect=False)
    pieces = translator.tokenizer.convert_ids_to_tokens(seen[0])
    assert ">>nld<<" not in pieces and pieces.count("</s>") == 1
    assert "The choices are: de" in mlmt("translate", imported[1], "--to", "fr", code=2).err


def test_it_is_ready_to_analyze_fine_tune_export_and_push(imported, mlmt, corpus, tmp_path, hub):
    ours, data = imported[1], ["--data", corpus, "--pairs", "en:de"]
    split, translator = load_corpus(corpus, "en:de")["dev"], pipeline(model=ours)
    target = encode_split(split, translator.tokenizer, translator.model.config, 100)[0][0].example(0)[1]
    assert target == MarianTokenizer.from_pretrained(imported[0])(text_target=next(iter(split))["tgt"])["input_ids"]
    mlmt("analyze", ours, *data, "--out", tmp_path / "analysis", "--sentences", 4)
    settings = ["training.max_steps=250", "training.learning_rate=0.02", "model.dropout=0"]
    start = ["specialize", ours] if imported[2] else ["train", f"training.init_from={ours}"]
    mlmt(*start, *data, "--out", tmp_path / "tuned", *settings)
    mlmt("push", tmp_path / "tuned", "tuned")
    assert [name for name, content in hub.repos["me/tuned"].items() if str(tmp_path).encode() in content] == []
    for engine in ("torch", "ctranslate2"):
        assert mlmt("translate", "me/tuned", "--to", "de", "--engine", engine, stdin="two six").out == "zwei sechs\n"


def test_what_cannot_be_imported_is_refused_with_the_reason(mlmt, trained, tmp_path):
    def refusal(folder):
        err = mlmt("import", folder, "--out", tmp_path / "out", code=2).err
        assert not (tmp_path / "out").exists()
        return err

    assert "own already" in refusal(trained)
    file = write_opus(tmp_path / "moved") / "model.safetensors"
    save_file(load_file(file) | {"model.encoder.embed_positions.weight": torch.randn(512, 32)}, file, {"format": "pt"})
    assert "position" in refusal(file.parent)
    assert json.loads((file.parent / "config.json").read_text())["model_type"] == "marian"


@pytest.mark.parametrize("untied", ["share_encoder_decoder_embeddings", "tie_word_embeddings"])
def test_embeddings_that_are_not_tied_stay_apart(untied, mlmt, tmp_path):
    stock = MarianMTModel.from_pretrained(write_opus(tmp_path / "opus", **{untied: False}))
    mlmt("export", tmp_path / "opus", "--to", "transformers", "--out", tmp_path / "back")
    ids = torch.tensor([[5, 6, 7, 0]])
    for model in (load_model(tmp_path / "opus").model, MarianMTModel.from_pretrained(tmp_path / "back")):
        torch.testing.assert_close(model(ids, labels=ids).logits, stock(ids, labels=ids).logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["./model", "./runs/model", "~/model"])
def test_a_missing_folder_is_not_looked_for_on_the_hub(name, mlmt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "No such model folder" in mlmt("import", name, "--out", "out", code=2).err
