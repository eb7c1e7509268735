"""A corpus of invented words, with the full TED corpus's shape and format."""

from pathlib import Path

import numpy as np

from hf_mlmt.studies.published import CLUSTERS

ROWS = {"train": 258_098, "dev": 6_049, "test": 7_213}
LANGUAGES = sorted(language for group in CLUSTERS["one_way"] for language in group)
ROWS_PER_TALK = 100
WORDS_PER_LANGUAGE = 30_000
# Each script is its first code point and its number of letters. The languages take these in turn, so most get Latin.
SCRIPTS = [(0x61, 26)] * 5 + [(0x430, 32), (0x627, 20), (0x915, 30), (0x4E00, 3000)]


def write_corpus(folder: Path, share: float) -> int:
    """Write this share of TED's rows, and return the number of training pairs in one direction."""
    rng = np.random.RandomState(0)
    languages = ["en", *LANGUAGES]
    vocabularies = [_vocabulary(rng, *SCRIPTS[index % len(SCRIPTS)]) for index in range(len(languages))]
    translation_chances = [1.0, *np.linspace(0.02, 0.66, len(LANGUAGES))]
    training_pairs = 0
    folder.mkdir(parents=True)
    for split, all_rows in ROWS.items():
        rows = round(all_rows * share)
        with (folder / f"all_talks_{split}.tsv").open("w", encoding="utf-8") as file:
            print("talk_name", *languages, sep="\t", file=file)
            for start in range(0, rows, ROWS_PER_TALK):
                lengths = rng.lognormal(2.65, 0.65, min(ROWS_PER_TALK, rows - start))
                # The first talk is in every language, so that none is missing from a small split.
                has_talk = [start == 0 or bool(rng.rand() < chance) for chance in translation_chances]
                columns = []
                for vocabulary, is_translated in zip(vocabularies, has_talk, strict=True):
                    if is_translated:
                        columns.append(_sentences(rng, vocabulary, lengths))
                    else:
                        columns.append(["__NULL__"] * len(lengths))
                for cells in zip(*columns, strict=True):
                    print(f"talk_{start}", *cells, sep="\t", file=file)
                if split == "train":
                    training_pairs += (sum(has_talk) - 1) * len(lengths)
    return training_pairs


def _vocabulary(rng: np.random.RandomState, first_letter: int, letters: int) -> np.ndarray:
    """Return invented words, from the most frequent to the rarest. Frequent words are short."""
    is_ideographic = letters > 100
    shortest, longest = (1, 3) if is_ideographic else (4, 10)
    words = []
    for length in np.sort(rng.randint(shortest, longest + 1, WORDS_PER_LANGUAGE)):
        code_points = first_letter + rng.randint(letters, size=length)
        words.append("".join(map(chr, code_points)))
    return np.array([",", "&apos;s", *words], dtype=object)


def _sentences(rng: np.random.RandomState, vocabulary: np.ndarray, lengths: np.ndarray) -> list[str]:
    """Return Moses-tokenised sentences of about these lengths, whose words follow Zipf's law."""
    word_counts = (1 + lengths * rng.lognormal(0, 0.12, len(lengths))).astype(int)
    ends = word_counts.cumsum()
    ranks = (len(vocabulary) ** rng.rand(ends[-1])).astype(int) - 1
    words = vocabulary[ranks].tolist()
    return [" ".join([*words[end - count : end], "."]) for count, end in zip(word_counts, ends, strict=True)]
