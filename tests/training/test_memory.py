"""The estimate of memory against counted tensors, and going on after running out of it."""

import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from benchmarks.common.live_memory import LiveBytes
from benchmarks.speed.step_memory import CONTEXT_GIB, GIB, LOW_RANK, Case, bucketed_batch, measure, nllb
from hf_mlmt.checkpoints.building import random_model
from hf_mlmt.checkpoints.low_rank import add_low_rank
from tests import toy
from tests.faults.out_of_memory import failing

SETTINGS = [*toy.SETTINGS, "model.dropout=0", "training.optimizer=adamw", "training.learning_rate=0.001"]
SETTINGS += ["training.max_steps=4", "training.gradient_accumulation_steps=2", "model.sharing=key_query"]
SETTINGS += ["training.eval_strategy=no", "training.adam_epsilon=0.001"]


def test_live_bytes_are_counted_once_and_until_they_are_freed():
    with LiveBytes([]) as live:
        kept = torch.empty(100, device="meta")
        for _ in range(3):
            (kept[:50] + 1).view(5, 10)
    assert live.peak == 4 * (100 + 50)


@pytest.mark.parametrize("settings", [(), (LOW_RANK,)])
def test_the_estimate_at_nllbs_vocabulary_is_right_to_15_percent(settings):
    found = measure(Case(nllb(1024, 2), 24, settings))
    assert found["estimated GiB"] == pytest.approx(found["counted GiB"], rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "layers", "card"), [(1024, 12, 6), (2048, 24, 16)])
def test_nllb_fits_a_small_card_with_low_rank_and_is_refused_without(width, layers, card):
    found = measure(Case(nllb(width, layers), card, (LOW_RANK,)))
    assert found["counted GiB"] < card - CONTEXT_GIB
    assert found["estimated GiB"] == pytest.approx(found["counted GiB"], rel=0.15)
    with pytest.raises(ValueError, match=r"To make it fit: set training\.lora_rank=16"):
        measure(Case(nllb(width, layers), card))


@pytest.fixture
def command(corpus, tmp_path):
    return lambda out: ["train", "--data", corpus, "--pairs", "en:de,en:ru", "--out", tmp_path / out, *SETTINGS]


def assert_same_run(first, second):
    torch.testing.assert_close(*(load_file(run / "model.safetensors") for run in (first, second)), atol=1e-6, rtol=0)


def test_running_out_of_memory_changes_no_update(command, mlmt, tmp_path, monkeypatch):
    mlmt(*command("plain"))
    # The first failure is in a step's second micro-batch, when the decoder has its gradients and the encoder has none.
    with failing({4: "backward", 10: "forward"}):
        err = mlmt(*command("failing")).err
    assert "split into 2 parts" in err and "split into 4 parts" in err
    assert_same_run(tmp_path / "plain", tmp_path / "failing")

    monkeypatch.setattr("hf_mlmt.training.shards.are_used", lambda args: False)  # as on a GPU
    with failing({4: "backward", 6: "backward"}):
        mlmt(*command("unsharded"))
    assert_same_run(tmp_path / "plain", tmp_path / "unsharded")


def test_a_run_ends_with_advice_if_not_even_a_sentence_fits(command, mlmt):
    with failing(dict.fromkeys(range(100), "forward")):
        assert "even with one sentence at a time" in mlmt(*command("out"), code=2).err


@pytest.mark.slow
def test_one_of_two_processes_runs_out_of_memory_while_they_exchange_gradients(command, mlmt, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "tests.faults.out_of_memory"]
    # The decoder fills several buckets, which have been sent when the pass fails.
    settings = ["model.decoder_ffn_dim=8192", "training.ddp_bucket_cap_mb=1"]
    arguments = [*map(str, command("two")), *settings]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([*launch, *arguments], env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert "split into 8 parts" in done.stderr
    mlmt(*command("one"), *settings, "training.gradient_accumulation_steps=4")
    assert_same_run(tmp_path / "one", tmp_path / "two")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_takes_what_was_counted_on_meta_tensors():
    config = nllb(1024, 2).changed(dropout=0.1)
    counted = measure(Case(config, 80, (LOW_RANK, "model.dropout=0.1", "training.batch_tokens=4096")))["counted GiB"]
    before = torch.cuda.memory_allocated()
    model = random_model(config).train()
    add_low_rank(model, 16, torch.bfloat16, torch.bfloat16)
    model.cuda()
    torch.cuda.reset_peak_memory_stats()
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(**model.packed_inputs(**bucketed_batch(4096))).loss
    loss.backward()
    assert (torch.cuda.max_memory_allocated() - before) / GIB == pytest.approx(counted, rel=0.15)
