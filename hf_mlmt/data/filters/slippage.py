"""Finding where two sides have slipped against each other, from the lengths of their sentences alone.

A sentence and its translation have similar lengths. So each line gives some evidence for or against a shift: how much
better its length fits that of the shifted line than that of the line beside it. A slip is a stretch of lines whose
evidence adds up to more than chance would give.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import correlate

MAX_SMALL_SHIFT = 5  # Every shift up to this is tried, and of the larger ones only the likeliest.
MAX_PASSES = 20  # Each pass finds at most one more of the large shifts.
ADDED_CHARACTERS = 5  # These are added to each length, since very short sentences differ by large factors.
MIN_MISFIT = 0.05  # This is added to each misfit, so that equal lengths do not give infinite evidence.
LINE_PENALTY = 0.5  # This is taken off each line's evidence, so that the sum falls wherever the shift does not help.
EVIDENCE_MARGIN = 3.0  # A slip needs this much more evidence than the best stretch has by chance.
EDGE_EVIDENCE = 8.0  # A slip is widened until the lines around it have given this much evidence of being right.
WINDOW_LINES = 200  # Shuffled text is looked for in windows of this size, and a slip is widened by no more.

# A window counts as shuffled if its lengths are large and varied enough to say something, and do not correlate.
MIN_MEDIAN_CHARACTERS = 20
MIN_DEVIATION = 0.2
MIN_CORRELATION = 0.25

_SMALL_SHIFTS = [shift for shift in range(-MAX_SMALL_SHIFT, MAX_SMALL_SHIFT + 1) if shift != 0]


@dataclass(frozen=True)
class Slip:
    """A stretch of mispaired lines, from `first` to `last` inclusive."""

    first: int
    last: int
    shift: int  # The source at n goes with the target at n + shift. The shift is 0 if it goes with none.

    def renumbered(self, numbers: np.ndarray) -> "Slip":
        """Return a slip that was found in a selection of lines, under the `numbers` that these have in the whole."""
        return Slip(int(numbers[self.first]), int(numbers[self.last]), self.shift)


def find_slips(source_lengths: np.ndarray, target_lengths: np.ndarray) -> list[Slip]:
    """Return, in order, the stretches whose lengths fit much better with one side shifted, or do not fit at all."""
    slips = []
    remaining = np.arange(len(source_lengths))  # These lines are in no slip so far.
    for _ in range(MAX_PASSES):
        found = _find_shifted(source_lengths[remaining], target_lengths[remaining])
        if not found:
            break
        slips += [slip.renumbered(remaining) for slip in found]
        slipped = np.concatenate([np.arange(slip.first, slip.last + 1) for slip in found])
        remaining = np.delete(remaining, slipped)

    if len(remaining) >= WINDOW_LINES:
        for window in np.array_split(remaining, len(remaining) // WINDOW_LINES):
            if _are_unrelated(source_lengths[window], target_lengths[window]):
                slips.append(Slip(int(window[0]), int(window[-1]), shift=0))
    return _merged(slips)


def _find_shifted(source_lengths: np.ndarray, target_lengths: np.ndarray) -> list[Slip]:
    if len(source_lengths) < 2 * MAX_SMALL_SHIFT + 2:
        return []
    source = _centred_logs(source_lengths)
    target = _centred_logs(target_lengths)
    # Small shifts come first, since a large one can fit by chance within a stretch that has slipped a little.
    slips = list(_stretches(source, target, _SMALL_SHIFTS))
    return slips or list(_stretches(source, target, [_likeliest_large_shift(source, target)]))


def _stretches(source: np.ndarray, target: np.ndarray, shifts: Sequence[int]) -> Iterator[Slip]:
    """Yield the stretches that have enough evidence for one of the shifts. The sides are centred log lengths."""
    line_count = len(source)
    unshifted_misfit = _misfit(source, target)
    # By chance, the evidence of the best stretch grows with the logarithm of the number of lines.
    threshold = np.log(line_count) + EVIDENCE_MARGIN
    for shift in shifts:
        start = max(0, -shift)
        stop = line_count - max(0, shift)
        shifted_misfit = _misfit(source[start:stop], target[start + shift : stop + shift])
        evidence = unshifted_misfit[start:stop] - shifted_misfit - LINE_PENALTY
        running_sum = np.concatenate([[0], np.cumsum(evidence, dtype=np.float64)])
        for low, peak in _rises(running_sum, threshold):
            lines_before = _lines_until_sure(running_sum[low::-1] - running_sum[low])
            lines_after = _lines_until_sure(running_sum[peak] - running_sum[peak:])
            first = max(0, low - lines_before)
            # The lines that the shifted side takes its sentences from are mispaired too.
            last = min(line_count - 1, peak + lines_after + abs(shift))
            yield Slip(first, last, shift)


def _misfit(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.log(np.abs(target - source) + MIN_MISFIT)


def _rises(running_sum: np.ndarray, threshold: float) -> Iterator[tuple[int, int]]:
    """Yield the low point and the peak wherever a running sum rises by more than the threshold above its minimum."""
    rise = running_sum - np.minimum.accumulate(running_sum)
    if rise.max() <= threshold:
        return
    lows = np.flatnonzero(rise == 0)
    ends = np.append(lows[1:], len(running_sum))  # A rise ends where the next low point is.
    lows_before_a_rise = np.unique(np.searchsorted(lows, np.flatnonzero(rise > threshold)) - 1)
    for low, end in zip(lows[lows_before_a_rise], ends[lows_before_a_rise], strict=True):
        yield low, low + running_sum[low:end].argmax()


def _lines_until_sure(evidence_against: np.ndarray) -> int:
    """Return after how many lines beyond the edge of a slip the running evidence against it is enough."""
    is_enough = evidence_against[:WINDOW_LINES] > EDGE_EVIDENCE
    return int(is_enough.argmax()) if is_enough.any() else len(is_enough)


def _likeliest_large_shift(source: np.ndarray, target: np.ndarray) -> int:
    # This correlates the differences between lines, because those of one document have similar lengths at any shift.
    correlation = correlate(np.diff(target), np.diff(source), method="fft")
    no_shift = len(source) - 2  # The correlation of the unshifted sides is at this index.
    correlation[no_shift - MAX_SMALL_SHIFT : no_shift + MAX_SMALL_SHIFT + 1] = -np.inf
    return int(correlation.argmax()) - no_shift


def _are_unrelated(source_lengths: np.ndarray, target_lengths: np.ndarray) -> bool:
    """Return whether the lengths do not fit at all, as when one side was shuffled."""
    if max(np.median(source_lengths), np.median(target_lengths)) < MIN_MEDIAN_CHARACTERS:
        return False
    source = _centred_logs(source_lengths)
    target = _centred_logs(target_lengths)
    are_varied = min(source.std(), target.std()) > MIN_DEVIATION
    return bool(are_varied and np.corrcoef(source, target)[0, 1] < MIN_CORRELATION)


def _centred_logs(lengths: np.ndarray) -> np.ndarray:
    """Return log lengths with a mean of 0, so that it does not matter if one language is wordier than the other."""
    logs = np.log(lengths + ADDED_CHARACTERS, dtype=np.float32)
    return logs - logs.mean()


def _merged(slips: list[Slip]) -> list[Slip]:
    """Join the slips that overlap or touch. A joined slip has the first shift among them that is not 0."""
    merged: list[Slip] = []
    for slip in sorted(slips, key=lambda slip: (slip.first, -slip.last)):
        if merged and slip.first <= merged[-1].last + 1:
            previous = merged.pop()
            slip = Slip(previous.first, max(previous.last, slip.last), previous.shift or slip.shift)
        merged.append(slip)
    return merged
