import json
import random

import pytest

from hf_mlmt import load_corpus
from hf_mlmt.data.filters.noise import COPIED, LENGTHS, MISMATCHED, WRONG_SCRIPT, find_noise
from tests.toy import SETTINGS, write_cipher


def spoiled(folder):
    """Returns the rows of each kind of noise, which together are a fifth of the corpus."""
    rng = random.Random(1)
    english, german = (
        (write_cipher(folder, random.Random(0)) / f"train.{x}").read_text().splitlines() for x in ("en", "de")
    )
    rows, original = rng.sample(range(len(german)), 300), german.copy()
    makers = {
        COPIED: lambda row: english[row].capitalize() + "!",
        WRONG_SCRIPT: lambda row: original[row].translate(str.maketrans("aeioukltnrs", "аеиоуклтнрс")),
        LENGTHS: lambda row: " ".join([original[row]] * 6),
        "shuffled": lambda row: original[row - 700],
        "foreign": lambda row: original[row].translate(str.maketrans("aeioukltnrs", "eiouabcdfgh")),
    }
    kinds = {kind: sorted(rows[number::5]) for number, kind in enumerate(makers)}
    for kind, own in kinds.items():
        for row in own:
            german[row] = makers[kind](row)
    (folder / "train.de").write_text("".join(f"{line}\n" for line in german))
    return kinds


def noise_in(folder, pairs="en:de"):
    return find_noise(load_corpus(folder, pairs, keep_slipped=True)["train"])[0][1]


def test_each_kind_of_noise_is_found_for_its_reason_in_either_direction(tmp_path):
    kinds, found = spoiled(tmp_path), noise_in(tmp_path)
    assert {kind: found[kind] for kind in (COPIED, WRONG_SCRIPT, LENGTHS)}.items() <= kinds.items()
    assert found[MISMATCHED] == sorted(kinds["shuffled"] + kinds["foreign"])
    assert noise_in(tmp_path, "de:en") == found


def test_a_clean_corpus_loses_nothing(tmp_path, corpus):
    assert noise_in(write_cipher(tmp_path, random.Random(0))) == noise_in(corpus, "en:ru") == {}


def test_between_close_varieties_a_sentence_may_be_its_own_translation(tmp_path):
    lines = (write_cipher(tmp_path, random.Random(0)) / "train.en").read_text().splitlines()
    (tmp_path / "train.de").write_text("".join(f"{line}{' ja' * (n % 4 > 0)}\n" for n, line in enumerate(lines)))
    assert noise_in(tmp_path) == {}


@pytest.mark.parametrize("keep", [False, True])
def test_a_run_lists_what_it_drops(mlmt, tmp_path, keep):
    kinds, out = spoiled(tmp_path / "data"), tmp_path / "run"
    settings = [*SETTINGS, "training.max_steps=1", f"data.keep_noisy={keep}", "data.keep_slipped=true"]
    said = mlmt("train", "--data", tmp_path / "data", "--pairs", "en:de", "--out", out, *settings).err
    assert ("on 1,200 sentence pairs" in said) != keep and (out / "dropped.json").exists() != keep
    if not keep:
        first = json.loads((out / "dropped.json").read_text())["pairs"][0]
        assert (first["reason"], first["target"]) == (COPIED, first["source"].capitalize() + "!")
        assert first["place"].endswith(f"line {kinds[COPIED][0] + 1}")
