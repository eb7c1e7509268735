"""The operations that studies are written in. `DryRun` only lists the runs, and `StudyRunner` carries them out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hf_mlmt.analysis.helpers import Mix
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.settings.model import DROPOUTS
from hf_mlmt.settings.pairs import Pair, parse_pairs
from hf_mlmt.settings.recipe import Recipe

Groups = list[list[str]]
PARENTS = {"one_way": "one-way", "two_way": "two-way"}


@dataclass(frozen=True)
class Run:
    name: str
    pairs: str
    seed: int
    parent: "Run | None" = None
    model: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    share: float = 1.0  # of the budget


class Study(ABC):
    def __init__(self, recipe: Recipe) -> None:
        assert recipe.study is not None
        self.settings, self.base = recipe.study, Recipe(**recipe.model_dump(exclude_unset=True, exclude={"study"}))
        self.seeds = list(dict.fromkeys(self.settings.seeds or [recipe.training.seed]))
        pairs = parse_pairs(recipe.data.pairs or "all:en")
        common = [name for name in dict.fromkeys(["en", *pairs[0]]) if name != "all" and all(name in p for p in pairs)]
        if not common:
            raise UserError("A study's pairs must all have one language in common, as in all:en or en:de,en:tr.")
        self.pivot = common[0]
        self.others = list(dict.fromkeys(name for pair in pairs for name in pair if name != self.pivot))

    def into(self, languages: Iterable[str] | None = None) -> str:
        """Return the pairs from these languages, by default all, into the pivot."""
        return ",".join(f"{name}:{self.pivot}" for name in languages or self.others)

    def out_of(self, languages: Iterable[str] | None = None) -> str:
        """Return the pairs from the pivot into these languages, by default all."""
        return ",".join(f"{self.pivot}:{name}" for name in languages or self.others)

    def parent(self, kind: str, direction: str, seed: int | None = None) -> Run:
        """Train a parent of a kind in PARENTS. A two-way model is the same in either direction."""
        one_way = self.into() if direction == "into" else self.out_of()
        pairs = one_way if kind == "one_way" else f"{self.into()},{self.out_of()}"
        name = "two-way" if kind == "two_way" else f"{direction.replace('_', ' ')} {self.pivot}"
        return self.train(Run(name, pairs, self.base.training.seed if seed is None else seed))

    def conditions(self, offered: Iterable[str]) -> list[str]:
        """Return the conditions that the recipe asks for, by default all, in the study's order."""
        offered = list(offered)
        for name in set(self.settings.conditions or ()) - set(offered):
            raise unknown("condition", name, offered, "in study.conditions")
        return [name for name in offered if name in (self.settings.conditions or offered)]

    def scored_languages(self) -> list[str]:
        """Return the languages in `study.languages`, by default all."""
        known = self.languages()
        for name in self.settings.languages or ():
            if name not in known:
                raise unknown("language", name, known, "in study.languages")
        return self.settings.languages or known

    def sections(self, run: Run) -> dict[str, dict[str, Any]]:
        """Return the run's model and training settings. `study.tuning` can shorten a budget, but never lengthen it."""
        model, training = (part.model_dump(exclude_unset=True) for part in (self.base.model, self.base.training))
        if run.parent:
            model = {name: value for name, value in model.items() if name in DROPOUTS}
            for name, value in self.settings.tuning.items():
                if name in DROPOUTS:
                    model[name] = value
                elif (
                    name in ("max_steps", "epochs", "minutes") and training.get(name) and isinstance(value, int | float)
                ):
                    training[name] = min(value, training[name])
                else:
                    training[name] = value
        if run.share < 1 and training.get("max_steps"):  # epochs follow the data by themselves
            training["max_steps"] = max(1, round(training["max_steps"] * run.share))
        if run.share < 1 and training.get("minutes"):
            training["minutes"] *= run.share
        return {"model": model | run.model, "training": training | run.training | {"seed": run.seed}}

    def random_groups(self, count: int, seed: int) -> Groups:
        """Return the languages shuffled and cut into groups at random places, as in the paper."""
        rng, languages = np.random.RandomState(seed), self.languages()
        cuts = np.sort(rng.choice(np.arange(1, len(languages)), min(count, len(languages)) - 1, replace=False))
        return [sorted(part.tolist()) for part in np.split(rng.permutation(sorted(languages)), cuts)]

    def random_languages(self, count: int, beside: str, seed: int) -> list[str]:
        """Return so many of the other languages, in a draw that differs from one language to the next."""
        others = sorted(set(self.languages()) - {beside})
        return np.random.RandomState([seed, *beside.encode()]).permutation(others)[:count].tolist()

    def with_scored_language(self, groups: Groups) -> Groups:
        """Return the groups that have a language to score. The others need not be trained."""
        scored = set(self.scored_languages())
        return [group for group in groups if scored & set(group)]

    def present(self, groups: Sequence[Sequence[str]]) -> Groups:
        """Return fixed groups without the languages that the data lacks."""
        known = self.languages()
        kept = [[name for name in group if name in known] for group in groups]
        return [group for group in kept if group]

    @abstractmethod
    def languages(self) -> list[str]:
        """Return the languages beside the pivot."""

    @abstractmethod
    def train(self, run: Run) -> Run:
        """Make sure that a run is trained, and return it."""

    @abstractmethod
    def score(self, runs: Sequence[Run], pairs: str, condition: str, table: str, baseline: str | None) -> None:
        """Score each pair on the first of `runs` that was trained on it. Together they are one system."""

    @abstractmethod
    def agreement(self, run: Run, pairs: str, condition: str) -> None:
        """Record how far these pairs agree on the run's heads."""

    @abstractmethod
    def clusters(self, run: Run) -> Groups:
        """Return the targets clustered by the run's head importance."""

    @abstractmethod
    def related(self, run: Run) -> list[str]:
        """Return the targets whose heads agree with those of the pairs into the pivot."""

    @abstractmethod
    def closest(self, run: Run, language: str) -> list[str]:
        """Return the targets whose heads agree most with those of one language."""

    @abstractmethod
    def plan(self, parent: Run, kind: str, seed: int) -> Plan:
        """Return a `measured`, `uniform` or `random` plan within `study.budget`."""

    @abstractmethod
    def wider_shape(self, parent: Run) -> dict[str, Any]:
        """Return the model settings of a shared model that has as many weights as the parent with a plan."""

    @abstractmethod
    def helpers(self, focus: Pair, candidates: str) -> Mix:
        """Return the mix that `mlmt helpers` recommends."""
