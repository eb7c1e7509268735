"""Keeping held-out text out of train. A table's own sentences decide which become dev, whatever is read with it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hf_mlmt.data.cache import remembered
from hf_mlmt.data.content_keys import column_keys, side_keys
from hf_mlmt.data.sentences import prepare
from hf_mlmt.data.split import Bitext, Split
from hf_mlmt.errors import UserError
from hf_mlmt.storage.reading_rules import held_out_by_row

SHARE, MOST = 0.05, 1000
MOST_REPEATS = 10  # a stock phrase that comes more often stays in train, where it is needed
NEXT_IN_LINE = 8
# Stock phrases, and a stray line in a published split, are in train by right and do not move a score.
LONG_BYTES, STRAY_SHARE = 50, 0.01
OVERLAP = "sharing a sentence with held-out text"
# The first of these that a table has decides for all its pairs, so that they hold out the same rows.
_PIVOTS = ("en", "es", "fr", "zh", "ar", "ru", "pt", "de", "hi", "id", "ja")
_LAST = np.iinfo(np.uint64).max


def hold_out_by_content(bitext: Bitext) -> tuple[Bitext, Bitext]:
    """Return train, and as dev the rows whose key is in the lowest 5% of all: 1,000 at most, and one at least."""
    ranks, keys = _ranks(bitext), side_keys(bitext)
    order = np.argsort(ranks, kind="stable")
    count = min(MOST, max(1, int((ranks < _LAST * SHARE).sum())))
    held = np.zeros(len(ranks), dtype=bool)
    held[order[:count]] = True
    if _among(keys, np.unique(keys[:, held])).all():  # nothing would be left to train on
        held[:] = False
    return bitext.without(held, None), _as_dev(bitext.without(~held, None))


def hold_out_by_row(bitext: Bitext) -> tuple[Bitext, Bitext]:
    """Return train and dev as format version 1 chose them."""
    held = held_out_by_row(bitext.rows, len(bitext.sentences.dataset))
    return replace(bitext, rows=bitext.rows[~held]), _as_dev(replace(bitext, rows=bitext.rows[held]))


def without_sentences_of(train: Sequence[Bitext], dev: Sequence[Bitext]) -> list[Bitext]:
    """Return train without every pair that has a sentence of dev, on either side and in any language."""
    if not dev:
        return list(train)
    held = np.unique(np.concatenate([side_keys(bitext).ravel() for bitext in dev]))
    return [bitext.without(_among(side_keys(bitext), held), OVERLAP) for bitext in train]


def without_leaks_into(train: Sequence[Bitext], given: Sequence[Bitext]) -> list[Bitext]:
    """Return train without the long sentences of the user's own dev and test, if it has more than a few of them.

    A table that mostly consists of them is the same text given twice on purpose, and stays.
    """
    key = [[(one.sentences.key, one.identity()) for one in side] for side in (train, given)]
    leaking = np.array(remembered([key, "leaks"], lambda: {"keys": _leaking_keys(train, given)})["keys"], np.uint64)
    if not len(leaking):
        return list(train)
    masks = [_among(side_keys(bitext), leaking) for bitext in train]
    return [b if 2 * mask.sum() > len(mask) else b.without(mask, OVERLAP) for b, mask in zip(train, masks, strict=True)]


def next_in_line(train: Split) -> list[int]:
    """Return the keys of the trained pairs that would be the first to be held out, which a run records."""
    picks = [(bitext, np.argsort(_ranks(bitext), kind="stable")[:NEXT_IN_LINE]) for bitext in train.bitexts]
    return sorted({key for bitext, rows in picks for key in pair_keys(bitext)[rows].tolist()})


def was_trained_on(dev: Bitext, recorded: Sequence[int]) -> bool:
    """Return whether a dev split that was just held out has pairs that a run recorded with `next_in_line`."""
    return dev.is_held_out and bool(np.isin(pair_keys(dev), np.array(recorded, dtype=np.uint64)).any())


def _as_dev(bitext: Bitext) -> Bitext:
    return replace(bitext, dropped=Counter(), is_held_out=True)


def _leaking_keys(train: Sequence[Bitext], given: Sequence[Bitext]) -> list[int]:
    """The sorted keys of the long sentences in each held-out table that has more than a few of them in train."""
    long = [_long_keys(bitext) for bitext in given]
    if not len(known := np.unique(np.concatenate([np.empty(0, np.uint64), *long]))):
        return []
    trained = np.concatenate([known[:0], *(keys[:, _among(keys, known)].ravel() for keys in map(side_keys, train))])
    leaking = [keys for keys in long if np.isin(keys, trained).sum() > STRAY_SHARE * len(keys)]
    return np.unique(np.concatenate([known[:0], *leaking])).tolist()


def _long_keys(bitext: Bitext) -> np.ndarray:
    return side_keys(bitext)[bitext.lengths() >= LONG_BYTES]


def pair_keys(bitext: Bitext) -> np.ndarray:
    """Return a key for each pair of sentences, which is the same in both directions."""
    return side_keys(bitext).sum(0, dtype=np.uint64)


def are_among(split: Split, keys: np.ndarray) -> np.ndarray:
    """Return, for each pair of sentences, whether it has one of these keys."""
    return np.concatenate([np.isin(pair_keys(bitext), keys) for bitext in split.bitexts])


def _among(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each row, whether either side is among the sorted `known`."""
    source, target = np.searchsorted(known, keys, "right") > np.searchsorted(known, keys)
    return source | target


def _ranks(bitext: Bitext) -> np.ndarray:
    keys, table = side_keys(bitext), bitext.sentences.table
    ranks = keys[bitext.pair.index(_pivot(bitext.pair))]
    if (
        pivot := _pivot([name for name in table.languages if name not in table.doubtful] or bitext.pair)
    ) not in bitext.pair:
        with suppress(UserError):  # a language that was not asked for may be unreadable
            shared = column_keys(prepare(table, [pivot], False), pivot)
            shared = np.pad(shared, (0, len(bitext.sentences.dataset)))[bitext.rows]
            ranks = np.where(shared > 0, shared, ranks)
    for side in keys:
        _, which, counts = np.unique(side, return_inverse=True, return_counts=True)
        ranks = np.where(counts[which] > MOST_REPEATS, _LAST - (ranks >> np.uint64(8)), ranks)
    return ranks


def _pivot(languages: Sequence[str]) -> str:
    def precedence(code: str) -> tuple[int, str]:
        language = code.partition("-")[0]
        return _PIVOTS.index(language) if language in _PIVOTS else len(_PIVOTS), code

    return min(languages, key=precedence)
