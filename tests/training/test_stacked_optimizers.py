"""The optimizers update many weights at once, as plain ones do one weight at a time."""

import copy

import pytest
import torch
from torch import nn

from benchmarks.speed.host import NLLB_600M, OPTIMIZERS, operations_per_step
from hf_mlmt.training.optim import adafactor, stacks
from hf_mlmt.training.optim.adafactor import Adafactor
from hf_mlmt.training.optim.adamw import AdamWithManyRates
from hf_mlmt.training.optim.muon import MuonAdamW, orthogonalize

SHAPES = [(9, 7), (9, 7), (7, 9), (9, 7), (20, 9), (9,), (9,), (9, 7), (9, 7), (7, 9), (5,)]
NARROW = {"d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "vocab_size": 40}
BETAS = (0.8, 0.98)


@pytest.fixture(params=["cpu", "accelerator", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """The limits are so low that the weights fill several stacks, and that one of them is large."""
    monkeypatch.setattr(stacks, "MOST_STACKED_VALUES", 200)
    monkeypatch.setattr(adafactor, "VALUES_PER_CHUNK", 130)
    if request.param == "accelerator":
        monkeypatch.setattr(stacks, "is_on_cpu", lambda tensor: False)
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return "cuda" if request.param == "cuda" else "cpu"


class PlainMuon(torch.optim.Optimizer):
    def __init__(self, groups):
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            (weight,) = group["params"]
            if weight.grad is None:
                continue
            state = self.state[weight]
            count = state.get("count", 0)
            state.update(count=count + 1, momentum=0.88 * state.get("momentum", 0) + 0.12 * weight.grad)
            if count % group["period"] == group["turn"]:
                update = orthogonalize((0.12 * weight.grad + 0.88 * state["momentum"])[None], torch.float32)[0]
                rate = group["lr"] * group["period"]
                weight -= rate * (group["weight_decay"] * weight + 0.2 * max(weight.shape) ** 0.5 * update)


OURS = {
    "muon": lambda groups: MuonAdamW(groups, torch.float32, fused=True),
    "scaled_adamw": lambda groups: AdamWithManyRates(groups, 0.01, betas=BETAS),
    "adafactor": lambda groups: Adafactor(groups, 0.01),
}
PLAIN = {
    "muon": PlainMuon,
    "scaled_adamw": lambda groups: torch.optim.AdamW(groups, 0.01, BETAS, weight_decay=0.0, fused=True),
    "adafactor": lambda groups: torch.optim.Adafactor(groups, 0.01, eps=(1e-15, 1e-3), foreach=False),
}


def groups_of(weights, kind):
    groups = [{"params": [weight], "lr": 0.05 * (1 + number % 4)} for number, weight in enumerate(weights)]
    for number, group in enumerate(groups if kind == "muon" else ()):
        group.update(muon=True, weight_decay=0.1, period=1 + number % 2, turn=int(number % 4 == 3))
    return groups


def two_copies(kind, device):
    torch.manual_seed(0)
    shapes = [shape for shape in SHAPES if len(shape) == 2 or kind != "muon"]
    start = [torch.randn(shape, device=device) * (1 + number) / 10 for number, shape in enumerate(shapes)]
    return start, [nn.Parameter(weight.clone()) for weight in start], [nn.Parameter(weight.clone()) for weight in start]


def step_both(ours, theirs, optimizer, reference, step):
    """Each weight sits out every third step, so that those of one stack differ in their counts."""
    for number, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
        other.grad = None if (number + step) % 3 == 0 else torch.randn_like(other) * 10.0 ** (step % 3 - 3)
        mine.grad = copy.deepcopy(other.grad)
    idle = {weight: weight.detach().clone() for weight in ours if weight.grad is None}
    optimizer.step()
    reference.step()
    assert all(torch.equal(weight, before) for weight, before in idle.items())


def assert_same_moves(start, ours, theirs):
    for first, mine, other in zip(start, ours, theirs, strict=True):
        assert (mine - other).norm() < 1e-5 * (other - first).norm()


@pytest.mark.parametrize("kind", OURS)
def test_the_updates_equal_those_of_one_weight_at_a_time_also_after_saving_the_state(kind, device):
    start, ours, theirs = two_copies(kind, device)
    reference = PLAIN[kind](groups_of(theirs, kind))
    saved = None
    for step in range(8):
        optimizer = OURS[kind](groups_of(ours, kind))
        if saved:
            optimizer.load_state_dict(saved)
        step_both(ours, theirs, optimizer, reference, step)
        saved = copy.deepcopy(optimizer.state_dict())
    assert_same_moves(start, ours, theirs)


def test_the_scaled_adamw_goes_on_from_a_state_of_torchs_own(device):
    start, ours, theirs = two_copies("scaled_adamw", device)
    earlier, reference = (PLAIN["scaled_adamw"](groups_of(weights, "scaled_adamw")) for weights in (ours, theirs))
    optimizer = OURS["scaled_adamw"](groups_of(ours, "scaled_adamw"))
    for step in range(6):
        if step == 3:
            optimizer.load_state_dict(copy.deepcopy(earlier.state_dict()))
        step_both(ours, theirs, earlier if step < 3 else optimizer, reference, step)
    assert_same_moves(start, ours, theirs)


@pytest.mark.parametrize("kind", OURS)
def test_a_step_without_any_gradient_does_nothing(kind):
    start, ours, _ = two_copies(kind, "cpu")
    OURS[kind](groups_of(ours, kind)).step()
    assert all(map(torch.equal, start, ours))


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_the_operations_do_not_grow_with_the_depth(kind):
    assert operations_per_step(kind, 1, NARROW) == operations_per_step(kind, 3, NARROW)


@pytest.mark.slow
@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_a_large_model_takes_at_most_300_operations(kind):
    assert operations_per_step(kind, 12, NLLB_600M) <= 300


def test_a_stack_is_bounded_and_a_single_weight_is_not_copied(monkeypatch):
    monkeypatch.setattr(stacks, "MOST_STACKED_VALUES", 300)
    for device, counts in {"meta": [3, 2, 1], "cpu": [2, 2, 1, 1]}.items():
        weights = [torch.empty(shape, device=device) for shape in [(10, 10)] * 5 + [(40, 10)]]
        assert list(map(len, stacks.of_one_shape(weights, most_on_cpu=250))) == counts
    assert stacks.stacked(weights[-1:]).data_ptr() == weights[-1].data_ptr()
