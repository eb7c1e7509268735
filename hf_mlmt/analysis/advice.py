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
    by_text: list[Helper]  # ranked by their text, the best first
    trials: list[Trial]
    sizes: dict[Pair, float]  # as sampling counts them
    temperature: float
    on_encoder: str | None = None  # whether to start from a text encoder instead, with the command

    @property
    def single_losses(self) -> dict[Pair, float]:
        """The dev loss with each helper that was tried as the only one."""
        return {trial.mix.helpers[0]: trial.loss for trial in self.trials if trial.round == 1}

    @property
    def helpers(self) -> list[Helper]:
        """The helpers, the best first. Those that had a trial of their own are ordered by its loss."""
        losses = self.single_losses
        return sorted(self.by_text, key=lambda helper: losses.get(helper.pair, math.inf))

    @property
    def winner(self) -> Trial | None:
        """The trial that overrules the text, if any does."""
        return winner(self.trials, mix_of(self.by_text))

    @property
    def mix(self) -> Mix:
        """The mix that is recommended."""
        return self.winner.mix if self.winner else mix_of(self.by_text)

    @property
    def shares(self) -> dict[Pair, float]:
        """Each pair's share of the sentences that the mix draws. It is empty if the shares follow the budget."""
        least_share = self.mix.focus_share
        if least_share is None:
            return {}
        pairs = [self.focus, *self.mix.helpers]
        by_size = shares(pairs, [self.sizes[pair] for pair in pairs], self.temperature)
        is_focus = np.arange(len(pairs)) == 0
        return dict(zip(pairs, favouring(by_size, is_focus, least_share).tolist(), strict=True))

    def score(self, helper: Helper) -> float:
        """Return a helper's score from its text, minus the best helper's."""
        return helper.score - self.by_text[0].score
