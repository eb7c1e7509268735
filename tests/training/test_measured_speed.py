"""The defaults that follow a device's measured speed."""

from itertools import count
from types import SimpleNamespace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from hf_mlmt import hardware, load_corpus
from hf_mlmt.settings.defaults.facts import Facts, TextEncoder
from hf_mlmt.settings.defaults.speed import Speed
from hf_mlmt.settings.loading import dump_recipe, load_recipe
from hf_mlmt.settings.resolving import with_defaults
from hf_mlmt.training import defaults


def resolved(teraflops, tokens, *settings):
    return with_defaults(load_recipe(None, settings), Facts(tokens, 2, Speed.measured(teraflops * 1e12, "bfloat16")))


@pytest.fixture
def measurements(monkeypatch):
    """Two processes with accelerators, of which the other is the slower. The list gets each type that is measured."""
    types = []
    monkeypatch.setattr(defaults, "matrix_flops", lambda device, dtype: types.append(dtype) or 7e14)
    monkeypatch.setattr(defaults, "gather_object", lambda own: [*own, 6.04e14])
    monkeypatch.setattr(defaults, "processes", lambda: SimpleNamespace(device=torch.device("meta"), num_processes=2))
    defaults.slowest_flops.cache_clear()
    yield types
    defaults.slowest_flops.cache_clear()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_measurement_is_the_work_over_the_time_and_leaves_the_random_state(monkeypatch, dtype):
    random_state = torch.get_rng_state()
    readings = count(1)
    with FlopCounterMode(display=False) as counter:
        # By this clock, the device does a billion operations per second.
        monkeypatch.setattr(hardware, "perf_counter", lambda: next(readings) * 1e-9 + counter.get_total_flops() / 1e9)
        assert hardware.matrix_flops(torch.device("cpu"), dtype) == pytest.approx(1e9)
    assert 1e9 < counter.get_total_flops() < 1.6e9
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_is_measured_within_what_cards_can_do():
    assert 1e12 < hardware.matrix_flops(torch.device("cuda"), torch.float16) < 1e16


def test_minutes_are_measured_once_in_the_runs_precision_and_the_recipe_says_so(corpus, measurements):
    train = load_corpus(corpus, "en:de")["train"]
    request = load_recipe(None, ["training.minutes=1", "training.precision=float16"])
    first, second = (defaults.facts_of(request, train) for _ in range(2))
    assert measurements == [torch.float16]
    assert first.speed == second.speed
    assert (first.speed.flops, first.speed.processes) == (pytest.approx(2e14), 2)
    recipe, reasons = defaults.resolve(request, None, first)
    lines = [line for line in dump_recipe(recipe, reasons=reasons).split("\n") if "600 TFLOP/s in float16" in line]
    assert {line.split(":")[0].strip() for line in lines} == {"size", "batch_tokens"}


@pytest.mark.parametrize("budget", [[], ["training.epochs=3"], ["training.max_steps=5000"]])
def test_no_other_budget_is_measured_or_follows_the_speed(corpus, measurements, budget):
    defaults.facts_of(load_recipe(None, budget), load_corpus(corpus, "en:de")["train"])
    assert not measurements
    for tokens in (1e5, 5e6, 1e8):
        assert resolved(2, tokens, *budget).recipe == resolved(700, tokens, *budget).recipe


def test_a_cpu_is_not_measured_without_a_text_encoder(measurements):
    assert defaults.speed_of(torch.device("cpu"), 1, "float32", minutes=5).on_cpu
    assert not measurements


@pytest.mark.parametrize(
    ("flops", "settings"), [(5e10, []), (6e11, []), (1.2e12, []), (3e12, ["training.cache_states=true"])]
)
def test_encoding_takes_the_same_share_of_the_minutes_on_any_cpu(flops, settings, measurements, monkeypatch):
    monkeypatch.setattr(defaults, "matrix_flops", lambda device, dtype: flops)
    speed = defaults.speed_of(torch.device("cpu"), 1, minutes=20, has_text_encoder=True)
    facts = Facts(1e9, 2, speed, encoder=TextEncoder(layers=12, width=768, ffn_dim=3072))
    request = load_recipe(None, ["training.minutes=20", "training.init_from=encoder", *settings])
    recipe, reasons = with_defaults(request, facts)
    operations = 2 * 12 * 768**2 * recipe.training.frozen_layers * recipe.training.encoded_tokens
    assert operations / (0.8 * flops) == pytest.approx(7 * 60, rel=0.05)
    assert "TFLOP/s" in reasons["training.encoded_tokens"]


@pytest.mark.parametrize(
    ("flops", "tokens", "reads_badly", "is_stored"),
    [
        (6e11, 2.7e6, True, False),
        (6e11, 1e9, True, False),
        (6e11, 2e5, True, True),
        (6e11, 2.7e6, False, True),
        (6e11, 1e9, False, True),
        (3e12, 1e9, False, False),  # This CPU encodes new text about as fast as the decoder trains on it.
    ],
)
def test_minutes_store_states_only_for_text_that_is_seen_again(
    flops, tokens, reads_badly, is_stored, measurements, monkeypatch
):
    """Badly read sources train encoder layers. Ten minutes of such steps see about 2 million tokens."""
    monkeypatch.setattr(defaults, "matrix_flops", lambda device, dtype: flops)
    speed = defaults.speed_of(torch.device("cpu"), 1, "bfloat16", minutes=10, has_text_encoder=True)
    encoder = TextEncoder(layers=12, width=768, ffn_dim=3072)
    facts = Facts(tokens, 2, speed, encoder=encoder, reads_most_sources_badly=reads_badly)
    recipe, _ = with_defaults(load_recipe(None, ["training.minutes=10", "training.init_from=encoder"]), facts)
    assert recipe.training.cache_states is is_stored
    assert bool(recipe.training.encoded_tokens) is is_stored


@pytest.mark.parametrize(("targets", "subwords", "last_share"), [(1, 9000, 0), (5, 20_000, 0.95)])
def test_several_targets_on_a_text_encoder_get_more_subwords_and_a_last_phase_on_the_focus(
    targets, subwords, last_share, measurements, monkeypatch
):
    """The figures are those of TED out of English, for which these values were chosen on dev."""
    monkeypatch.setattr(defaults, "matrix_flops", lambda device, dtype: 1.8e11)
    speed = defaults.speed_of(torch.device("cpu"), 1, minutes=30, has_text_encoder=True)
    encoder = TextEncoder(layers=12, width=768, ffn_dim=3072)
    facts = Facts(2.41e6, 6, speed, targets=targets, focus_tokens=6.6e5, encoder=encoder)
    settings = ["training.minutes=30", "training.init_from=encoder", "training.focus=en:gl"]
    recipe, _ = with_defaults(load_recipe(None, settings), facts)
    assert recipe.model.vocab_size == subwords
    assert recipe.training.last_focus_share == last_share


def test_a_faster_device_gets_a_larger_model_and_batch():
    recipes = [resolved(teraflops, 5e6, "training.minutes=1").recipe for teraflops in (3, 25, 650)]
    assert [recipe.model.size for recipe in recipes] == ["tiny", "mini", "small"]
    assert recipes[0].training.batch_tokens < 4096 < recipes[1].training.batch_tokens
    assert recipes[2].training.batch_tokens == 16_384


def test_the_corpus_and_the_budget_still_limit_the_fastest_device():
    small_corpus = resolved(2000, 2e5, "training.minutes=1").recipe
    assert (small_corpus.model.size, small_corpus.training.batch_tokens) == ("tiny", 1024)
    sizes = [resolved(650, 1e8, f"training.minutes={minutes}").recipe.model.size for minutes in (1, 30)]
    assert sizes == ["small", "base"]
    assert resolved(650, 1e8, "training.minutes=1", "training.batch_tokens=777").recipe.training.batch_tokens == 777
