"""Finding the training pairs that are no translations, without any knowledge of their languages.

Four rules run in turn, each on the rows that the earlier ones left. Each learns what is usual from the bitext itself.
"""

import logging
import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow.compute as pc

from hf_mlmt.data.cache import remembered
from hf_mlmt.data.content_keys import side_keys
from hf_mlmt.data.filters.word_links import MismatchDetector, stem_matrix
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Bitext, Split
from hf_mlmt.storage.digests import bytes_digest

log = logging.getLogger(__name__)

# These are the reasons for dropping a row.
COPIED = "copied"
WRONG_SCRIPT = "in another script"
LENGTHS = "of very different lengths"
MISMATCHED = "mismatched"

MIN_PAIRS = 100  # In a smaller bitext, nothing can be called unusual.
MIN_PAIRS_FOR_LINKS = 1000
SMALL_SAMPLE = 1000  # So many pairs show the usual scripts, and how similar the languages are.
LINKS_SAMPLE = 20_000  # So many pairs show which words translate each other.
MIN_COPY_BYTES = 20  # A name or a short phrase is often the same in both languages.
SIMILAR_STEM_SHARE = 0.5  # If languages have more stems in common, a sentence may well be its own translation.
USUAL_SCRIPT_SHARE = 0.15  # A script is usual if this share of a side's sentences have a letter of it.
MIN_LETTERS = 8  # A sentence with fewer letters may be a name, so its script is not judged.
MAX_LENGTH_RATIO = 4.0  # The ratio of a pair's lengths may differ from the usual one by this factor.
ADDED_BYTES = 10  # These are added to each length, since very short sentences differ by large factors.
MIN_NOISE_SHARE = 0.01  # If the sample has fewer mismatched pairs, the rest is not searched for them.
MAX_LISTED = 10_000  # So many pairs are listed for each bitext and reason.

RowsByReason = dict[str, list[int]]
Noise = list[tuple[Bitext, RowsByReason]]


def find_noise(train: Split) -> Noise:
    """Return the noisy rows of each bitext. Each is judged by itself, and in the same way in both directions."""
    return [(bitext, _noise_in(bitext)) for bitext in train.bitexts]


def without_noise(train: Split, noise: Noise) -> Split:
    """Return the split without the noisy rows, which count as dropped."""
    bitexts = []
    for bitext, rows_by_reason in noise:
        for reason, rows in rows_by_reason.items():
            bitext = bitext.without(np.isin(bitext.rows, rows), reason)
        bitexts.append(bitext)
    return replace(train, bitexts=tuple(bitexts))


def listed(noise: Noise) -> list[dict[str, str]]:
    """Return the noisy sentence pairs for the user to read, each with its reason and its place."""
    entries = []
    for bitext, rows_by_reason in noise:
        for reason, all_rows in rows_by_reason.items():
            rows = np.array(all_rows[:MAX_LISTED])
            sources = bitext.sentences.take(bitext.pair.src, rows)
            targets = bitext.sentences.take(bitext.pair.tgt, rows)
            for row, source, target in zip(rows, sources, targets, strict=True):
                place = bitext.sentences.place(row)
                entries.append(
                    {"pair": str(bitext.pair), "reason": reason, "place": place, "source": source, "target": target}
                )
    return entries


def _noise_in(bitext: Bitext) -> RowsByReason:
    if len(bitext.rows) < MIN_PAIRS:
        return {}
    bitext = replace(bitext, pair=bitext.pair.sorted())
    key = [bitext.sentences.key, bitext.pair, bytes_digest(bitext.rows.data), "noise"]
    rows_by_reason = remembered(key, partial(_apply_rules, bitext))
    noisy_count = sum(len(rows) for rows in rows_by_reason.values())
    if noisy_count > len(bitext.rows) / 2:
        log.warning(f"Most pairs of {bitext.sentences.name} do not look like translations. All are kept.")
        return {}
    return rows_by_reason


def _apply_rules(bitext: Bitext) -> RowsByReason:
    rules: dict[str, Callable[[Bitext], np.ndarray]] = {
        COPIED: _is_copied,
        WRONG_SCRIPT: _has_wrong_script,
        LENGTHS: _has_unusual_lengths,
        MISMATCHED: _is_mismatched,
    }
    rows_by_reason = {}
    for reason, rule in rules.items():
        if len(bitext.rows) == 0:
            break
        is_noise = rule(bitext)
        if is_noise.any():
            rows_by_reason[reason] = bitext.rows[is_noise].tolist()
            bitext = bitext.without(is_noise, reason)
    return rows_by_reason


def _is_copied(bitext: Bitext) -> np.ndarray:
    """Mark the pairs whose target is their source, unless the two languages are so close that this is right."""
    source_keys, target_keys = side_keys(bitext)
    is_same = source_keys == target_keys
    if is_same.all() or not is_same.any():
        return _no_rows(bitext)
    sources, targets = _sample(bitext.without(is_same), SMALL_SAMPLE)
    source_stems = stem_matrix(sources)
    common_stems = source_stems * stem_matrix(targets)
    if common_stems.sum() > SIMILAR_STEM_SHARE * source_stems.sum():
        return _no_rows(bitext)
    return is_same & (bitext.lengths().min(axis=0) >= MIN_COPY_BYTES)


def _has_wrong_script(bitext: Bitext) -> np.ndarray:
    """Mark the pairs in which a side has no letter of the scripts that its language is mostly written in."""
    is_wrong = _no_rows(bitext)
    for language, sample in zip(bitext.pair, _sample(bitext, SMALL_SAMPLE), strict=True):
        usual_scripts = _usual_scripts(sample)
        if not usual_scripts:
            continue
        # Arrow clears most rows fast, by finding a letter that the sample has too. Python checks the others.
        usual_letters = "".join(letter for letter in set("".join(sample)) if _script(letter) in usual_scripts)
        has_usual_letter = pc.match_substring_regex(bitext.sentences.column(language), f"[{usual_letters}]")
        is_cleared = has_usual_letter.fill_null(True).to_numpy()[bitext.rows]
        positions = np.flatnonzero(~is_cleared)
        for position, text in zip(positions, bitext.sentences.take(language, bitext.rows[positions]), strict=True):
            scripts = [script for script in map(_script, text) if script]
            if len(scripts) >= MIN_LETTERS and usual_scripts.isdisjoint(scripts):
                is_wrong[position] = True
    return is_wrong


def _usual_scripts(texts: Sequence[str]) -> set[str]:
    sentence_counts: Counter[str] = Counter()
    for text in texts:
        sentence_counts.update({_script(character) for character in set(text)})
    return {script for script, count in sentence_counts.items() if script and count >= USUAL_SCRIPT_SHARE * len(texts)}


@cache
def _script(character: str) -> str:
    """Return a letter's script, such as LATIN or CJK. It is empty for any other character."""
    return unicodedata.name(character, "").partition(" ")[0] if character.isalpha() else ""


def _has_unusual_lengths(bitext: Bitext) -> np.ndarray:
    """Mark the pairs in which one side is far longer, compared with the other, than it usually is."""
    if bitext.sentences.is_dictionary(bitext.pair, bitext.rows):
        return _no_rows(bitext)
    source_logs, target_logs = np.log(bitext.lengths() + ADDED_BYTES)
    log_ratios = source_logs - target_logs
    return np.abs(log_ratios - np.median(log_ratios)) > np.log(MAX_LENGTH_RATIO)


def _is_mismatched(bitext: Bitext) -> np.ndarray:
    """Mark the pairs whose words do not translate each other."""
    size = len(bitext.rows)
    if size < MIN_PAIRS_FOR_LINKS:
        return _no_rows(bitext)
    sources, targets = _sample(bitext, LINKS_SAMPLE)
    detector = MismatchDetector.learn(stem_matrix(sources), stem_matrix(targets))
    if detector.noise_share < MIN_NOISE_SHARE:
        return _no_rows(bitext)
    masks = []
    for positions in np.array_split(np.arange(size), math.ceil(size / LINKS_SAMPLE)):
        sources, targets = bitext.texts(positions)
        masks.append(detector.rejects(stem_matrix(sources), stem_matrix(targets)))
    return np.concatenate(masks)


def _sample(bitext: Bitext, size: int) -> tuple[list[str], list[str]]:
    """Return up to `size` sources and their targets, from all over a bitext."""
    return bitext.texts(spread(len(bitext.rows), min(size, len(bitext.rows))))


def _no_rows(bitext: Bitext) -> np.ndarray:
    return np.zeros(len(bitext.rows), dtype=bool)
