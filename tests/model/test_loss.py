import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from hf_mlmt.model.network import loss
from hf_mlmt.model.network.dropout import dropout
from hf_mlmt.model.sharing.packing import ROUND_TOKENS, lay_out, rounded_up
from tests.toy import random_batch, random_model


def gradients(model, value):
    return torch.autograd.grad(value, list(model.parameters()))


@pytest.mark.parametrize("sharing", ["full", "key_query", "none"])
@pytest.mark.parametrize("tied", [True, False])
def test_the_packed_loss_and_its_gradients_equal_the_plain_ones(sharing, tied, monkeypatch):
    monkeypatch.setattr(loss, "CPU_CHUNK", 4)
    model, batch = random_model(sharing, share_encoder_decoder_embeddings=tied).double(), random_batch()
    batch["labels"][0, 0] = -100  # ignored, but not padding
    plain = F.cross_entropy(model(**batch).logits.flatten(0, 1), batch["labels"].flatten(), label_smoothing=0.1)
    packed = model(**batch, loss_only=True, label_smoothing=0.1)
    assert packed.logits is None
    torch.testing.assert_close(packed.loss, plain)
    torch.testing.assert_close(model(**batch, label_smoothing=0.1).loss, plain)
    torch.testing.assert_close(gradients(model, 3 * packed.loss), gradients(model, 3 * plain))


def test_the_loss_is_divided_by_the_tokens_of_the_whole_update():
    model, batch = random_model(), random_batch()
    tokens = (batch["labels"] != -100).sum()
    torch.testing.assert_close(model(**batch, num_items_in_batch=100).loss, model(**batch).loss * tokens / 100)


def test_bfloat16_stays_close_to_float32():
    model, batch = random_model("key_query"), random_batch()
    exact = model(**batch, loss_only=True).loss
    with torch.autocast("cpu", torch.bfloat16):
        rough = model(**batch, loss_only=True).loss
    torch.testing.assert_close(rough, exact, rtol=0.02, atol=0)
    flat = [torch.cat([gradient.flatten() for gradient in gradients(model, value)]) for value in (rough, exact)]
    assert F.cosine_similarity(*flat, dim=0) > 0.98


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_at_its_rate_in_every_position_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(40_000, 8), rate, training=True)
    torch.testing.assert_close((dropped == 0).float().mean(0), torch.full([8], rate), atol=0.01, rtol=0)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 3)), min_size=1, max_size=8))
def test_packing_puts_each_token_in_its_groups_slice_and_back(rows):
    lengths, groups = torch.tensor(rows).T
    keep = torch.arange(6) < lengths[:, None]
    layout = lay_out(keep.shape, keep, groups)
    slices = layout.pack(groups[:, None].expand(-1, 6)).split(list(layout.sizes))
    assert [part.unique().tolist() for part in slices] == [[group] for group in layout.routes]
    values = torch.rand(len(rows), 6, 2)
    assert torch.equal(layout.pad(layout.pack(values)), values * keep[..., None])


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(0, 2)), min_size=1, max_size=8))
def test_rounding_adds_the_least_padding_that_makes_each_group_round(rows):
    lengths, groups = torch.tensor(rows).T
    keep = torch.arange(20) < lengths[:, None]
    more = rounded_up(keep, groups)
    assert more[keep].all()
    for own in (groups == group for group in groups.unique()):
        assert more[own].sum() == min((keep[own].sum() / ROUND_TOKENS).ceil() * ROUND_TOKENS, keep[own].numel())
