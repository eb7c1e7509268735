import json
import shutil

import ctranslate2
import pytest
import torch
from transformers import AutoTokenizer

from hf_mlmt import pipeline, specialize
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.model.text.faults import Place, TranslationWarning
from hf_mlmt.model.text.segments import Segment
from hf_mlmt.translation import ctranslate2_device
from hf_mlmt.translation.ctranslate2_engine import Exported
from hf_mlmt.translation.ctranslate2_format import write_export
from hf_mlmt.translation.ctranslate2_stopping import Ended, as_generate_ends, doubtful
from tests.toy import PLAN, random_model

LINES = "two six one\n\nthree four\n  \neight seven five two\n"
MARIAN = {"normalize_before": False, "attention_bias": True, "activation_function": "swish", "scale_embedding": False}
MARIAN |= {"positions": "sinusoids"}


@pytest.fixture
def checkpoint(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model", ignore=shutil.ignore_patterns("checkpoints"))


def translated(export, texts, language, beams):
    segments = [Segment(text, language, Place("Line", number)) for number, text in enumerate(texts, 1)]
    return [found[0].text for found in Exported(export).engine(beams).translate(segments)]


def random_with(trained, sharing, **changes):
    tokenizer = AutoTokenizer.from_pretrained(trained)
    tags = {language: tokenizer.convert_tokens_to_ids(f">>{language}<<") for language in ("de", "nl", "ru")}
    return random_model(sharing, vocab_size=len(tokenizer), language_tags=tags, **changes), tokenizer


@pytest.mark.parametrize(
    ("sharing", "changes", "models"),
    [
        ("full", {}, [["de", "nl", "ru"]]),
        ("key_query", {"language_groups": [["ru", "de"]]}, [["ru", "de"], ["nl"]]),
        ("none", {"share_encoder_decoder_embeddings": False, "decoder_attention_heads": 2}, [["de"], ["nl"], ["ru"]]),
        ("ffn", MARIAN, [["de"], ["nl"], ["ru"]]),
        ("full", {"plan": json.loads(json.dumps(PLAN).replace('"tr"', '"ru"'))}, [["de"], ["nl"], ["ru"]]),
        ("full", {"plan": {"decoder.1.ffn": {"nl": 2}}, "gated_ffn": True}, [["de", "ru"], ["nl"]]),
    ],
)
def test_each_groups_model_gives_the_probabilities_of_its_languages(trained, tmp_path, sharing, changes, models):
    model, tokenizer = random_with(trained, sharing, **changes)
    write_export(Checkpoint(model, tokenizer), tmp_path, "float32", "fingerprint")
    stored = json.loads((tmp_path / "export.json").read_text())["models"]
    assert list(stored.values()) == models
    source, target = tokenizer.encode("two six one"), tokenizer.encode("zwei sechs eins")
    for name, languages in stored.items():
        for language in languages:
            ids = model.config.marks("en", language).source(source)
            logits = model(torch.tensor([ids]), labels=torch.tensor([target])).logits[0]
            pieces = ([tokenizer.convert_ids_to_tokens(side)] for side in (ids, target[:-1]))
            found = ctranslate2.Translator(str(tmp_path / name)).score_batch(*pieces)[0].log_probs
            assert found == pytest.approx(logits.log_softmax(1)[range(len(target)), target].tolist(), abs=1e-4)


def test_int8_leaves_the_model_alone_and_serves_every_group(trained, tmp_path):
    translator = pipeline(model=trained)
    model = specialize(translator.model)
    write_export(Checkpoint(model, translator.tokenizer), tmp_path, "int8", "fingerprint")
    torch.testing.assert_close(model.state_dict(), specialize(translator.model).state_dict(), atol=0, rtol=0)
    for language, expected in {"de": "zwei sechs", "nl": "twee zes", "ru": "два шесть"}.items():
        assert translated(tmp_path, ["two six"], language, 5) == [expected]


@pytest.mark.parametrize("beams", [2, 3, 4])
def test_poor_hypotheses_that_end_early_do_not_cut_the_best_one(trained, tmp_path, beams):
    translator, text = pipeline(model=trained), "eight seven five two"
    with torch.no_grad():  # ending becomes the second choice at every step
        for bias in translator.model.output_biases():
            bias[translator.model.config.eos_token_id] += 3
    write_export(Checkpoint(translator.model, translator.tokenizer), tmp_path, "float32", "fingerprint")
    assert translated(tmp_path, [text], "de", beams) == ["acht sieben fünf zwei"]


def test_a_translation_that_never_ends_stops_where_the_torch_engines_does(trained, tmp_path):
    model, tokenizer = random_with(trained, "key_query")
    write_export(Checkpoint(model, tokenizer), tmp_path, "float32", "fingerprint")
    texts = ["two", "two six one"]
    with pytest.warns(TranslationWarning, match="lines 1, 2: the translation did not end"):
        expected = pipeline(model=model, tokenizer=tokenizer)(texts, tgt_lang="nl", num_beams=1)
    with pytest.warns(TranslationWarning, match="Lines 1, 2: the translation did not end"):
        found = translated(tmp_path, texts, "nl", 1)
    assert found == [result["translation_text"] for result in expected]


@pytest.mark.parametrize("options", [["--beams", 1], [], ["--quantization", "int8"]])
def test_a_checkpoint_is_converted_once_and_translates_line_for_line(mlmt, trained, options):
    command = ["translate", trained, "--to", "de", "--engine", "ctranslate2", *options]
    assert mlmt(*command, stdin=LINES).out == "zwei sechs eins\n\ndrei vier\n\nacht sieben fünf zwei\n"
    assert "Converting" not in mlmt(*command, stdin="").err
    assert not (trained / "ctranslate2").exists()


def test_translating_leaves_torch_its_threads(mlmt, trained):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        mlmt("translate", trained, "--to", "de", "--engine", "ctranslate2", stdin="two six")
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_an_export_is_used_until_its_checkpoint_changes(mlmt, checkpoint):
    assert "group-1: " in mlmt("export", checkpoint, "--to", "ctranslate2", "--quantization", "int8").out
    (checkpoint / "ctranslate2/group-1/model.bin").write_bytes(b"")
    command = ["translate", checkpoint, "--to", "ru", "--engine", "ctranslate2"]
    assert "CTranslate2 cannot load" in mlmt(*command, stdin="one", code=2).err
    specialize(pipeline(model=checkpoint).model).save_pretrained(checkpoint)
    assert mlmt(*command, stdin="two six").out == "два шесть\n"


def test_an_export_stands_alone_and_replaces_an_earlier_one(mlmt, checkpoint, tmp_path):
    mlmt("specialize", checkpoint, "--out", tmp_path / "split")
    mlmt("export", tmp_path / "split", "--out", out := tmp_path / "export")
    assert len(list(out.glob("group-*"))) == 4
    mlmt("export", checkpoint, "--out", out)
    assert len(list(out.glob("group-*"))) == 1
    shutil.rmtree(checkpoint)
    assert mlmt("translate", out, "--to", "Dutch", stdin="two six").out == "twee zes\n"
    assert "exported in float32" in mlmt("translate", out, "--to", "de", "--quantization", "int8", code=2).err
    assert "is for --engine ctranslate2" in mlmt("translate", out, "--to", "de", "--engine", "torch", code=2).err
    assert "Input line 2 has" in mlmt("translate", out, "--to", "de", stdin="one\n" + "two " * 2000, code=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "--to", "onnx"], "ctranslate2"),
        (["export", "--quantization", "int4"], "int8"),
        (["export", "--out", "."], "did not write"),
        (["translate", "--to", "de", "--engine", "ct2"], "ctranslate2"),
        (["translate", "--to", "de", "--quantization", "int8"], "is for --engine ctranslate2"),
        (["translate", "--to", "fr", "--engine", "ctranslate2"], "de, "),
    ],
)
def test_mistakes_get_one_message(mlmt, checkpoint, monkeypatch, arguments, message):
    monkeypatch.chdir(checkpoint)
    assert message in mlmt(arguments[0], checkpoint, *arguments[1:], code=2).err


@pytest.mark.parametrize("has_cublas", [True, False])
def test_each_process_takes_its_own_gpu_if_cublas_is_there(monkeypatch, caplog, has_cublas):
    monkeypatch.setattr(ctranslate2_device, "has_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    monkeypatch.setattr(ctranslate2_device, "CUBLAS", "libm.so.6" if has_cublas else "libabsent.so")
    options = ctranslate2_device.device_options()
    assert (options["device"], options.get("device_index")) == (("cuda", 3) if has_cublas else ("cpu", None))
    assert ("pip install nvidia-cublas-cu12" in caplog.text) != has_cublas


@pytest.mark.parametrize(
    ("late_steps", "expected"), [([-1.0, -1.5, -0.1, -0.1], "a"), ([-0.9, -0.9, -0.8, -0.1], "late")]
)
def test_a_hypothesis_counts_only_if_generate_would_have_waited_for_it(late_steps, expected):
    """After two steps, two have ended, and the worse has -1 per step. Only a beam that is better than that goes on."""
    found = [Ended(["late"], sum(late_steps) / 4, 4), Ended(["a"], -0.8, 2), Ended(["b"], -1.0, 2)]
    assert doubtful(found, 2) == found[:1]
    assert as_generate_ends(found, [late_steps], 2, 1.0)[0].pieces == [expected]
