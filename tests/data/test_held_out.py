import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt import load_corpus
from tests import toy
from tests.data.layouts import texts, write

LANGUAGES = ["en", "de", "nl", "ru"]


def sentence(language, number, width=0):
    return f"{language} sentence {number}{' and so on' * width}"


def table(languages, numbers, width=0):
    return [tuple(languages), *(tuple(sentence(name, number, width) for name in languages) for number in numbers)]


def sentences(split):
    return {side.lower().rstrip(".") for pair in texts(split) for side in pair}


@given(st.randoms(use_true_random=True))
def test_no_held_out_sentence_is_in_train(tmp_path_factory, rng):
    """Sources overlap, repeat rows in other spellings, have gaps, and give a sentence two translations."""
    folders, pairs = [], set()
    spellings = [str] * 6 + [str.capitalize, "{}.".format, lambda _: "", lambda _: sentence("en", rng.randrange(300))]
    for _ in range(rng.randint(1, 3)):
        languages = rng.sample(LANGUAGES, rng.randint(2, 4))
        header, *rows = table(languages, rng.choices(range(300), k=rng.randint(60, 150)))
        rows = [tuple(rng.choice(spellings)(cell) for cell in row) for row in rows]
        folders.append(write(tmp_path_factory.mktemp("source"), {"train.tsv": [header, *rows]}))
        pairs |= {":".join(rng.sample(languages, 2)) for _ in range(rng.randint(1, 3))}
    corpus = load_corpus(folders, sorted(pairs))
    assert sentences(corpus["dev"]) and not sentences(corpus["dev"]) & sentences(corpus["train"])


def test_dev_depends_on_the_content_alone(tmp_path):
    one = write(tmp_path / "one", {"train.tsv": table(LANGUAGES, range(600))})
    other = write(tmp_path / "other", {"train.tsv": table(LANGUAGES, range(600, 900))})
    shuffled = write(tmp_path / "shuffled", {"train.tsv": table(LANGUAGES, random.Random(0).sample(range(600), 600))})
    alone = texts(load_corpus(one, "de:nl")["dev"])
    assert 15 < len(alone) < 45
    assert sorted(texts(load_corpus(shuffled, "de:nl")["dev"])) == sorted(alone)
    together = load_corpus([other, one], "en:ru,de:nl")
    assert texts(together["dev"].of(together.pairs[1])) == texts(load_corpus(other, "de:nl")["dev"]) + alone


def test_a_multi_way_table_loses_no_more_than_its_dev(tmp_path):
    corpus = load_corpus(write(tmp_path, {"train.tsv": table(LANGUAGES, range(600))}), "en:all,de:nl")
    assert len(corpus["train"]) + len(corpus["dev"]) == 4 * 600


def test_a_source_without_dev_holds_out_the_same_beside_one_that_has_dev(tmp_path):
    bare = write(tmp_path / "bare", {"train.tsv": table(["en", "de"], range(200))})
    whole = write(
        tmp_path / "whole", {"train.tsv": table(["en", "de"], range(400)), "dev.tsv": table(["en", "de"], [999])}
    )
    assert not sentences(load_corpus(bare, "en:de")["dev"]) & sentences(load_corpus([whole, bare], "en:de")["train"])


def test_scoring_refuses_a_dev_split_that_was_trained_on(mlmt, tmp_path):
    train, dev = toy.write_corpus(tmp_path / "a", [("train", 200)]), toy.write_corpus(tmp_path / "b", [("dev", 5)])
    run, settings = tmp_path / "run", [*toy.SETTINGS, "training.max_steps=1"]
    mlmt("train", "--data", train, "--data", dev, "--pairs", "en:de", "--out", run, *settings)
    assert "was trained on" in mlmt("evaluate", run, "--data", train, "--split", "dev", code=2).err
    moved = shutil.copytree(dev, tmp_path / "moved")
    assert "en:de" in mlmt("evaluate", run, "--data", moved, "--split", "dev", "--include-trained").out


@pytest.mark.parametrize("split", ["dev", "test"])
def test_long_sentences_of_the_users_own_split_leave_train(split, tmp_path):
    files = {"dev.tsv": table(["en", "de"], [999]), f"{split}.tsv": table(["en", "de"], range(10), width=5)}
    write(
        tmp_path,
        files | {"train.tsv": table(["en", "nl"], range(100), width=5), "more.tsv": table(["en", "de"], [500])},
    )
    write(tmp_path, {"nl/dev.tsv": table(["en", "nl"], [998])})
    corpus = load_corpus(tmp_path, "en:de,en:nl")
    assert len(corpus["train"]) == 91
    assert not sentences(corpus.available(split)) & sentences(corpus["train"])
