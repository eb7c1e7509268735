import copy
import re

import pytest
import torch
from torch import nn

from hf_mlmt.model.sharing.routed import Routed
from hf_mlmt.training.optim.muon import build_optimizer, orthogonalize
from tests.toy import random_batch, random_model


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_orthogonalizing_comes_close_to_the_svd(shape):
    torch.manual_seed(0)
    matrices = torch.randn(3, *shape) * torch.tensor([0.01, 1, 100])[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalize(matrices, torch.float32) - left @ right, 2).max() < 0.35


def test_the_faded_momentum_of_idle_units_counts_as_zero():
    torch.manual_seed(0)
    faded = torch.randn(2, 48, 16)
    faded[:, :3] *= torch.tensor([1e-12, 1e-25, 1e-42])[:, None]
    found = orthogonalize(faded, torch.float32)
    assert not found[:, :3].any()
    torch.testing.assert_close(found[:, 3:], orthogonalize(faded[:, 3:], torch.float32))


@pytest.mark.parametrize("muon", [True, False])
def test_steps_equal_torchs_own_optimizers(muon):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(16, 32, bias=False), nn.Linear(32, 16, bias=False))
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours)
    options = {"lr": 0.01, "weight_decay": 0.1}
    reference = (
        torch.optim.Muon(theirs.parameters(), adjust_lr_fn="match_rms_adamw", momentum=0.88, ns_steps=4, **options)
        if muon
        else torch.optim.AdamW(theirs.parameters(), **options)
    )
    optimizer = build_optimizer(ours, "muon" if muon else "adamw", False, **options)
    for _ in range(4):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = torch.randn_like(other)
            mine.grad = other.grad.clone()
        optimizer.step()
        reference.step()
    for mine, other, first in zip(ours.parameters(), theirs.parameters(), start.parameters(), strict=True):
        assert (mine - other).norm() < (0.03 if muon else 1e-4) * (other - first).norm()  # torch's Muon is bfloat16


def test_a_copy_that_saw_no_row_gets_no_update_and_no_decay():
    model = random_model("none")
    before = copy.deepcopy(model.state_dict())
    model(**random_batch([5, 5])).loss.backward()
    used = {name for name, weight in model.named_parameters() if weight.grad is not None}
    build_optimizer(model, "muon", False, 0.1, lr=0.01).step()
    assert {name for name, weight in model.state_dict().items() if not torch.equal(weight, before[name])} == used
    assert len(used) == len(before) / 3


def test_many_copies_take_turns_and_move_as_far_as_one():
    torch.manual_seed(0)
    one, many = (Routed(range(copies), lambda: nn.Linear(16, 16, bias=False)) for copies in (1, 12))
    optimizers, gradient = (
        [build_optimizer(model, "muon", False, 0.0, lr=0.01) for model in (one, many)],
        torch.randn(16, 16),
    )
    for linear in (*one, *many):
        nn.init.zeros_(linear.weight)
    for step in range(1, 5):
        for linear in (*one, *many):
            linear.weight.grad = gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))  # as when a run resumes
        assert sum(bool(linear.weight.any()) for linear in many) == 3 * step
    for linear in many:
        torch.testing.assert_close(linear.weight, one[0].weight)


@pytest.mark.parametrize("muon", [True, False])
def test_the_copies_move_at_their_rate_and_the_rest_at_the_other(muon):
    start, batch = random_model("key_query"), random_batch()

    def stepped(**rates):
        model = copy.deepcopy(start)
        model(**batch).loss.backward()
        build_optimizer(model, "muon" if muon else "adamw", False, 0.1, **rates).step()
        return model.state_dict()

    both, slow, quick = stepped(lr=0.001, copy_rate=0.01), stepped(lr=0.001), stepped(lr=0.01)
    for name, weight in both.items():
        is_copy = name.startswith("decoder") and not re.search(r"attention(\.[qk]\.|_norm)", name)
        torch.testing.assert_close(weight, (quick if is_copy else slow)[name], msg=name)
        assert not torch.equal(slow[name], quick[name]) or torch.equal(weight, start.state_dict()[name])
