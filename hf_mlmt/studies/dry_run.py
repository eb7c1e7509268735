"""A study's runs, listed without reading any data."""

from collections.abc import Sequence
from typing import Any

from hf_mlmt.analysis.helpers import Mix
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.settings.pairs import ALL, Pair, format_groups
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.training import BUDGETS
from hf_mlmt.studies.study import Groups, PlanKind, Study, StudyRun, Values

_ALWAYS_SHOWN = (*BUDGETS, "seed")


class DryRun(Study):
    """Where a language depends on the data or on a trained model, a description in brackets stands in for it."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.runs: list[StudyRun] = []
        self.is_exact = True  # whether `runs` has every run, and none that stands for several
        self._knows_languages = ALL not in self.others

    def rows(self) -> list[tuple[str, ...]]:
        """Return each run's name, its pairs, the model that it starts from, and its settings."""
        return [(run.name, run.pairs, self._start_of(run), self._settings_of(run)) for run in self.runs]

    def languages(self) -> list[str]:
        if self._knows_languages:
            return self.others
        return [self._stand_in("each language")]

    def scored_languages(self) -> list[str]:
        if self._knows_languages:
            return super().scored_languages()
        return self.settings.languages or self.languages()

    def present(self, groups: Sequence[Sequence[str]]) -> Groups:
        if self._knows_languages:
            return super().present(groups)
        self.is_exact = False
        return [list(group) for group in groups]

    def with_scored_language(self, groups: Groups) -> Groups:
        return super().with_scored_language(groups) if self.is_exact else groups

    def train(self, run: StudyRun) -> StudyRun:
        if run not in self.runs and not run.pretrained:
            self.runs.append(run)
        return run

    def score(self, runs: Sequence[StudyRun], pairs: str, condition: str, table: str, baseline: str) -> None:
        """Do nothing, since scoring trains no model."""

    def agreement(self, run: StudyRun, pairs: str, condition: str) -> None:
        """Do nothing, since an analysis trains no model."""

    def clusters(self, run: StudyRun) -> Groups:
        if not self.settings.k:
            return [[self._stand_in("each cluster")]]
        return [[self._stand_in(f"cluster {number + 1}")] for number in range(self.settings.k)]

    def random_groups(self, count: int, seed: int) -> Groups:
        return [[self._stand_in(f"random group {number + 1}")] for number in range(count)]

    def random_helpers(self, count: int, language: str, seed: int) -> list[str]:
        return [self._stand_in("random helpers")]

    def related(self, run: StudyRun) -> list[str]:
        return [self._stand_in("related languages")]

    def closest(self, run: StudyRun, language: str) -> list[str]:
        return [self._stand_in(f"closest to {language}")]

    def plan(self, parent: StudyRun, kind: PlanKind, seed: int) -> Plan:
        return {kind: {}}

    def wider_shape(self, parent: StudyRun) -> Values:
        return {"d_model": "(wider)"}

    def shape_like(self, run: StudyRun) -> Values:
        return {"d_model": f"(the size of {run.name})"}

    def helpers(self, focus: Pair, candidates: str) -> Mix:
        helper = self.pair("into" if focus.tgt == self.pivot else "out_of", self._stand_in("helpers"))
        return Mix((helper,))

    def _stand_in(self, description: str) -> str:
        self.is_exact = False
        return f"({description})"

    def _start_of(self, run: StudyRun) -> str:
        if run.parent is None:
            return self.sections(run)["training"].get("init_from") or ""
        return run.parent.pretrained or run.parent.name

    def _settings_of(self, run: StudyRun) -> str:
        training = self.sections(run)["training"]
        shown = run.model | run.training | {name: value for name, value in training.items() if name in _ALWAYS_SHOWN}
        return " ".join(f"{name}={_formatted(name, value)}" for name, value in shown.items() if value is not None)


def _formatted(name: str, value: Any) -> str:
    if name == "groups":
        return format_groups(value)
    if name == "plan":
        return f"({','.join(value)})"  # its parts alone
    if isinstance(value, list):
        return ",".join(value)
    return str(value)
