from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt import MlmtConfig
from hf_mlmt.data.batching.batches import BatchPlan, cut
from hf_mlmt.data.batching.encoded import EncodedBitext
from hf_mlmt.data.batching.flat import as_run
from hf_mlmt.model.languages import Marks
from hf_mlmt.settings.pairs import parse_pair
from hf_mlmt.training.inputs.stream import Feed, batch_stream


def bitext(pair, size, weight=1.0):
    lengths = np.random.RandomState(size).randint(2, 40, size).astype(np.uint16)
    return EncodedBitext(parse_pair(pair), weight, Marks(), None, None, np.arange(size), lengths, lengths)


def batches(bitexts, count, tokens=200, temperature=1.0, balanced=False, seed=0):
    return list(islice(BatchPlan(bitexts, tokens, temperature, balanced, seed), count))


@given(st.lists(st.integers(1, 50), min_size=1), st.integers(1, 120))
def test_cutting_takes_each_item_once_within_the_budget(costs, budget):
    runs = [costs[run] for run in cut(np.array(costs), budget)]
    assert [cost for run in runs for cost in run] == costs
    assert all(sum(run) <= budget or len(run) == 1 for run in runs)


def texts(sizes):
    return [bitext(pair, size) for pair, size in zip(["en:de", "en:nl", "ru:de"], sizes, strict=False)]


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=3), st.integers(60, 400), st.integers(0, 9))
def test_an_epoch_has_each_example_once_and_no_batch_is_over_budget(sizes, tokens, seed):
    plan = BatchPlan(bitexts := texts(sizes), tokens, 1.0, False, seed)
    epoch = list(islice(plan, plan.batches_in(1)))
    assert all(sum(int(bitexts[i].target_lengths[n]) for i, n in batch) <= tokens for batch in epoch)
    assert sorted(np.concatenate(epoch).tolist()) == [[i, n] for i, size in enumerate(sizes) for n in range(size)]


@given(st.lists(st.integers(45, 900), min_size=1, max_size=3), st.floats(1, 20), st.booleans(), st.integers(0, 9))
def test_each_pass_over_a_pair_ends_before_the_next_begins(sizes, temperature, balanced, seed):
    drawn = np.concatenate(batches(texts(sizes), 500, 200, temperature, balanced, seed))
    for index, size in enumerate(sizes):
        own = drawn[drawn[:, 0] == index, 1].tolist()
        passes = [own[start : start + size] for start in range(0, len(own), size)]
        assert len(passes) > 1
        assert all(len(set(one)) == len(one) for one in passes)


def test_a_text_too_short_for_a_window_keeps_its_share_and_the_batches_stay_full():
    drawn = batches([bitext("en:de", 900), bitext("en:gl", 3)], 300, temperature=1e6)
    assert np.concatenate(drawn)[:, 0].mean() == pytest.approx(0.5, abs=0.01)
    assert np.mean([len(batch) for batch in drawn]) > 7


def test_a_long_run_is_estimated_closely(monkeypatch):
    plan = BatchPlan(texts([3000, 500]), 200, 2.0, False, 0)
    counted = plan.batches_in(20)
    monkeypatch.setattr("hf_mlmt.data.batching.batches.MAX_COUNTED_BATCHES", 2000)
    assert plan.batches_in(20) == pytest.approx(counted, rel=0.01)


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_processes_share_the_batches_and_resume_where_they_stopped(ranks, monkeypatch):
    monkeypatch.setattr(EncodedBitext, "sides", lambda self, position: (as_run([position]), as_run([3])))
    plan = BatchPlan(texts([300]), 200, 1.0, False, 0)

    def stream(rank, done):
        batches = batch_stream(Feed(plan, MlmtConfig()), rank, ranks, done)
        return [batch["input_ids"][:, 0].tolist() for batch in islice(batches, 5)]

    for done in (0, 7):
        shared = [batch for step in zip(*(stream(rank, done) for rank in range(ranks)), strict=True) for batch in step]
        assert shared == [batch[:, 1].tolist() for batch in islice(plan, done * ranks, (done + 5) * ranks)]


@pytest.mark.parametrize(("temperature", "share"), [(1, 0.1), (2, 0.25), (1000, 0.5)])
def test_temperature_sets_each_pairs_share(temperature, share):
    drawn = np.concatenate(batches([bitext("en:de", 900), bitext("en:gl", 100)], 1000, temperature=temperature))
    assert drawn[:, 0].mean() == pytest.approx(share, abs=0.01)


def test_a_weight_multiplies_its_sources_size():
    drawn = np.concatenate(batches([bitext("en:de", 900), bitext("en:de", 100, weight=3)], 1000, temperature=5))
    assert drawn[:, 0].mean() == pytest.approx(0.25, abs=0.01)


def test_balanced_batches_have_equally_many_of_each_target():
    bitexts = [bitext("en:de", 900), bitext("en:gl", 50), bitext("de:gl", 70), bitext("en:ja", 200)]
    for batch in batches(bitexts, 200, balanced=True):
        targets = Counter(bitexts[index].pair.tgt for index in batch[:, 0])
        assert targets == dict.fromkeys(["de", "gl", "ja"], len(batch) // 3)


def test_batches_are_full_mixed_and_of_like_lengths():
    bitexts = [bitext("en:de", 3000), bitext("en:nl", 3001)]
    drawn = batches(bitexts, 100, tokens=1000)
    lengths = [np.array([bitexts[i].target_lengths[n] for i, n in batch], dtype=int) for batch in drawn]
    assert sum(map(sum, lengths)) > 0.95 * sum(len(each) * each.max() for each in lengths)
    assert np.mean([each.sum() for each in lengths]) > 950
    assert all(set(batch[:, 0]) == {0, 1} for batch in drawn)


def test_the_seed_alone_decides_the_batches():
    first, again, other = ([b.tolist() for b in batches([bitext("en:de", 500)], 80, seed=seed)] for seed in (1, 1, 2))
    assert first == again != other
