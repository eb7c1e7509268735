"""The operations that studies are written in. `DryRun` only lists the runs, and `StudyRunner` carries them out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from hf_mlmt.analysis.helpers import Mix
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.settings.model import DROPOUTS
from hf_mlmt.settings.pairs import ALL, Pair, parse_pairs
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.training import BUDGETS

Groups = list[list[str]]  # of languages
Values = dict[str, Any]  # the settings of one section, by name
Direction = Literal["into", "out_of"]  # the pivot
ParentKind = Literal["one_way", "two_way"]
PlanKind = Literal["measured", "uniform", "random"]

PRETRAINED = "pretrained"  # the name of the model in `study.parent`

# The `model` settings that a run on a text encoder takes from the recipe, so that its decoder is like the others'.
_DECODER_SHAPE = ("size", "d_model", "decoder_layers", "decoder_ffn_dim", "decoder_attention_heads")


@dataclass(frozen=True)
class StudyRun:
    """A model that a study asks for. `model` and `training` are the settings in which it differs from the recipe."""

    name: str
    pairs: str
    seed: int
    parent: "StudyRun | None" = None
    model: Values = field(default_factory=dict)
    training: Values = field(default_factory=dict)
    budget_share: float = 1.0
    pretrained: str | None = None  # a folder or a Hub id, which is used as it is and not trained
    encoder: str | None = None  # a text encoder, on which the run builds a new decoder


class Study(ABC):
    """A study's settings and languages. The pivot is the language that all its pairs have."""

    def __init__(self, recipe: Recipe) -> None:
        assert recipe.study is not None
        self.settings = recipe.study
        self.base = Recipe(**recipe.model_dump(exclude_unset=True, exclude={"study"}))
        self.seeds = list(dict.fromkeys(self.settings.seeds or [recipe.training.seed]))
        pairs = parse_pairs(recipe.data.pairs or f"{ALL}:en")
        self.pivot = _pivot_of(pairs)
        # As the recipe names them, so this may be `all`.
        self.others = list(dict.fromkeys(language for pair in pairs for language in pair if language != self.pivot))

    # Pairs and languages

    def pair(self, direction: Direction, language: str) -> Pair:
        """Return the pair between a language and the pivot."""
        return Pair(language, self.pivot) if direction == "into" else Pair(self.pivot, language)

    def pairs(self, direction: Direction, languages: Iterable[str] | None = None) -> str:
        """Return the pairs between these languages, by default all, and the pivot."""
        return ",".join(str(self.pair(direction, language)) for language in languages or self.others)

    def table(self, direction: Direction) -> str:
        """Return the title of the table for a direction."""
        return f"Into {self.pivot}" if direction == "into" else f"Out of {self.pivot}"

    def scored_languages(self) -> list[str]:
        """Return the languages in `study.languages`, by default all."""
        known = self.languages()
        for language in self.settings.languages or ():
            if language not in known:
                raise unknown("language", language, known, "in study.languages")
        return self.settings.languages or known

    def with_scored_language(self, groups: Groups) -> Groups:
        """Return the groups that have a language to score. The others need not be trained."""
        scored = set(self.scored_languages())
        return [group for group in groups if scored.intersection(group)]

    def present(self, groups: Sequence[Sequence[str]]) -> Groups:
        """Return fixed groups without the languages that the data lacks."""
        known = self.languages()
        kept = [[language for language in group if language in known] for group in groups]
        return [group for group in kept if group]

    def random_groups(self, count: int, seed: int) -> Groups:
        """Return the languages shuffled and cut into groups at random places, as in the paper."""
        rng = np.random.RandomState(seed)
        languages = sorted(self.languages())
        cut_count = min(count, len(languages)) - 1
        cuts = np.sort(rng.choice(np.arange(1, len(languages)), cut_count, replace=False))
        return [sorted(group.tolist()) for group in np.split(rng.permutation(languages), cuts)]

    def random_helpers(self, count: int, language: str, seed: int) -> list[str]:
        """Draw other languages than this one. The draw differs from one language to the next."""
        candidates = sorted(set(self.languages()) - {language})
        rng = np.random.RandomState([seed, *language.encode()])
        return rng.permutation(candidates)[:count].tolist()

    # Parents and conditions

    def parent_labels(self) -> dict[ParentKind, str]:
        """Return the kinds of parent that are compared, each with its name in the tables."""
        if self.settings.parent:
            return {"one_way": PRETRAINED}
        return {kind: kind.replace("_", "-") for kind in self.settings.parents}

    def parent(self, kind: ParentKind, direction: Direction, seed: int | None = None) -> StudyRun:
        """Train a parent, unless `study.parent` names one. A two-way model is the same in either direction."""
        if seed is None:
            seed = self.base.training.seed
        if kind == "two_way":
            name = "two-way"
            pairs = f"{self.pairs('into')},{self.pairs('out_of')}"
        else:
            name = f"{direction.replace('_', ' ')} {self.pivot}"
            pairs = self.pairs(direction)
        if self.settings.parent:
            return self.train(StudyRun(PRETRAINED, pairs, seed, pretrained=self.settings.parent))
        return self.train(StudyRun(name, pairs, seed))

    def custom_conditions(self) -> Mapping[str, Values]:
        """Return the model settings of each condition in `study.custom`."""
        custom = self.settings.custom or {}
        return {name: condition.given() for name, condition in custom.items()}

    def conditions(self, built_in: Iterable[str]) -> list[str]:
        """Return the conditions to run: every custom one, and the built-in ones in `study.conditions`, by default all.

        The custom ones come first, so that a plan that does not fit the model fails before the others are trained.
        """
        built_in = list(built_in)
        custom = list(self.custom_conditions())
        for name in custom:
            if name in built_in or name == "parent":
                raise UserError(f"This study has a condition '{name}' already. Give study.custom another name.")
        asked = self.settings.conditions or built_in
        for name in asked:
            if name not in built_in + custom:
                raise unknown("condition", name, built_in + custom, "in study.conditions")
        return custom + [name for name in built_in if name in asked]

    def sections(self, run: StudyRun) -> dict[str, Values]:
        """Return a run's `model` and `training` settings."""
        model = self.base.model.model_dump(exclude_unset=True)
        training = self.base.training.model_dump(exclude_unset=True)
        if run.parent or run.encoder:
            # A parent settles the model's shape, and a text encoder that of the encoder.
            free = (*DROPOUTS, *_DECODER_SHAPE) if run.encoder else DROPOUTS
            model = {name: value for name, value in (model | self.settings.tuning).items() if name in free}
            training = _with_tuning(training, self.settings.tuning)
        if run.encoder:
            training["init_from"] = run.encoder
        if run.budget_share < 1:
            training = _with_budget_share(training, run.budget_share)
        return {"model": model | run.model, "training": training | run.training | {"seed": run.seed}}

    # What needs data or a trained model

    @abstractmethod
    def languages(self) -> list[str]:
        """Return the languages beside the pivot."""

    @abstractmethod
    def train(self, run: StudyRun) -> StudyRun:
        """Make sure that a run is trained, and return it."""

    @abstractmethod
    def score(self, runs: Sequence[StudyRun], pairs: str, condition: str, table: str, baseline: str) -> None:
        """Score each pair on the first of `runs` that was trained on it. Together they are one system."""

    @abstractmethod
    def agreement(self, run: StudyRun, pairs: str, condition: str) -> None:
        """Record how far these pairs agree on the run's heads."""

    @abstractmethod
    def clusters(self, run: StudyRun) -> Groups:
        """Return the targets clustered by the run's head importance."""

    @abstractmethod
    def related(self, run: StudyRun) -> list[str]:
        """Return the targets whose heads agree with those of the pairs into the pivot."""

    @abstractmethod
    def closest(self, run: StudyRun, language: str) -> list[str]:
        """Return the targets whose heads agree most with those of one language."""

    @abstractmethod
    def plan(self, parent: StudyRun, kind: PlanKind, seed: int) -> Plan:
        """Return a plan within `study.budget`."""

    @abstractmethod
    def wider_shape(self, parent: StudyRun) -> Values:
        """Return the model settings of a shared model that has as many weights as the parent with a plan."""

    @abstractmethod
    def shape_like(self, run: StudyRun) -> Values:
        """Return the model settings of a new model with the run's depths, and as many weights in its layers."""

    @abstractmethod
    def helpers(self, focus: Pair, candidates: str) -> Mix:
        """Return the mix that `mlmt helpers` recommends."""


def _pivot_of(pairs: Sequence[Pair]) -> str:
    for language in ("en", *pairs[0]):
        if language != ALL and all(language in pair for pair in pairs):
            return language
    raise UserError("A study's pairs must all have one language in common, as in all:en or en:de,en:tr.")


def _with_tuning(training: Values, tuning: Values) -> Values:
    """Apply `study.tuning`. It can shorten a budget but not lengthen it, so that a small budget tries a whole study."""
    tuned = dict(training)
    for name, value in tuning.items():
        if name in BUDGETS and training.get(name) and isinstance(value, int | float):
            tuned[name] = min(value, training[name])
        elif name not in DROPOUTS:
            tuned[name] = value
    return tuned


def _with_budget_share(training: Values, share: float) -> Values:
    """Cut the budget to a share. Epochs stay, since the run has only that share of the data."""
    shortened = dict(training)
    if training.get("max_steps"):
        shortened["max_steps"] = max(1, round(training["max_steps"] * share))
    if training.get("minutes"):
        shortened["minutes"] = training["minutes"] * share
    return shortened
