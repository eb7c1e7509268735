"""The recipe that a model was made by, with names that mean the same from any folder."""

from pathlib import Path

from hf_mlmt.checkpoints.files import card_metadata, is_local, original
from hf_mlmt.data.sources import HUB_ID, is_on_hub
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.settings.recipe import RECIPE, Recipe
from hf_mlmt.settings.sources import Source, as_source
from hf_mlmt.storage.old_recipes import migrated_recipe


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
    folder = Path(model)
    in_run = folder.parent.parent / RECIPE
    file = in_run if folder.parent.name == "checkpoints" and in_run.is_file() else original(model, RECIPE)
    if file is None:
        return None
    return migrated_recipe(load_recipe(file), lambda: card_metadata(model), HUB_ID)
