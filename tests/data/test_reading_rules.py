"""A stored run recognises its data by a fingerprint, and goes on with the dev split that it began with."""

import pytest

from hf_mlmt import load_corpus
from tests.data.layouts import texts, write


def tokenized_table(numbers):
    rows = [(f"Sentence {number} does n't end here .", f"Satz {number} endet nicht hier .") for number in numbers]
    return [("en", "de"), *rows]


def numbers_in(split):
    return [int(source.split()[1]) for source, _ in texts(split)]


@pytest.mark.parametrize(
    ("version", "recorded"),
    [
        (None, "203c89bc42b1eba430ec4d7a78c04351"),
        (2, "203c89bc42b1eba430ec4d7a78c04351"),
        (1, "3daded39011f8ea5aa06992f081d81fc"),
    ],
)
def test_the_same_files_give_the_fingerprint_that_stored_runs_recorded(tmp_path, version, recorded):
    corpus = load_corpus(write(tmp_path, {"train.tsv": tokenized_table(range(200))}), "en:de")
    if version is not None:
        corpus = corpus.in_version(version)
    assert corpus.fingerprint() == recorded


def test_version_1_holds_out_the_same_rows_whatever_they_hold(tmp_path):
    first = load_corpus(write(tmp_path / "first", {"train.tsv": tokenized_table(range(200))}), "en:de")
    second = load_corpus(write(tmp_path / "second", {"train.tsv": tokenized_table(range(1000, 1200))}), "en:de")
    held_out = numbers_in(first["dev"].in_version(1))
    assert len(held_out) == 10
    assert numbers_in(second["dev"].in_version(1)) == [number + 1000 for number in held_out]
    assert numbers_in(first["train"].in_version(1)) == [number for number in range(200) if number not in held_out]


def test_in_version_1_the_dev_split_of_one_source_is_enough(tmp_path):
    with_dev = write(tmp_path / "a", {"train.tsv": tokenized_table(range(100)), "dev.tsv": tokenized_table([100, 101])})
    without_dev = write(tmp_path / "b", {"train.tsv": tokenized_table(range(200, 400))})
    corpus = load_corpus([with_dev, without_dev], "en:de")
    assert numbers_in(corpus.in_version(1)["dev"]) == [100, 101]
    assert max(numbers_in(corpus["dev"])) >= 200
