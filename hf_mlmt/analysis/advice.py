"""All that is known of one pair's helpers: from their text, and from trials if there were any."""

import math
from dataclasses import dataclass

import numpy as np

from hf_mlmt.analysis.helpers import Helper, Mix, mix_of
from hf_mlmt.analysis.trials import Trial, winner
from hf_mlmt.data.sampling import favouring, shares
from hf_mlmt.settings.pairs import Pair


@dataclass(frozen=True)
class HelperAdvice:
    focus: Pair
    by_text: list[Helper]
    trials: list[Trial]
    sizes: dict[Pair, float]  # as sampling counts them
    temperature: float

    @property
    def single_losses(self) -> dict[Pair, float]:
        """The dev loss with each helper that was tried as the only one."""
        return {one.mix.helpers[0]: one.loss for one in self.trials if one.round == 1}

    @property
    def helpers(self) -> list[Helper]:
        """The best first. Those that had a trial are ordered by that."""
        return sorted(self.by_text, key=lambda one: self.single_losses.get(one.pair, math.inf))

    @property
    def winner(self) -> Trial | None:
        """The trial that overrules the text, if any does."""
        return winner(self.trials, mix_of(self.by_text))

    @property
    def mix(self) -> Mix:
        return self.winner.mix if self.winner else mix_of(self.by_text)

    @property
    def shares(self) -> dict[Pair, float]:
        """Each pair's share of the sentences that the mix draws, or nothing if that is left to the budget."""
        if (least := self.mix.focus_share) is None:
            return {}
        pairs = [self.focus, *self.mix.helpers]
        by_size = shares(pairs, [self.sizes[pair] for pair in pairs], self.temperature)
        return dict(zip(pairs, favouring(by_size, np.arange(len(pairs)) == 0, least).tolist(), strict=True))

    def score(self, helper: Helper) -> float:
        """Return a helper's score from its text, less that of the best."""
        return helper.score - self.by_text[0].score
