"""Where a beam search ends. CTranslate2 has another rule than `generate`, and so would sometimes give other text."""

from collections.abc import Sequence
from typing import NamedTuple

# A search that may have stopped early is made again with the next patience.
PATIENCES = (2, 8, 32)
LAST_STEPS = 2


class Ended(NamedTuple):
    """A hypothesis that has ended. The lists below have the best first."""

    pieces: list[str]
    score: float
    step: int  # at which it ended


def may_have_stopped_early(hypotheses: Sequence[Ended]) -> bool:
    """Return whether the best hypothesis ended in the last steps of the search.

    CTranslate2 stops once `patience` times as many hypotheses have ended as there are beams, even if a far better one
    goes on. Those that ended are then beginnings of it, and the longer they are the better they score.
    """
    return hypotheses[0].step + LAST_STEPS > max(hypothesis.step for hypothesis in hypotheses)


def doubtful(hypotheses: Sequence[Ended], beams: int) -> list[Ended]:
    """List the hypotheses that `generate` may not have waited for, if the best is among them."""
    # `generate` cannot stop before as many have ended as there are beams.
    earliest_stop = sorted(hypothesis.step for hypothesis in hypotheses)[:beams][-1]
    if hypotheses[0].step <= earliest_stop:
        return []
    return [hypothesis for hypothesis in hypotheses if hypothesis.step > earliest_stop]


def as_generate_ends(
    hypotheses: Sequence[Ended], late: Sequence[Sequence[float]], beams: int, length_penalty: float
) -> list[Ended]:
    """Return the hypotheses that have ended when `generate` stops.

    It stops once no beam that goes on is better, so far, than the worst of the best hypotheses.

    Args:
        late: The log-probability of each step of the doubtful hypotheses, which stand for the beams that go on.
    """
    if not late:
        return list(hypotheses)
    for step in range(1, hypotheses[0].step):
        ended = [hypothesis for hypothesis in hypotheses if hypothesis.step <= step]
        best_running = max(sum(steps[:step]) for steps in late if len(steps) > step) / step**length_penalty
        if len(ended) >= beams and best_running <= ended[beams - 1].score:
            return ended
    return list(hypotheses)
