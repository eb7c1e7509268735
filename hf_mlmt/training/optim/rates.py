"""Learning rate schedules."""

from collections.abc import Sequence

FALLING_SHARE = 0.6


def noam(step: int, width: int, warmup: int) -> float:
    """Return the learning rate of Vaswani et al. (2017), from step 1."""
    return width**-0.5 * min(step**-0.5, step * max(1, warmup) ** -1.5)


def plateau(done: int, steps: int, warmup: int) -> float:
    """Return a factor that rises to 1, stays there, and falls to 0 over the last `FALLING_SHARE` of the steps.

    Transformers' own such schedule starts at 0, which would change the rates of a stored run that is resumed.
    """
    rising = (done + 1) / max(1, warmup)
    falling = (1 - done / steps) / FALLING_SHARE
    return max(0.0, min(rising, 1.0, falling))


def replanned_plateau(done: int, steps: int, changes: Sequence[Sequence[int]], warmup: int) -> float:
    """Return `plateau` for the length that a run had at this step. After a change, it rises as in the warm-up.

    Args:
        changes: Each step at which the run's length changed, with its length until then.
    """
    factor = 1.0
    previous_step = -1
    for until, length in [*changes, (done, steps)]:
        step = min(done, until)
        highest_reachable = factor + (step - previous_step) / max(1, warmup)
        factor = min(plateau(step, length, warmup), highest_reachable)
        previous_step = step
        if done <= until:
            break
    return factor
