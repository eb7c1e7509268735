from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt.data.batches import BatchPlan, cut
from hf_mlmt.data.encoded import EncodedBitext
from hf_mlmt.settings.pairs import parse_pair


def bitext(pair, size, weight=1.0):
    lengths = np.random.RandomState(size).randint(2, 40, size).astype(np.uint16)
    return EncodedBitext(parse_pair(pair), weight, [4], None, None, np.arange(size), lengths, lengths)


def batches(bitexts, count, tokens=200, temperature=1.0, balanced=False, seed=0):
    return list(islice(BatchPlan(bitexts, tokens, temperature, balanced, seed), count))


@given(st.lists(st.integers(1, 50), min_size=1), st.integers(1, 120))
def test_cutting_takes_each_item_once_within_the_budget(costs, budget):
    runs = [costs[run] for run in cut(np.array(costs), budget)]
    assert [cost for run in runs for cost in run] == costs
    assert all(sum(run) <= budget or len(run) == 1 for run in runs)


@given(st.lists(st.integers(1, 150), min_size=1, max_size=3), st.integers(60, 400), st.integers(0, 9))
def test_an_epoch_has_each_example_once_and_no_batch_is_over_budget(sizes, tokens, seed):
    bitexts = [bitext(pair, size) for pair, size in zip(["en:de", "en:nl", "de:en"], sizes, strict=False)]
    plan = BatchPlan(bitexts, tokens, 1.0, False, seed)
    epoch = list(islice(plan, plan.batches_in(1)))
    assert all(sum(int(bitexts[i].target_lengths[n]) for i, n in batch) <= tokens for batch in epoch)
    if sum(sizes) <= 100 * tokens / 40:  # one window; a larger corpus's last window runs on into the next pass
        assert sorted(np.concatenate(epoch).tolist()) == [[i, n] for i, size in enumerate(sizes) for n in range(size)]


def test_no_example_runs_ahead_of_the_others_in_a_large_corpus():
    counts = Counter(np.concatenate(batches([bitext("en:de", 5000)], 1300))[:, 1].tolist())
    assert len(counts) == 5000
    assert set(counts.values()) == {2, 3}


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
