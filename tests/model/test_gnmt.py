import pytest
import torch
from torch.nn import functional as F

from hf_mlmt.model.gnmt import GnmtConfig, GnmtForConditionalGeneration
from tests import toy


@pytest.fixture(params=["full", "none"])
def model(request):
    torch.manual_seed(0)
    shape = {"vocab_size": 40, "d_model": 16, "encoder_layers": 2, "decoder_layers": 3}
    return GnmtForConditionalGeneration(GnmtConfig(**shape, language_tags=toy.TAGS, sharing=request.param)).eval()


def test_a_row_does_not_depend_on_its_batch_and_the_loss_is_the_plain_one(model):
    output = model(**(batch := toy.random_batch()))
    for row in range(5):
        alone = model(**toy.row_alone(batch, row)).logits[0]
        torch.testing.assert_close(output.logits[row, : len(alone)], alone)
    plain = F.cross_entropy(output.logits.flatten(0, 1), batch["labels"].flatten())
    torch.testing.assert_close(model(**batch, loss_only=True).loss, plain)


def test_beam_search_with_the_cache_equals_that_without(model):
    batch = toy.random_batch()
    options = {"attention_mask": batch["attention_mask"], "num_beams": 3, "max_new_tokens": 6}
    cached, plain = (model.generate(batch["input_ids"], use_cache=on, **options).tolist() for on in (True, False))
    assert cached == plain


def test_it_learns_through_the_same_commands(mlmt, corpus, tmp_path):
    settings = [*toy.SETTINGS, "model.architecture=gnmt", "training.max_steps=300", "model.dropout=0"]
    mlmt(
        "train",
        "--data",
        corpus,
        "--pairs",
        "en:de",
        "--out",
        tmp_path / "run",
        *settings,
        "training.learning_rate=0.02",
    )
    assert mlmt("translate", tmp_path / "run", stdin="two six one").out == "zwei sechs eins\n"
    assert (
        "no attention heads" in mlmt("analyze", tmp_path / "run", "--data", corpus, "--out", tmp_path / "a", code=2).err
    )
    assert "GNMT baseline" in mlmt("export", tmp_path / "run", code=2).err


def test_bfloat16_is_refused_on_a_cpu_without_it(mlmt, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    settings = [*toy.SETTINGS, "model.architecture=gnmt", "training.precision=bfloat16"]
    refused = mlmt("train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path / "run", *settings, code=2)
    assert "training.precision=float32" in refused.err
