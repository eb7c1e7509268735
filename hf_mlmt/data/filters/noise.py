"""Finding the training pairs that are no translations, with no knowledge of their languages."""

import logging
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow.compute as pc

from hf_mlmt.data.cache import remembered
from hf_mlmt.data.content_keys import side_keys
from hf_mlmt.data.filters.word_links import Judge, stems
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Bitext, Split
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.digests import bytes_digest

log = logging.getLogger(__name__)

COPIED, WRONG_SCRIPT, LENGTHS, MISMATCHED = "copied", "in another script", "of very different lengths", "mismatched"
SAMPLE, SCRIPT_SAMPLE = 20_000, 1000  # pairs that the rules are learned from
FEWEST_PAIRS, FEWEST_FOR_LINKS = 100, 1000  # with fewer, nothing can be called unusual
SHORTEST_COPY = 20  # bytes; a name or a short phrase is often the same in both languages
SIMILAR_LANGUAGES = 0.5  # with this share of stems in common, a sentence may well be its own translation
USUAL_SCRIPT, FEWEST_LETTERS = 0.15, 8  # the share of a side's sentences, and the letters of one that is judged
WORST_RATIO, DAMPING = 4.0, 10  # times the usual ratio of the lengths, each with so many bytes added
LEAST_NOISE = 0.01  # if the sample has less, the rest is not searched for mismatched pairs
MOST_LISTED = 10_000  # of each table and reason
Noise = list[tuple[Bitext, dict[str, list[int]]]]  # the rows of each table, by the reason for dropping them


def find_noise(train: Split) -> Noise:
    """Judge each table by itself, and in the same way for both directions of a pair."""
    found = []
    for bitext in train.bitexts:
        ordered = replace(bitext, pair=Pair(*sorted(bitext.pair)))
        key = [bitext.sentences.key, ordered.pair, bytes_digest(bitext.rows.data), "noise"]
        rows = remembered(key, partial(_noisy_rows, ordered)) if len(bitext.rows) >= FEWEST_PAIRS else {}
        if 2 * sum(map(len, rows.values())) > len(bitext.rows):
            log.warning(f"Most pairs of {bitext.sentences.name} do not look like translations. All are kept.")
            rows = {}
        found.append((bitext, rows))
    return found


def without_noise(train: Split, noise: Noise) -> Split:
    """Return the split without those rows, which count as dropped."""
    bitexts = []
    for bitext, reasons in noise:
        for reason, rows in reasons.items():
            bitext = bitext.without(np.isin(bitext.rows, rows), reason)
        bitexts.append(bitext)
    return replace(train, bitexts=tuple(bitexts))


def listed(noise: Noise) -> list[dict[str, str]]:
    """Return the dropped pairs, each with its reason and its place."""
    entries = []
    for bitext, reasons in noise:
        for reason, rows in reasons.items():
            sides = (bitext.sentences.take(language, np.array(rows[:MOST_LISTED])) for language in bitext.pair)
            for row, source, target in zip(rows, *sides, strict=False):
                facts = {"pair": str(bitext.pair), "reason": reason, "place": bitext.sentences.place(row)}
                entries.append(facts | {"source": source, "target": target})
    return entries


def _noisy_rows(bitext: Bitext) -> dict[str, list[int]]:
    found = {}
    for reason, rule in {
        COPIED: _copies,
        WRONG_SCRIPT: _other_scripts,
        LENGTHS: _odd_lengths,
        MISMATCHED: _mismatched,
    }.items():
        if len(bitext.rows) and (is_noise := rule(bitext)).any():
            found[reason], bitext = bitext.rows[is_noise].tolist(), bitext.without(is_noise, reason)
    return found


def _sample(bitext: Bitext, size: int) -> tuple[list[str], list[str]]:
    return bitext.texts(spread(len(bitext.rows), min(size, len(bitext.rows))))


def _copies(bitext: Bitext) -> np.ndarray:
    is_same = np.equal(*side_keys(bitext))
    if is_same.all() or not is_same.any():
        return np.zeros_like(is_same)
    sources, targets = map(stems, _sample(bitext.without(is_same, None), SCRIPT_SAMPLE))
    are_similar = (sources * targets).sum() > SIMILAR_LANGUAGES * sources.sum()
    return is_same & (bitext.lengths().min(0) >= SHORTEST_COPY) & (not are_similar)


@cache
def _script(character: str) -> str:
    """Return a letter's script, as in LATIN or CJK, and nothing for any other character."""
    return unicodedata.name(character, "").partition(" ")[0] if character.isalpha() else ""


def _other_scripts(bitext: Bitext) -> np.ndarray:
    """Mark the pairs in which a side has no letter of the scripts that its language is mostly written in."""
    found = np.zeros(len(bitext.rows), dtype=bool)
    for language, texts in zip(bitext.pair, _sample(bitext, SCRIPT_SAMPLE), strict=True):
        sentences, letters = Counter[str](), defaultdict(set)
        for text in texts:
            sentences.update(set(map(_script, set(text))))
        for letter in set("".join(texts)):
            letters[_script(letter)].add(letter)
        usual = [script for script, count in sentences.items() if script and count >= USUAL_SCRIPT * len(texts)]
        if known := "".join(letter for script in usual for letter in letters[script]):
            has_usual = pc.match_substring_regex(bitext.sentences.dataset.data.column(language), f"[{known}]")
            doubtful = np.flatnonzero(~has_usual.fill_null(True).to_numpy()[bitext.rows])
            for position, text in zip(doubtful, bitext.sentences.take(language, bitext.rows[doubtful]), strict=True):
                scripts = list(filter(None, map(_script, text)))
                found[position] |= len(scripts) >= FEWEST_LETTERS and set(usual).isdisjoint(scripts)
    return found


def _is_dictionary(bitext: Bitext) -> bool:
    return bitext.sentences.rules.spares_dictionaries and bitext.sentences.has_headwords(bitext.pair, bitext.rows)


def _odd_lengths(bitext: Bitext) -> np.ndarray:
    if _is_dictionary(bitext):
        return np.zeros(len(bitext.rows), dtype=bool)
    ratios = np.subtract(*np.log(bitext.lengths() + DAMPING))
    return np.abs(ratios - np.median(ratios)) > np.log(WORST_RATIO)


def _mismatched(bitext: Bitext) -> np.ndarray:
    size = len(bitext.rows)
    if size < FEWEST_FOR_LINKS or (judge := Judge.learn(*map(stems, _sample(bitext, SAMPLE)))).noise < LEAST_NOISE:
        return np.zeros(size, dtype=bool)
    chunks = np.array_split(np.arange(size), -(-size // SAMPLE))
    return np.concatenate([judge.rejects(*map(stems, bitext.texts(chunk))) for chunk in chunks])
