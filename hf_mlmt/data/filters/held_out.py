"""Holding dev text out of train, and keeping held-out text from leaking into it.

The sentences of a table alone decide which of them become dev. So the choice stays the same when rows are reordered,
and whichever other pairs and sources are read.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hf_mlmt.data.cache import remembered
from hf_mlmt.data.content_keys import column_keys, is_among, side_keys
from hf_mlmt.data.sentences import read_sentences
from hf_mlmt.data.split import Bitext, Split
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import base_language
from hf_mlmt.storage.reading_rules import ReadingRules

OVERLAP = "sharing a sentence with held-out text"  # This is the reason under which rows are dropped.
DEV_SHARE = 0.05
MAX_DEV_PAIRS = 1000
MAX_REPEATS = 10  # A stock phrase that comes more often stays in train, where it is needed.
RECORDED_PAIRS = 8  # A run records this many sentence pairs of each bitext.
# Stock phrases, and a stray line in a published split, belong in train and do not move a score.
MIN_LEAK_BYTES = 50
MAX_STRAY_SHARE = 0.01

# The first of these languages that a table has ranks its rows for all pairs, so that they hold out the same rows.
_PIVOTS = ("en", "es", "fr", "zh", "ar", "ru", "pt", "de", "hi", "id", "ja")
_MAX_KEY = np.iinfo(np.uint64).max
_NO_KEYS = np.empty(0, dtype=np.uint64)


def hold_out(bitext: Bitext, rules: ReadingRules) -> tuple[Bitext, Bitext]:
    """Divide a bitext into train and dev."""
    if rules.choose_dev_rows is None:
        is_dev = _choose_dev_rows(bitext)
        train = bitext.without(is_dev)
        dev = bitext.without(~is_dev)
    else:  # The table's size decides this choice, so the number of rows still identifies both parts.
        is_dev = rules.choose_dev_rows(bitext.rows, bitext.sentences.row_count)
        train = replace(bitext, rows=bitext.rows[~is_dev])
        dev = replace(bitext, rows=bitext.rows[is_dev])
    return train, replace(dev, dropped=Counter(), is_held_out=True)


def without_sentences_of(train: Sequence[Bitext], held_out: Sequence[Bitext]) -> list[Bitext]:
    """Return train without every sentence pair that has a held-out sentence, on either side and in any language."""
    if not held_out:
        return list(train)
    held_out_keys = np.unique(np.concatenate([side_keys(bitext).ravel() for bitext in held_out]))
    return [bitext.without(_has_any_of(side_keys(bitext), held_out_keys), OVERLAP) for bitext in train]


def without_leaks_into(train: Sequence[Bitext], held_out: Sequence[Bitext]) -> list[Bitext]:
    """Return train without the long sentences of the user's own dev and test, if it has more than a few of them.

    A bitext that mostly consists of them is the same text given twice on purpose, and stays whole.
    """
    cache_key = [[_cache_keys(train), _cache_keys(held_out)], "leaks"]
    facts = remembered(cache_key, lambda: {"keys": _leaking_keys(train, held_out)})
    leaking_keys = np.array(facts["keys"], dtype=np.uint64)
    if len(leaking_keys) == 0:
        return list(train)
    kept = []
    for bitext in train:
        is_leak = _has_any_of(side_keys(bitext), leaking_keys)
        is_same_text = is_leak.sum() > len(is_leak) / 2
        kept.append(bitext if is_same_text else bitext.without(is_leak, OVERLAP))
    return kept


def pair_keys(bitext: Bitext) -> np.ndarray:
    """Return a key for each sentence pair, which is the same in both directions."""
    return side_keys(bitext).sum(axis=0, dtype=np.uint64)


def are_among(split: Split, keys: np.ndarray) -> np.ndarray:
    """Mark the sentence pairs of a split whose `pair_keys` are among these keys."""
    return np.concatenate([np.isin(pair_keys(bitext), keys) for bitext in split.bitexts])


def next_in_line(train: Split) -> list[int]:
    """Return the keys of the training pairs that would be the first to be held out.

    A run records them. If a dev split that is held out later has one of them, the model was trained on that split.
    """
    keys: set[int] = set()
    for bitext in train.bitexts:
        first_positions = np.argsort(_ranks(bitext), kind="stable")[:RECORDED_PAIRS]
        keys.update(pair_keys(bitext)[first_positions].tolist())
    return sorted(keys)


def was_trained_on(dev: Bitext, recorded: Sequence[int]) -> bool:
    """Return whether a dev split that was just held out has pairs that a run recorded with `next_in_line`."""
    return dev.is_held_out and bool(np.isin(pair_keys(dev), np.array(recorded, dtype=np.uint64)).any())


def _choose_dev_rows(bitext: Bitext) -> np.ndarray:
    """Mark the rows whose rank is in the lowest 5% of all possible ranks: at most 1,000, and at least one."""
    ranks = _ranks(bitext)
    low_ranks = int((ranks < _MAX_KEY * DEV_SHARE).sum())
    count = min(MAX_DEV_PAIRS, max(1, low_ranks))
    is_dev = np.zeros(len(ranks), dtype=bool)
    is_dev[np.argsort(ranks, kind="stable")[:count]] = True

    keys = side_keys(bitext)
    overlaps_dev = _has_any_of(keys, np.unique(keys[:, is_dev]))
    if overlaps_dev.all():  # Nothing would be left to train on.
        is_dev[:] = False
    return is_dev


def _ranks(bitext: Bitext) -> np.ndarray:
    """Return a number for each row, of which the lowest are held out first. It is the key of a sentence in the row."""
    keys = side_keys(bitext)
    ranks = keys[bitext.pair.index(_pivot(bitext.pair))]
    table_keys = _keys_in_table_pivot(bitext)
    if table_keys is not None:
        ranks = np.where(table_keys > 0, table_keys, ranks)
    for one_side in keys:
        _, distinct_index, counts = np.unique(one_side, return_inverse=True, return_counts=True)
        is_stock_phrase = counts[distinct_index] > MAX_REPEATS
        ranks_near_the_end = _MAX_KEY - (ranks >> np.uint64(8))
        ranks = np.where(is_stock_phrase, ranks_near_the_end, ranks)
    return ranks


def _keys_in_table_pivot(bitext: Bitext) -> np.ndarray | None:
    """Return each row's key in the pivot language of the whole table, if that is not one of the pair's own."""
    table = bitext.sentences.table
    sure_languages = [language for language in table.languages if language not in table.doubtful]
    pivot = _pivot(sure_languages or bitext.pair)
    if pivot in bitext.pair:
        return None
    try:
        keys = column_keys(read_sentences(table, [pivot], mode=False), pivot)
    except UserError:  # A language that was not asked for may be unreadable.
        return None
    padded_keys = np.pad(keys, (0, bitext.sentences.row_count))  # Its file may have fewer lines.
    return padded_keys[bitext.rows]


def _pivot(languages: Sequence[str]) -> str:
    def precedence(code: str) -> tuple[int, str]:
        language = base_language(code)
        position = _PIVOTS.index(language) if language in _PIVOTS else len(_PIVOTS)
        return position, code

    return min(languages, key=precedence)


def _leaking_keys(train: Sequence[Bitext], held_out: Sequence[Bitext]) -> list[int]:
    """Return the sorted keys of the long sentences of each held-out bitext that has more than a few in train."""
    long_keys_by_bitext = [side_keys(bitext)[bitext.lengths() >= MIN_LEAK_BYTES] for bitext in held_out]
    all_long_keys = np.unique(np.concatenate([_NO_KEYS, *long_keys_by_bitext]))
    if len(all_long_keys) == 0:
        return []

    overlaps = [_NO_KEYS]
    for bitext in train:
        keys = side_keys(bitext)
        overlaps.append(keys[is_among(keys, all_long_keys)])
    keys_in_train = np.concatenate(overlaps)

    leaking = [_NO_KEYS]
    for long_keys in long_keys_by_bitext:
        if np.isin(long_keys, keys_in_train).sum() > MAX_STRAY_SHARE * len(long_keys):
            leaking.append(long_keys)
    return np.unique(np.concatenate(leaking)).tolist()


def _cache_keys(bitexts: Sequence[Bitext]) -> list[object]:
    return [(bitext.sentences.key, bitext.identity()) for bitext in bitexts]


def _has_any_of(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    """Mark the rows that have one of `sorted_keys` on either side. `keys` is `[2, rows]`."""
    in_source, in_target = is_among(keys, sorted_keys)
    return in_source | in_target
