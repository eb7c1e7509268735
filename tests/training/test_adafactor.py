import copy

import torch

from hf_mlmt.training.optim import adafactor


def test_the_updates_are_those_of_torch_also_after_saving_the_state(monkeypatch):
    monkeypatch.setattr(adafactor, "VALUES_PER_CHUNK", 20)
    torch.manual_seed(0)
    start = [torch.randn(9, 7), torch.randn(3, 40) * 50, torch.zeros(5)]
    ours, theirs = ([torch.nn.Parameter(x.clone()) for x in start] for _ in range(2))
    reference = torch.optim.Adafactor(theirs, 0.01, eps=(1e-15, 1e-3))
    optimizer = adafactor.Adafactor([{"params": ours}], 0.01)
    for step in range(6):
        for one, other in zip(ours, theirs, strict=True):
            other.grad = torch.randn_like(one) * 10.0 ** (step % 3 - 4)
            other.grad[0] = 0  # as for a piece that no batch has
            one.grad = other.grad.clone()
        optimizer.step()
        reference.step()
        saved, optimizer = copy.deepcopy(optimizer.state_dict()), adafactor.Adafactor([{"params": ours}], 0.01)
        optimizer.load_state_dict(saved)
    for one, other, before in zip(ours, theirs, start, strict=True):
        assert (other - before).abs().max() > 0
        torch.testing.assert_close(
            one - before, other - before, rtol=1e-3, atol=1e-4 * float(before.abs().mean()) + 1e-9
        )
