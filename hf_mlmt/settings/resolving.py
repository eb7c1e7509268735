"""Giving the settings that the user left out their automatic defaults."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from hf_mlmt.settings.defaults.facts import Choice, Facts
from hf_mlmt.settings.recipe import DECLARATIONS, OWN_DECLARATIONS, Recipe, Settings


class Resolved(NamedTuple):
    recipe: Recipe
    reasons: dict[str, str]  # for each setting that got an automatic default, by `section.key`


def with_given(facts: Facts, given: Settings) -> Facts:
    """Return facts that know the user's settings, and the defaults of the others."""
    rules = {key: declaration.automatic for key, declaration in DECLARATIONS.items() if declaration.automatic}
    return replace(facts, given=given, rules=rules)


def automatic_choices(facts: Facts, keys: Iterable[str]) -> dict[str, Choice]:
    """Return the automatic default of each of these settings that has one and is not given."""
    choices = {key: facts.choice(key) for key in keys if key not in facts.given}
    return {key: choice for key, choice in choices.items() if choice is not None}


def with_defaults(recipe: Recipe, facts: Facts) -> Resolved:
    """Return the recipe with every automatic default filled in."""
    choices = automatic_choices(with_given(facts, recipe.flat()), OWN_DECLARATIONS)
    resolved = recipe.with_settings({key: choice.value for key, choice in choices.items()})
    return Resolved(resolved, {key: choice.reason for key, choice in choices.items()})
