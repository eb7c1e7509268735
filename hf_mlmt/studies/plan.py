"""A study's runs, listed without reading any data."""

from collections.abc import Sequence

from hf_mlmt.settings.pairs import ALL, format_groups
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.studies.lab import Groups, Lab, Run

SHOWN = ("max_steps", "epochs", "minutes", "seed")


class Plan(Lab):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.runs: list[Run] = []

    def rows(self) -> list[tuple[str, ...]]:
        """Name, pairs, parent and settings."""
        return [(run.name, run.pairs, run.parent.name if run.parent else "", self._settings(run)) for run in self.runs]

    def _settings(self, run: Run) -> str:
        budget = {name: value for name, value in self.sections(run)["training"].items() if name in SHOWN}
        shown = run.model | run.training | budget
        return " ".join(f"{key}={format_groups(value) if key == 'groups' else value}" for key, value in shown.items())

    def languages(self) -> list[str]:
        return ["<each language>"] if ALL in self.others else self.others

    def train(self, run: Run) -> Run:
        if run not in self.runs:
            self.runs.append(run)
        return run

    def score(self, runs: Sequence[Run], pairs: str, condition: str, table: str, baseline: str | None) -> None:
        pass

    def agreement(self, run: Run, pairs: str, condition: str) -> None:
        pass

    def clusters(self, run: Run) -> Groups:
        return [[f"<cluster {number + 1}>"] for number in range(self.study.k)] if self.study.k else [["<each cluster>"]]

    def random_groups(self, count: int, seed: int) -> Groups:
        return [[f"<random group {number + 1}>"] for number in range(count)]

    def related(self, run: Run) -> list[str]:
        return ["<related languages>"]

    def closest(self, run: Run, language: str) -> list[str]:
        return [f"<closest to {language}>"]
