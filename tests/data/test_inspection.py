import random
import re

import numpy as np
import pytest

from hf_mlmt import load_corpus
from hf_mlmt.data.filters.slippage import Slip, find_slips
from hf_mlmt.data.inspection import Inspector
from tests.data.formats import write
from tests.toy import SETTINGS


def lengths(size, seed=0):
    """About as in TED: a wide spread, and translations within a fifth of their sources."""
    rng = np.random.RandomState(seed)
    source = rng.lognormal(4.2, 0.7, size)
    return source.astype(int) + 1, (source * rng.lognormal(0.1, 0.18, size)).astype(int) + 1


def warnings(source, pairs="en:de"):
    corpus = load_corpus(source, pairs)
    return Inspector([corpus.available(name) for name in corpus.splits]).warnings()


@pytest.mark.parametrize("shift", [1, -1, 3, 40])
@pytest.mark.parametrize("at", [0, 700])
def test_a_slip_is_found_with_its_place_and_size(at, shift):
    source, target = lengths(2000)
    target[at:] = np.roll(target[at:], shift)
    (slip,) = find_slips(source, target)
    assert at - 15 <= slip.first <= at
    assert (slip.last, slip.shift) == (1999, shift)


def test_a_slip_that_mends_itself_is_found_in_a_large_text():
    source, target = lengths(200_000)
    target[150_000:150_060] = np.roll(target[150_000:150_060], 1)
    target[900:1100] = np.roll(target[900:1100], -2)
    early, late = find_slips(source, target)
    assert 885 <= early.first <= 900 and 1099 <= early.last <= 1115
    assert 149_985 <= late.first <= 150_000 and 150_059 <= late.last <= 150_075


@pytest.mark.parametrize("seed", range(5))
def test_aligned_sorted_and_uninformative_lengths_raise_no_alarm(seed):
    source, target = lengths(20_000, seed)
    order, words = source.argsort(), np.random.RandomState(seed).randint(3, 12, (2, 20_000))
    for sides in [(source, target), (source[order], target[order]), words, np.full((2, 500), 30), words[:, :3]]:
        assert find_slips(*sides) == []
    assert find_slips(source, np.random.RandomState(seed).permutation(target)) == [Slip(0, 19_999, 0)]


def test_the_line_is_the_files_own(tmp_path):
    sides = zip("xy", lengths(600), strict=True)
    source, target = ([f"{n} " + letter * size for n, size in enumerate(side)] for letter, side in sides)
    target.insert(300, "stray")
    rows = "".join(f"{en}\t{de}\n\n" for en, de in zip(source, target, strict=False))
    (found,) = warnings(write(tmp_path, {"train.tsv": "Title\nen\tde\n" + rows}))
    assert int(re.search(r"train.tsv, line (\d+)\. From there to the end", found)[1]) == pytest.approx(593, abs=12)
    assert "if de is 1 behind en" in found


FILES = {
    "de/train.en": "Thank you.\nA long one about cats.\nThank you.\nOK\nThank you.\n",
    "de/train.de": "Danke.\nEin langer über Katzen.\nDanke.\nOK\nVielen Dank.\n",
    "nl/train.en": "Only with Dutch, this one.\nHi\n",
    "nl/train.nl": "Alleen deze.\nHallo\n",
    "de/test.en": "Thank you.\n\nOnly with Dutch, this one.\nHi there\n",
    "de/test.de": "Dank.\n\nNur dieser.\nHallo\n",  # German "Hallo" is not Dutch "Hallo"
    **{f"{name}/dev.{side}": f"New {side}\n" for name in ("de", "nl") for side in ("en", name)},
}


def test_data_counts_duplicates_copies_and_overlap_with_any_pair(mlmt, tmp_path):
    done = mlmt("data", "--data", write(tmp_path, FILES), "--pairs", "de:en,en:nl")
    rows = [" ".join(line.split()) for line in done.out.splitlines()]
    assert "de:en train 5 none 6 (23) 10 (22) 1 1" in rows
    assert "de:en test 3 1 empty 5 (11) 10 (26) 0 0 2" in rows
    assert "en:nl dev 1 none 6 (6) 6 (6) 0 0 0" in rows
    assert re.search("1 of 7 train pairs repeat an earlier pair. The longest: .*de/.*, line 3", done.err)
    assert re.search("1 of 7 train pairs have the source as their translation.* line 4", done.err)
    assert re.search("2 of 3 test pairs .* also occurs in train.*test.en}, line 3, as in .*nl/.*, line 1", done.err)
    only_test = mlmt("data", "--data", tmp_path, "--pairs", "de:en", "--split", "test")
    assert "1 of 3 test pairs" in only_test.err
    assert "de:en   train" not in only_test.out


def test_train_gives_the_same_warnings_and_needs_no_sound_test_split(mlmt, tmp_path):
    data = ["--data", write(tmp_path / "data", FILES), "--pairs", "de:en,en:nl"]
    expected = mlmt("data", *data).err.splitlines()
    err = mlmt("train", *data, "--out", tmp_path / "run", *SETTINGS, "training.max_steps=1").err
    assert len(expected) == 3
    assert set(expected) <= set(err.splitlines())
    write(tmp_path / "data", {"de/test.de": "Kurz\n"})
    assert "scoring will fail" in mlmt("train", *data, "--out", tmp_path / "b", *SETTINGS, "training.max_steps=1").err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["multi30k", "ntrex"])
def test_real_text_raises_no_alarm_until_a_line_is_lost(real_data, name):
    corpus, rng = load_corpus(real_data / name, "en:all"), random.Random(0)
    assert not [text for text in warnings(real_data / name, "en:all") if "slipped" in text]
    for pair in corpus.pairs:
        rows = list(corpus["test"].of(pair))
        source, target = (np.array([len(row[side]) for row in rows]) for side in ("src", "tgt"))
        at = rng.randrange(len(rows) - 300)
        assert at - 50 <= find_slips(source[:-1], np.delete(target, at))[0].first <= at + 1, pair
