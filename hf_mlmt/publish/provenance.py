"""Where a model came from: its recipe, its parent and their terms, and what of that may be published."""

import re
from dataclasses import dataclass, field
from typing import Any

from hf_mlmt.checkpoints.files import terms_of
from hf_mlmt.checkpoints.recipes import recorded_model, stored_recipe
from hf_mlmt.data.readers.hub import HUB_ID
from hf_mlmt.data.sources import BUILT_IN
from hf_mlmt.settings.inherited import DESTINATIONS
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import Source, as_source

LOCAL_DATA, LOCAL_MODEL = "local-data", "local-model"  # stand for any path in what is published
_MODELS = ("init_from", "back_translator")
_PLACES = re.compile(r".*_(dir|path|file)|project|trackio_.*")  # training arguments that name a place


@dataclass(frozen=True)
class Provenance:
    recipe: Recipe | None = None
    parent: str | None = None  # as `recorded_model` gives it
    terms: dict[str, Any] = field(default_factory=dict)  # the licence in the parent's card

    @staticmethod
    def stored(model: str) -> "Provenance":
        """Return what the recipe beside a model says of it."""
        recipe = stored_recipe(model)
        return Provenance.of(recipe, recipe.training.init_from if recipe else None)

    @staticmethod
    def of(recipe: Recipe | None, parent: str | None) -> "Provenance":
        """Return the provenance of a model whose `parent`, a folder or a Hub id, was loaded just now."""
        return Provenance(recipe, recorded_model(parent), terms_of(parent)) if parent else Provenance(recipe)


def public_model(name: str) -> str:
    """Return a recorded model's id on the Hub. Nothing of a path is published."""
    return name if HUB_ID.fullmatch(name) else LOCAL_MODEL


def public_source(source: str | Source) -> str | Source:
    """Return a recorded source, if it is built in or on the Hub. Nothing of a path is published."""
    path = as_source(source).path or ""
    return source if path in BUILT_IN or HUB_ID.fullmatch(path) else LOCAL_DATA


def public_recipe(recipe: Recipe) -> Recipe:
    """Return a recorded recipe without its local paths, and without where the run was shown or sent."""
    sections = recipe.model_dump(exclude_none=True, exclude={"study": {"store"}})
    sections["data"]["source"] = [public_source(source) for source in recipe.data.source]
    if recipe.data.monolingual:
        sections["data"]["monolingual"] = [LOCAL_DATA]
    sections["training"] = {
        name: public_model(value) if name in _MODELS else value
        for name, value in sections["training"].items()
        if name in _MODELS or not (name in DESTINATIONS or _PLACES.fullmatch(name) or re.search(r"[/\\]", str(value)))
    }
    return Recipe.model_validate(sections)
