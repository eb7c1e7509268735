"""The search that a run has chosen for its model: a length penalty, and a second try for a translation that loops.

A ban on repeats in every search would also forbid a name or a phrase that is rightly said twice.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .hypotheses import Hypothesis

TUNED_SEARCH = "tuned_search"  # its entry in a generation config
# A translation loops if at least so many of its trigrams, and so large a share of them, are repeats.
FEWEST_REPEATS = 4
LEAST_LOOPING_SHARE = 0.15


def tuned_settings(settings: Mapping[str, Any]) -> tuple[float | None, int]:
    """Return the tuned length penalty, and the size of the n-grams that a second try must not repeat.

    A value among the ordinary `settings` of `generate` is the user's, and takes the place of the tuned one.
    """
    tuned = {name: value for name, value in (settings.get(TUNED_SEARCH) or {}).items() if settings.get(name) is None}
    return tuned.get("length_penalty"), tuned.get("no_repeat_ngram_size", 0)


def loops(source: Sequence[int], translation: Sequence[int]) -> bool:
    """Return whether a translation repeats itself far more than its source does."""
    repeats = _repeats(translation)
    # What a source repeats may take more subwords in the other language.
    allowed_share = LEAST_LOOPING_SHARE + 2 * _repeats(source) / len(source)
    return repeats >= FEWEST_REPEATS and repeats > allowed_share * len(translation)


def without_loops(
    hypotheses: list[list[Hypothesis]],
    sources: Sequence[Sequence[int]],
    search_again: Callable[[list[int]], list[list[Hypothesis]]],
) -> list[list[Hypothesis]]:
    """Return each source's hypotheses. Where the best loops, they come from `search_again`, which takes positions."""
    looping = [
        position
        for position, (best, *_) in enumerate(hypotheses)
        if best.was_stopped or loops(sources[position], best.ids)
    ]
    if not looping:
        return hypotheses
    second_tries = dict(zip(looping, search_again(looping), strict=True))
    return [second_tries.get(position, first_try) for position, first_try in enumerate(hypotheses)]


def _repeats(ids: Sequence[int]) -> int:
    trigrams = list(zip(ids, ids[1:], ids[2:], strict=False))
    return len(trigrams) - len(set(trigrams))
