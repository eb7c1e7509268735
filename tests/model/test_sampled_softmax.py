import pytest
import torch
from torch.nn import functional as F

from hf_mlmt.model.gnmt import GnmtConfig, GnmtForConditionalGeneration
from hf_mlmt.model.network import loss
from hf_mlmt.model.network.dropout import drawing_from
from hf_mlmt.model.network.sampled_softmax import sample_pieces
from tests.toy import random_batch, random_model


def test_the_sample_has_every_label_once_and_its_weights_count_each_piece_once_on_average():
    torch.manual_seed(0)
    chances, gold, counted = torch.rand(40) + 0.3, torch.tensor([[7], [3], [7]]), torch.zeros(40)
    for _ in range(3000):
        pieces, weights, places = sample_pieces(chances, gold, 20)
        assert torch.equal(pieces[places], gold)
        assert len(pieces.unique()) == 20
        assert (weights[places] == 1).all()
        counted[pieces] += weights / 3000
    torch.testing.assert_close(counted, torch.ones(40), atol=0.12, rtol=0)


@pytest.mark.parametrize("sizes", [[24], [9, 15]])
def test_on_average_the_sampled_loss_and_its_gradients_are_the_exact_ones(sizes, monkeypatch):
    monkeypatch.setattr(loss, "CPU_CHUNK", 16)
    torch.manual_seed(0)
    hidden, weight, bias = (torch.randn(*shape).requires_grad_() for shape in [(24, 4), (300, 4), (len(sizes), 300)])
    labels = torch.randint(300, [24]).index_fill(0, torch.tensor(5), -100)
    logits = 0.25 * hidden @ weight.T + bias.repeat_interleave(torch.tensor(sizes), 0)
    exact = F.cross_entropy(logits, labels, label_smoothing=0.1, reduction="sum")
    draws = torch.stack([loss.summed_loss(0.25 * hidden, weight, bias, labels, 0.1, sizes, 100) for _ in range(400)])
    assert len(draws.unique()) > 300
    torch.testing.assert_close(draws.mean(), exact, rtol=0.003, atol=0)
    gradients = (torch.autograd.grad(one, (hidden, weight, bias)) for one in (draws.mean(), exact))
    for found, wanted in zip(*gradients, strict=True):
        assert (found - wanted).norm() < 0.02 * wanted.norm()


# Not every CPU has an LSTM in bfloat16.
@pytest.mark.parametrize(("precision", "is_gnmt"), [(torch.float32, 0), (torch.bfloat16, 0), (torch.float32, 1)])
def test_only_training_samples_and_a_thread_draws_from_its_own_generator(precision, is_gnmt, monkeypatch):
    monkeypatch.setattr(loss, "CPU_CHUNK", 4)
    model, batch = random_model("key_query"), random_batch()
    if is_gnmt:
        model = GnmtForConditionalGeneration(GnmtConfig(**model.config.to_dict() | {"sharing": "none"}))

    def loss_with(samples, seed=0):
        autocast = torch.autocast("cpu", torch.bfloat16, enabled=precision == torch.bfloat16)
        with drawing_from(torch.Generator().manual_seed(seed)), autocast:
            return model(**batch, loss_only=True, softmax_samples=samples).loss

    model.eval()
    assert loss_with(6) == loss_with(0)
    model.train()
    assert loss_with(model.config.vocab_size) == loss_with(0) != loss_with(6)
    assert loss_with(6) == loss_with(6) != loss_with(6, seed=1)
