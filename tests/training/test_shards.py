import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt.model.gnmt import GnmtConfig, GnmtForConditionalGeneration
from hf_mlmt.training import shards
from tests.toy import random_model, row_alone, training_batch


@pytest.fixture
def threads(monkeypatch):
    monkeypatch.setattr(shards, "FEWEST_TOKENS_PER_SHARD", 1)
    yield torch.set_num_threads
    torch.set_num_threads(1)


def gradients(model, batch):
    model.zero_grad()
    loss = shards.backward(model, batch, lambda part: model(**model.packed_inputs(**part), num_items_in_batch=9).loss)
    return loss, [weight.grad for weight in model.parameters()]


@given(st.lists(st.sampled_from([4, 5, 6]), min_size=1, max_size=12), st.integers(1, 6))
def test_each_row_is_in_one_shard_and_whole(tags, count):
    def rows(batch):
        return [[ids.tolist() for ids in row_alone(batch, row).values()] for row in range(len(batch["labels"]))]

    parts = shards.split(batch := training_batch(tags), count)
    assert sorted(row for part in parts for row in rows(part)) == sorted(rows(batch))
    assert len(parts) <= count


@pytest.mark.parametrize("is_gnmt", [False, True])
@pytest.mark.parametrize(("cores", "tokens"), [(1, 8), (2, 1000), (3, 4)])
def test_the_shards_gradient_is_the_batchs(threads, monkeypatch, cores, tokens, is_gnmt):
    threads(cores)
    monkeypatch.setattr(shards, "tokens_per_shard", lambda _: tokens)
    model, batch = random_model("key_query"), training_batch([6, 4, 4, 6, 4])  # one language has no row
    if is_gnmt:
        model = GnmtForConditionalGeneration(GnmtConfig(**model.config.to_dict() | {"sharing": "none"})).eval()
    expected = model(**batch, num_items_in_batch=9).loss
    whole = torch.autograd.grad(expected, list(model.parameters()), allow_unused=True)
    torch.testing.assert_close(gradients(model, batch), (expected.detach(), list(whole)), atol=1e-5, rtol=1e-4)
    assert torch.get_num_threads() == cores


def test_dropout_on_several_threads_follows_the_seed(threads):
    threads(3)
    model, found = random_model(dropout=0.3).train(), []
    for seed in (0, 0, 0, 1):
        torch.manual_seed(seed)
        found.append(gradients(model, training_batch()))
    torch.testing.assert_close(found[:2], found[1:3], atol=0, rtol=0)
    assert found[0][0] != found[3][0]
