"""The recipe that a model was made by, with names that mean the same from any folder."""

from pathlib import Path
from typing import Any

from hf_mlmt.checkpoints.files import card_metadata, is_local, original
from hf_mlmt.data.readers.hub import HUB_ID
from hf_mlmt.data.sources import is_on_hub
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.settings.recipe import RECIPE, Recipe
from hf_mlmt.settings.sources import Source, as_source


def recorded_model(name: str) -> str:
    """Put `./` before a folder such as `models/base`, since from elsewhere it would pass for an id on the Hub."""
    return f"./{name}" if HUB_ID.fullmatch(name) and is_local(name) else name


def recorded_source(source: str | Source, revision: str | None = None) -> str | Source:
    """Return a Hub dataset with its commit, or a path that cannot pass for one."""
    entry = as_source(source)
    if revision:
        return entry.model_copy(update={"revision": revision})
    if entry.path is None or is_on_hub(entry) or not HUB_ID.fullmatch(entry.path):
        return source
    return f"./{source}" if isinstance(source, str) else entry.model_copy(update={"path": f"./{entry.path}"})


def stored_recipe(model: str) -> Recipe | None:
    """Return the recipe beside a model, also on the Hub, or above one of a run's checkpoints."""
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
