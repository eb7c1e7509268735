"""A study's runs, listed without reading any data."""

from collections.abc import Callable, Sequence
from typing import Any

from hf_mlmt.analysis.helpers import Mix
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.settings.pairs import ALL, Pair, format_groups
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.studies.study import Groups, Run, Study

SHOWN = ("max_steps", "epochs", "minutes", "seed")


class DryRun(Study):
    """Where a language depends on the data or on a trained model, a description stands in for it."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.runs: list[Run] = []
        self.is_exact = True  # whether `runs` has every run, and none that stands for several
        self._knows_languages = ALL not in self.others

    def rows(self) -> list[tuple[str, ...]]:
        """Return each run's name, pairs, parent and settings."""
        return [(run.name, run.pairs, run.parent.name if run.parent else "", self._settings(run)) for run in self.runs]

    def languages(self) -> list[str]:
        return self.others if self._knows_languages else self._described("each language")

    def scored_languages(self) -> list[str]:
        return super().scored_languages() if self._knows_languages else self.settings.languages or self.languages()

    def present(self, groups: Sequence[Sequence[str]]) -> Groups:
        self.is_exact &= self._knows_languages
        return super().present(groups) if self._knows_languages else [list(group) for group in groups]

    def with_scored_language(self, groups: Groups) -> Groups:
        return super().with_scored_language(groups) if self.is_exact else groups

    def train(self, run: Run) -> Run:
        if run not in self.runs:
            self.runs.append(run)
        return run

    def score(self, runs: Sequence[Run], pairs: str, condition: str, table: str, baseline: str | None) -> None:
        """Do nothing, since scoring trains no model."""

    def agreement(self, run: Run, pairs: str, condition: str) -> None:
        """Do nothing, since an analysis trains no model."""

    def clusters(self, run: Run) -> Groups:
        names = [f"cluster {number + 1}" for number in range(self.settings.k or 0)] or ["each cluster"]
        return list(map(self._described, names))

    def random_groups(self, count: int, seed: int) -> Groups:
        return [self._described(f"random group {number + 1}") for number in range(count)]

    def random_languages(self, count: int, beside: str, seed: int) -> list[str]:
        return self._described("random helpers")

    def related(self, run: Run) -> list[str]:
        return self._described("related languages")

    def closest(self, run: Run, language: str) -> list[str]:
        return self._described(f"closest to {language}")

    def plan(self, parent: Run, kind: str, seed: int) -> Plan:
        return {kind: {}}

    def wider_shape(self, parent: Run) -> dict[str, Any]:
        return {"d_model": "(wider)"}

    def helpers(self, focus: Pair, candidates: str) -> Mix:
        (language,) = self._described("helpers")
        return Mix((Pair(*(name if name == self.pivot else language for name in focus)),))

    def _described(self, description: str) -> list[str]:
        self.is_exact = False
        return [f"({description})"]

    def _settings(self, run: Run) -> str:
        budget = {name: value for name, value in self.sections(run)["training"].items() if name in SHOWN}
        shown = run.model | run.training | budget
        forms: dict[str, Callable[[Any], str]] = {"groups": format_groups, "plan": lambda plan: f"({','.join(plan)})"}
        return " ".join(f"{key}={forms.get(key, str)(value)}" for key, value in shown.items())
