"""A corpus with the full TED's shape and format, made of invented words."""

from pathlib import Path

import numpy as np

from hf_mlmt.studies.published import CLUSTERS

ROWS = {"train": 258_098, "dev": 6_049, "test": 7_213}
LANGUAGES = sorted(language for group in CLUSTERS["one_way"] for language in group)
TALK, WORDS = 100, 30_000
# The first letter and the number of letters. Most languages get the first.
SCRIPTS = [(0x61, 26)] * 5 + [(0x430, 32), (0x627, 20), (0x915, 30), (0x4E00, 3000)]


def write_corpus(folder: Path, share: float) -> int:
    """Returns the number of training pairs in one direction."""
    rng, pairs = np.random.RandomState(0), 0
    names = ["en", *LANGUAGES]
    words = [_words(rng, *SCRIPTS[index % len(SCRIPTS)]) for index in range(len(names))]
    translated = [1.0, *np.linspace(0.02, 0.66, len(LANGUAGES))]
    folder.mkdir(parents=True)
    for split, rows in ROWS.items():
        with (folder / f"all_talks_{split}.tsv").open("w", encoding="utf-8") as file:
            print("talk_name", *names, sep="\t", file=file)
            for start in range(0, size := round(rows * share), TALK):
                lengths = rng.lognormal(2.65, 0.65, min(TALK, size - start))
                has = [start == 0 or bool(rng.rand() < chance) for chance in translated]
                missing = ["__NULL__"] * len(lengths)
                columns = [
                    _sentences(rng, own, lengths) if yes else missing for own, yes in zip(words, has, strict=True)
                ]
                file.writelines("\t".join([f"talk_{start}", *row]) + "\n" for row in zip(*columns, strict=True))
                pairs += (sum(has) - 1) * len(lengths) if split == "train" else 0
    return pairs


def _words(rng: np.random.RandomState, first: int, letters: int) -> np.ndarray:
    """By frequency, with the short ones first."""
    lengths = np.sort(rng.randint(1, 4, WORDS) if letters > 100 else rng.randint(4, 11, WORDS))
    words = ["".join(map(chr, first + rng.randint(letters, size=length))) for length in lengths]
    return np.array([",", "&apos;s", *words], dtype=object)


def _sentences(rng: np.random.RandomState, words: np.ndarray, lengths: np.ndarray) -> list[str]:
    """Moses-tokenised, with Zipf's frequencies."""
    ends = (1 + lengths * rng.lognormal(0, 0.12, len(lengths))).astype(int).cumsum()
    drawn = words[(len(words) ** rng.rand(ends[-1])).astype(int) - 1].tolist()
    return [" ".join([*drawn[start:end], "."]) for start, end in zip([0, *ends], ends, strict=False)]
