"""Learning rate schedules."""

FALLING_SHARE = 0.6


def noam(step: int, width: int, warmup: int) -> float:
    """Return the rate of Vaswani et al. (2017), from step 1."""
    return width**-0.5 * min(step**-0.5, step * max(1, warmup) ** -1.5)


def plateau(done: int, steps: int, warmup: int) -> float:
    """Return a factor that rises to 1, stays there, and falls to 0 over the last `FALLING_SHARE` of the steps.

    Transformers' own such schedule starts at 0, which would change the rates of a stored run that is resumed.
    """
    return max(0.0, min((done + 1) / max(1, warmup), 1.0, (1 - done / steps) / FALLING_SHARE))
