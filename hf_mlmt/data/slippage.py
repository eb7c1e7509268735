"""Whether two sides have slipped against each other, judged by the lengths of their sentences."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import correlate

NEAR = 5  # every shift up to this is tried, and of larger ones the likeliest
DAMPING = 5  # characters added to each length, since very short sentences differ by large factors
NOISE, DRIFT, MARGIN = 0.05, 0.5, 3.0
FEWEST_UNRELATED, SHORTEST_SENTENCES, LEAST_CORRELATION = 200, 20, 0.25


@dataclass(frozen=True)
class Slip:
    first: int
    last: int
    shift: int  # the source at position n goes with the target at n + shift


def find_slip(source: np.ndarray, target: np.ndarray) -> Slip | None:
    """The earliest stretch in which the lengths fit much better with one side shifted."""
    if len(source) < 2 * NEAR + 2:
        return None
    x, y = _centred(source), _centred(target)
    misfit = np.log(np.abs(y - x) + NOISE)
    # By chance, the best stretch's evidence grows with the logarithm of the size.
    enough, slips = np.log(len(x)) + MARGIN, []
    for shift in {*range(-NEAR, NEAR + 1), _likeliest_shift(x, y)} - {0}:
        start, stop = max(0, -shift), len(x) - max(0, shift)
        shifted = np.log(np.abs(y[start + shift : stop + shift] - x[start:stop]) + NOISE)
        total = np.concatenate([[0], np.cumsum(misfit[start:stop] - shifted - DRIFT, dtype=np.float64)])
        gain = total - np.minimum.accumulate(total)
        if gain.max() > enough:
            proved = int((gain > enough).argmax())
            first = int(total[:proved].argmin())
            spent = np.flatnonzero(gain[proved:] == 0)
            last = proved + int(gain[proved : proved + spent[0] if len(spent) else None].argmax()) - 1
            slips.append(Slip(start + first, len(x) - 1 if start + last > stop - 2 * NEAR else start + last, shift))
    return min(slips, key=lambda slip: slip.first, default=None)


def are_unrelated(source: np.ndarray, target: np.ndarray) -> bool:
    """As when one side was shuffled or sorted. The lengths of single words say too little."""
    if len(source) < FEWEST_UNRELATED or max(np.median(source), np.median(target)) < SHORTEST_SENTENCES:
        return False
    x, y = _centred(source), _centred(target)
    return bool(min(x.std(), y.std()) > 0.2 and np.corrcoef(x, y)[0, 1] < LEAST_CORRELATION)


def _centred(lengths: np.ndarray) -> np.ndarray:
    logs = np.log(lengths + DAMPING, dtype=np.float32)
    return logs - logs.mean()


def _likeliest_shift(x: np.ndarray, y: np.ndarray) -> int:
    # Differences, because neighbours in one document are of like length at any shift.
    fit, none = correlate(np.diff(y), np.diff(x), method="fft"), len(x) - 2
    fit[none - NEAR : none + NEAR + 1] = -np.inf
    return int(fit.argmax()) - none
