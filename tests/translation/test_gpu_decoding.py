"""Decoding on a real GPU: its precision, its waits and its memory."""

import warnings

import pytest
import torch

from hf_mlmt import load_model, pipeline
from hf_mlmt.model.decoding import search
from hf_mlmt.model.decoding.batches import batch_budget, decode
from hf_mlmt.model.decoding.hypotheses import Source
from hf_mlmt.model.decoding.memory import free_gpu_memory
from tests.toy import PLAN, ending_model, random_model, random_sources

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]


def best_ids(results):
    return [hypotheses[0].ids for hypotheses in results]


@pytest.mark.parametrize("changes", [{}, {"plan": PLAN, "positions": "relative"}])
def test_float32_gives_the_cpus_hypotheses(changes):
    model = ending_model(**changes)
    expected = best_ids(decode(model, random_sources(), num_beams=4))
    assert best_ids(decode(model.cuda(), random_sources(), num_beams=4)) == expected


@pytest.mark.parametrize("dtype", [None, "float16"])
def test_half_precision_gives_the_cpus_text(trained, corpus, dtype):
    texts = [*(corpus / "test.en").read_text().splitlines(), "two <b>six</b> one"]
    translator = pipeline(model=trained, dtype=dtype)
    assert translator.model.device.type == "cuda" and translator.model.dtype.itemsize == 2
    assert translator(texts, tgt_lang="de") == pipeline(model=trained, device="cpu")(texts, tgt_lang="de")


def test_a_loaded_model_stays_in_float32(trained):
    model, tokenizer = load_model(trained)
    assert pipeline(model=model.cuda(), tokenizer=tokenizer)("two", tgt_lang="de") == [{"translation_text": "zwei"}]
    assert model.dtype == torch.float32


def test_the_host_waits_only_in_a_check(monkeypatch):
    model = random_model(plan=PLAN).to("cuda", torch.bfloat16)
    settings = {"num_beams": 4, "min_length": 20, "max_length": 20, "decoder_head_mask": torch.ones(2, 4)}
    step = search._search_step
    waits_by_step = []
    decode(model, random_sources([5] * 4), **settings)  # which uploads the table of positions

    with warnings.catch_warnings(record=True) as waits:
        warnings.simplefilter("always")
        monkeypatch.setattr(search, "_search_step", lambda *state: waits_by_step.append(len(waits)) or step(*state))
        torch.cuda.set_sync_debug_mode("warn")
        try:
            decode(model, random_sources([5] * 4), **settings)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    steps_that_wait = [number for number in range(1, 19) if waits_by_step[number] > waits_by_step[number - 1]]
    assert steps_that_wait == list(range(search.GPU_STEPS_PER_CHECK, 19, search.GPU_STEPS_PER_CHECK))


def test_batches_follow_the_free_memory():
    model = random_model().cuda()
    before = batch_budget(model, 5).tokens
    taken = torch.empty(free_gpu_memory(model.device) // 2, dtype=torch.uint8, device="cuda")
    assert batch_budget(model, 5).tokens == pytest.approx(before / 2, rel=0.1)
    del taken
    torch.cuda.empty_cache()


def test_a_batch_that_really_runs_out_of_memory_is_halved():
    model = random_model(vocab_size=100_000).cuda()
    sources = [Source([4, first, 3]) for first in range(8, 520)]  # whose scores take 1 GB
    expected = decode(model, sources, batch_size=16, num_beams=5, max_length=4)
    torch.cuda.empty_cache()
    failures = torch.cuda.memory_stats()["num_ooms"]
    allowed = torch.cuda.memory_reserved() + 2**29
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        found = decode(model, sources, batch_size=512, num_beams=5, max_length=4)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    assert [best.score for best, *_ in found] == pytest.approx([best.score for best, *_ in expected], abs=1e-3)
