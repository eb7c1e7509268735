"""Where a model came from: its recipe, its parent and their terms, and what of that may be published."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hf_mlmt.data.readers.hub import HUB_ID
from hf_mlmt.data.sources import BUILT_IN, is_on_hub
from hf_mlmt.model.uploading import card_metadata, is_local, original, terms_of
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.settings.recipe import DESTINATIONS, RECIPE, Recipe
from hf_mlmt.settings.sources import Source, as_source

LOCAL_DATA, LOCAL_MODEL = "local-data", "local-model"  # stand for any path in what is published
_PLACES = re.compile(r".*_(dir|path|file)|project|trackio_.*")  # training arguments that name a place


@dataclass(frozen=True)
class Provenance:
    recipe: Recipe | None = None
    parent: str | None = None  # as `recorded_model` gives it
    terms: dict[str, Any] = field(default_factory=dict)  # the licence in the parent's card

    @staticmethod
    def stored(model: str) -> "Provenance":
        """What the recipe beside a model says of it."""
        recipe = stored_recipe(model)
        return Provenance(recipe, recipe.training.init_from if recipe else None)

    @staticmethod
    def of(recipe: Recipe | None, parent: str | None) -> "Provenance":
        """`parent` is the folder or Hub id that was loaded just now."""
        return Provenance(recipe, recorded_model(parent), terms_of(parent)) if parent else Provenance(recipe)


def recorded_model(name: str) -> str:
    """A folder such as `models/base` gets `./` before it, since from elsewhere it would pass for an id on the Hub."""
    return f"./{name}" if HUB_ID.fullmatch(name) and is_local(name) else name


def recorded_source(source: str | Source, revision: str | None = None) -> str | Source:
    """A source that means the same from anywhere: a Hub dataset with its commit, or a path that cannot pass for one."""
    entry = as_source(source)
    if revision:
        return entry.model_copy(update={"revision": revision})
    if entry.path is None or is_on_hub(entry) or not HUB_ID.fullmatch(entry.path):
        return source
    return f"./{source}" if isinstance(source, str) else entry.model_copy(update={"path": f"./{entry.path}"})


def stored_recipe(model: str) -> Recipe | None:
    """The recipe beside a model, also on the Hub, or above one of a run's checkpoints."""
    above = Path(model).parent.parent / RECIPE
    file = above if Path(model).parent.name == "checkpoints" and above.is_file() else original(model, RECIPE)
    if file is None:
        return None
    recipe = load_recipe(file)
    return _migrated(recipe, card_metadata(model)) if recipe.format_version == 1 else recipe


def _migrated(recipe: Recipe, card: dict[str, Any]) -> Recipe:
    """Version 1 held out dev by row, and only its card says which of the names like `owner/name` are on the Hub."""
    on_hub = [*(card.get("datasets") or []), card.get("base_model")]

    def marked(name: str) -> str:
        return f"./{name}" if HUB_ID.fullmatch(name) and name.partition(":")[0] not in on_hub else name

    data = {"source": [marked(str(source)) for source in recipe.data.source], "held_out_by": "row"}
    parent = recipe.training.init_from
    return recipe.updated(data=data, training={"init_from": marked(parent)} if parent else {})


def public_model(name: str) -> str:
    """A recorded model's id on the Hub. Nothing of a path is published."""
    return name if HUB_ID.fullmatch(name) else LOCAL_MODEL


def public_source(source: str | Source) -> str | Source:
    """A recorded source, if it is built in or on the Hub. Nothing of a path is published."""
    path = as_source(source).path or ""
    return source if path in BUILT_IN or HUB_ID.fullmatch(path) else LOCAL_DATA


def public_recipe(recipe: Recipe) -> Recipe:
    """A recorded recipe without its local paths, and without where the run was shown or sent."""
    sections = recipe.model_dump(exclude_none=True, exclude={"study": {"store"}})
    sections["data"]["source"] = [public_source(source) for source in recipe.data.source]
    sections["training"] = {
        name: public_model(value) if name == "init_from" else value
        for name, value in sections["training"].items()
        if name == "init_from"
        or not (name in DESTINATIONS or _PLACES.fullmatch(name) or re.search(r"[/\\]", str(value)))
    }
    return Recipe.model_validate(sections)
