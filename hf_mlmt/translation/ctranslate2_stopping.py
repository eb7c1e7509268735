"""Where a beam search ends. CTranslate2 has another rule than `generate`, and so would sometimes give other text."""

from collections.abc import Sequence
from typing import NamedTuple

# A search that may have stopped early is made again with the next patience.
PATIENCES, LAST_STEPS = (2, 8, 32), 2


class Ended(NamedTuple):
    pieces: list[str]
    score: float
    step: int  # at which it ended


def may_have_stopped_early(found: Sequence[Ended]) -> bool:
    """Return whether the best hypothesis, which comes first, ended in the last steps of the search.

    CTranslate2 stops once `patience` times as many hypotheses have ended as there are beams, even if a far better one
    goes on. Those that ended are then beginnings of it, and the longer they are the better they score.
    """
    return found[0].step + LAST_STEPS > max(one.step for one in found)


def doubtful(found: Sequence[Ended], beams: int) -> list[Ended]:
    """List the hypotheses that `generate` may not have waited for, if the best is among them."""
    first_chance = sorted(one.step for one in found)[:beams][-1]
    return [one for one in found if one.step > first_chance] if found[0].step > first_chance else []


def as_generate_ends(
    found: Sequence[Ended], late: Sequence[Sequence[float]], beams: int, length_penalty: float
) -> list[Ended]:
    """Return the hypotheses that have ended when no beam that goes on is better, so far, than the worst of the best.

    `late` has the log-probability of each step of the doubtful ones, which stand for the beams that go on.
    """
    for step in range(1, found[0].step if late else 0):
        ended = [one for one in found if one.step <= step]
        running = max(sum(steps[:step]) for steps in late if len(steps) > step) / step**length_penalty
        if len(ended) >= beams and running <= ended[beams - 1].score:
            return ended
    return list(found)
