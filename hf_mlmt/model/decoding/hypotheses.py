"""What a search takes and gives, on either engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

DEFAULT_BEAMS = 5


@dataclass(frozen=True)
class Source:
    ids: Sequence[int]  # with the marks that name the languages
    language_id: int = 0  # see `MlmtConfig.language_id`


class Hypothesis(NamedTuple):
    ids: list[int]  # from the token that the decoder starts with, and without the end
    score: float | None = None  # the log-probability, divided by the length to the power of the length penalty
    was_stopped: bool = False  # by the length limit
    is_spare: bool = False  # beyond the number that was asked for


Matrix = Sequence[Sequence[float]]
# Such a function returns each source's hypotheses, the best first.
Decode = Callable[[list[Source]], list[list[Hypothesis]]]
# Given sources and their labels, such a function returns the attention `[labels, source tokens]` of each.
Attend = Callable[[list[Source], list[list[int]]], Sequence[Matrix]]
# Given the same, such a function returns the log-probabilities of the labels, at least up to the end of the sentence.
Weigh = Callable[[list[Source], list[list[int]]], list[list[float]]]
