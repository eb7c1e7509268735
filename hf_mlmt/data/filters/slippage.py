"""Where two sides have slipped against each other, judged by the lengths of their sentences."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.signal import correlate

NEAR = 5  # every shift up to this is tried, and of larger ones the likeliest
DAMPING = 5  # characters added to each length, since very short sentences differ by large factors
NOISE, DRIFT, MARGIN = 0.05, 0.5, 3.0
EDGE_EVIDENCE = 8.0  # a stretch reaches out until the lines around it have given this much evidence of being right
MOST_PASSES = 20
WINDOW, SHORTEST_SENTENCES, LEAST_CORRELATION = 200, 20, 0.25


@dataclass(frozen=True)
class Slip:
    first: int
    last: int
    shift: int  # the source at position n goes with the target at n + shift; 0 if it goes with none


def find_slips(source: np.ndarray, target: np.ndarray) -> list[Slip]:
    """Return the stretches in which the lengths fit much better with one side shifted, or do not fit at all, in
    order.
    """
    slips: list[Slip] = []
    left = np.arange(len(source))
    for _ in range(MOST_PASSES):  # each pass finds one more of the large shifts
        sides = source[left], target[left]
        # Within a stretch that has slipped a little, a far shift can seem to fit by chance.
        if not (found := list(_shifted(*sides, far=False)) or list(_shifted(*sides, far=True))):
            break
        slips += [Slip(int(left[slip.first]), int(left[slip.last]), slip.shift) for slip in found]
        left = np.delete(left, np.concatenate([np.arange(slip.first, slip.last + 1) for slip in found]))
    windows = np.array_split(left, len(left) // WINDOW) if len(left) >= WINDOW else []
    slips += [Slip(int(rows[0]), int(rows[-1]), 0) for rows in windows if are_unrelated(source[rows], target[rows])]
    return _merged(slips)


def are_unrelated(source: np.ndarray, target: np.ndarray) -> bool:
    """Return whether the lengths do not fit at all, as when one side was shuffled. Single words say too little."""
    if max(np.median(source), np.median(target)) < SHORTEST_SENTENCES:
        return False
    x, y = _centred(source), _centred(target)
    return bool(min(x.std(), y.std()) > 0.2 and np.corrcoef(x, y)[0, 1] < LEAST_CORRELATION)


def _shifted(source: np.ndarray, target: np.ndarray, far: bool) -> Iterator[Slip]:
    if len(source) < 2 * NEAR + 2:
        return
    x, y = _centred(source), _centred(target)
    misfit = np.log(np.abs(y - x) + NOISE)
    enough = np.log(len(x)) + MARGIN  # by chance, the best stretch's evidence grows with the logarithm of the size
    for shift in [_likeliest_shift(x, y)] if far else [*range(-NEAR, 0), *range(1, NEAR + 1)]:
        start, stop = max(0, -shift), len(x) - max(0, shift)
        shifted = np.log(np.abs(y[start + shift : stop + shift] - x[start:stop]) + NOISE)
        total = np.concatenate([[0], np.cumsum(misfit[start:stop] - shifted - DRIFT, dtype=np.float64)])
        gain = total - np.minimum.accumulate(total)
        if gain.max() <= enough:
            continue
        lows = np.flatnonzero(gain == 0)
        for low in np.unique(np.searchsorted(lows, np.flatnonzero(gain > enough)) - 1):
            first, end = lows[low], lows[low + 1] if low + 1 < len(lows) else len(total)
            last = first + total[first:end].argmax()
            before = _reach(total[first::-1] - total[first])
            after = _reach(total[last] - total[last:])
            # The lines that the shifted side takes its sentences from are wrong too.
            yield Slip(max(0, first - before), min(len(x) - 1, last + after + abs(shift)), shift)


def _reach(evidence: np.ndarray) -> int:
    """How many lines it takes for the evidence against a slip to be enough."""
    enough = np.flatnonzero(evidence[:WINDOW] > EDGE_EVIDENCE)
    return int(enough[0]) if len(enough) else min(len(evidence), WINDOW)


def _merged(slips: list[Slip]) -> list[Slip]:
    merged: list[Slip] = []
    for slip in sorted(slips, key=lambda slip: (slip.first, -slip.last)):
        if merged and slip.first <= merged[-1].last + 1:
            merged[-1] = Slip(merged[-1].first, max(merged[-1].last, slip.last), merged[-1].shift or slip.shift)
        else:
            merged.append(slip)
    return merged


def _centred(lengths: np.ndarray) -> np.ndarray:
    logs = np.log(lengths + DAMPING, dtype=np.float32)
    return logs - logs.mean()


def _likeliest_shift(x: np.ndarray, y: np.ndarray) -> int:
    # Differences, because neighbours in one document are of like length at any shift.
    fit, none = correlate(np.diff(y), np.diff(x), method="fft"), len(x) - 2
    fit[none - NEAR : none + NEAR + 1] = -np.inf
    return int(fit.argmax()) - none
