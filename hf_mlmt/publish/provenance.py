"""Where a model came from: its recipe, its parent and their terms, and what of that may be published."""

import re
from dataclasses import dataclass, field
from typing import Any

from hf_mlmt.checkpoints.files import terms_of
from hf_mlmt.checkpoints.recipes import recorded_model, stored_recipe
from hf_mlmt.data.sources import BUILT_IN, HUB_ID
from hf_mlmt.settings.inherited import DESTINATIONS
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import Source, as_source

# These names replace every local path in what is published.
LOCAL_DATA = "local-data"
LOCAL_MODEL = "local-model"
_SETTINGS_THAT_NAME_MODELS = ("init_from", "back_translator")
# This matches the training arguments that name a folder, a file or a tracker's project.
_NAMES_A_PLACE = re.compile(r".*_(dir|path|file)|project|trackio_.*")
_PATH_SEPARATOR = re.compile(r"[/\\]")


@dataclass(frozen=True)
class Provenance:
    """Where a model came from.

    Attributes:
        recipe: The recipe of its training, if that is recorded.
        parent: The model that it started from, as `recorded_model` names it.
        terms: The fields about the licence in the parent's card.
    """

    recipe: Recipe | None = None
    parent: str | None = None
    terms: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def stored(model: str) -> "Provenance":
        """Return what the recipe beside a model says of it."""
        recipe = stored_recipe(model)
        return Provenance.of(recipe, recipe.training.init_from if recipe else None)

    @staticmethod
    def of(recipe: Recipe | None, parent: str | None) -> "Provenance":
        """Return the provenance of a model whose `parent`, a folder or a Hub id, was loaded just now."""
        if not parent:
            return Provenance(recipe)
        return Provenance(recipe, recorded_model(parent), terms_of(parent))

    @property
    def data_sources(self) -> list[str | Source]:
        """The recorded sources of the training data."""
        return self.recipe.data.source if self.recipe else []


def licence_name(terms: dict[str, Any]) -> str | None:
    """Return the name of the licence in a card's terms. A licence of the kind "other" has its name in another field."""
    return terms.get("license_name") or terms.get("license")


def public_model(name: str) -> str:
    """Return a recorded model's id on the Hub. No part of a local path is published."""
    return name if HUB_ID.fullmatch(name) else LOCAL_MODEL


def public_source(source: str | Source) -> str | Source:
    """Return a recorded source, if it is built in or on the Hub. No part of a local path is published."""
    path = as_source(source).path or ""
    return source if path in BUILT_IN or HUB_ID.fullmatch(path) else LOCAL_DATA


def public_recipe(recipe: Recipe) -> Recipe:
    """Return a recorded recipe without its local paths, and without where the run was logged or uploaded."""
    sections = recipe.model_dump(exclude_none=True, exclude={"study": {"store"}})
    sections["data"]["source"] = [public_source(source) for source in recipe.data.source]
    if recipe.data.monolingual:
        sections["data"]["monolingual"] = [LOCAL_DATA]
    training = {}
    for name, value in sections["training"].items():
        if name in _SETTINGS_THAT_NAME_MODELS:
            training[name] = public_model(value)
        elif not _may_be_private(name, value):
            training[name] = value
    sections["training"] = training
    return Recipe.model_validate(sections)


def _may_be_private(name: str, value: object) -> bool:
    """Return whether a training setting names a place, or has a value that looks like a path."""
    return name in DESTINATIONS or bool(_NAMES_A_PLACE.fullmatch(name) or _PATH_SEPARATOR.search(str(value)))
