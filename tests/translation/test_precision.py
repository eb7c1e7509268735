"""The precision in which a model translates."""

import json

import pytest
import torch
from safetensors.torch import load_file

from hf_mlmt import MlmtConfig, load_model, pipeline
from hf_mlmt.errors import UserError
from hf_mlmt.model.decoding.batches import decode
from hf_mlmt.model.decoding.stepping import DecoderSteps
from hf_mlmt.model.gnmt import GnmtConfig
from hf_mlmt.translation import precision, torch_engine
from hf_mlmt.translation.ctranslate2_device import compute_type
from tests import families
from tests.toy import ending_model, random_sources


@pytest.fixture
def computed_in(monkeypatch):
    """Collects the types of the decoder's states."""
    dtypes = set()
    logits = DecoderSteps.logits
    monkeypatch.setattr(DecoderSteps, "logits", lambda self, hidden: dtypes.add(hidden.dtype) or logits(self, hidden))
    return dtypes


@pytest.mark.parametrize(
    ("config", "fastest", "expected"),
    [
        (MlmtConfig(), "bfloat16", torch.bfloat16),
        (MlmtConfig(), "float16", torch.float16),
        (MlmtConfig(), "float32", torch.float32),
        (MlmtConfig(scale_attention=False), "bfloat16", torch.bfloat16),
        (MlmtConfig(scale_attention=False), "float16", torch.float32),
        (MlmtConfig(encoder_stack={"scale_attention": False}), "float16", torch.float32),
        (GnmtConfig(), "bfloat16", torch.float32),
    ],
)
def test_a_gpu_gets_its_fastest_safe_type_and_a_cpu_float32(config, fastest, expected, monkeypatch):
    monkeypatch.setattr(precision, "quickest_precision", lambda _: fastest)
    assert precision.automatic_dtype(config, torch.device("cuda")) == expected
    assert precision.automatic_dtype(config, torch.device("cpu")) == torch.float32


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float16"])
def test_both_commands_run_in_the_named_precision(name, trained, corpus, mlmt, computed_in):
    assert mlmt("translate", trained, "--to", "de", "--precision", name, stdin="two <b>six</b>").out == (
        "zwei <b>sechs</b>\n"
    )
    options = ["--data", corpus, "--pairs", "en:de", "--sentences", 5, "--precision", name, "--json"]
    assert json.loads(mlmt("evaluate", trained, *options).out)["pairs"]["en:de"]["chrf"] > 90
    assert computed_in == {getattr(torch, name)}


def test_scores_are_summed_in_float32():
    model = precision.converted_copy(ending_model(), torch.bfloat16)
    scores = torch.tensor([found[0].score for found in decode(model, random_sources(), length_penalty=0.0)])
    assert (scores.bfloat16().float() != scores).all()


def test_a_loaded_model_keeps_its_type_and_its_weights(trained, computed_in):
    model, tokenizer = load_model(trained)
    model.train()
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    translator = pipeline(model=model, tokenizer=tokenizer, dtype=torch.bfloat16, device="cpu")
    assert translator("two six", tgt_lang="de") == [{"translation_text": "zwei sechs"}]
    assert computed_in == {torch.bfloat16}
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)
    assert model.training and all(weight.requires_grad for weight in model.parameters())


def test_only_an_opened_model_is_rounded_unasked_and_it_is_saved_exactly(trained, tmp_path, hub, monkeypatch):
    monkeypatch.setattr(torch_engine, "automatic_dtype", lambda *_: torch.bfloat16)
    model, tokenizer = load_model(trained)
    assert pipeline(model=model, tokenizer=tokenizer).model is model

    translator = pipeline(model=trained)
    translator.save_pretrained(tmp_path / "saved")
    translator.push_to_hub("me/model")
    assert translator.model.dtype == torch.bfloat16
    (tmp_path / "pushed.safetensors").write_bytes(hub.repos["me/model"]["model.safetensors"])
    for file in (tmp_path / "saved/model.safetensors", tmp_path / "pushed.safetensors"):
        torch.testing.assert_close(load_file(file), load_file(trained / "model.safetensors"), rtol=0, atol=0)


def test_t5_is_refused_in_float16(corpus, mlmt, tmp_path):
    families.write("t5", t5 := tmp_path / "t5")
    commands = [
        ["translate", t5, "--to", "de"],
        ["translate", t5, "--to", "de", "--engine", "ctranslate2"],
        ["evaluate", t5, "--data", corpus, "--pairs", "en:de"],
    ]
    for command in commands:
        assert "overflow in float16. Use bfloat16 or float32" in mlmt(*command, "--precision", "float16", code=2).err
    with pytest.raises(UserError, match="overflow in float16"):
        pipeline(model=t5, dtype=torch.float16)


@pytest.mark.parametrize("command", [["translate"], ["evaluate", "--data", "phrasebook"]])
@pytest.mark.parametrize("name", ["bf16", "int8"])
def test_an_unknown_precision_is_refused_before_the_model_is_opened(command, name, mlmt, tmp_path):
    message = mlmt(*command, tmp_path / "no-model", "--precision", name, code=2).err
    assert f"Unknown precision '{name}'" in message and "auto, float32, bfloat16, float16" in message


def test_ctranslate2_gets_the_precision_or_refuses_it(trained, mlmt, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "1")
    command = ["translate", trained, "--to", "de", "--engine", "ctranslate2", "--precision"]
    assert mlmt(*command, "float32", stdin="two six").out == "zwei sechs\n"
    assert "cannot run in float16 on this CPU" in mlmt(*command, "float16", code=2).err
    monkeypatch.setattr("ctranslate2.get_supported_compute_types", lambda *_: {"float16", "int8_float16"})
    assert compute_type("float16", "float32", "cuda", 0) == "float16"
    assert compute_type("float16", "int8", "cuda", 0) == "int8_float16"
