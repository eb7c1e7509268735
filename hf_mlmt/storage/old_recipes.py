"""The recipe beside a model of an earlier format version, as the current version would have recorded it."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from hf_mlmt.settings.recipe import Recipe


def migrated_recipe(recipe: Recipe, read_card: Callable[[], Mapping[str, Any]], hub_id: re.Pattern[str]) -> Recipe:
    """Return a model's recipe with what its format version left unsaid.

    Version 1 held out dev by row. It also put no `./` before a path such as `owner/name`, so only the model's card
    says which of those names are on the Hub.

    Args:
        read_card: Returns the metadata in the model's card.
        hub_id: Matches a name that could be an id on the Hub.
    """
    if recipe.format_version > 1:
        return recipe
    card = read_card()
    on_hub = [*(card.get("datasets") or []), card.get("base_model")]

    def marked_if_local(name: str) -> str:
        is_ambiguous = hub_id.fullmatch(name) and name.partition(":")[0] not in on_hub
        return f"./{name}" if is_ambiguous else name

    data = {"source": [marked_if_local(str(source)) for source in recipe.data.source], "held_out_by": "row"}
    parent = recipe.training.init_from
    return recipe.updated(data=data, training={"init_from": marked_if_local(parent)} if parent else {})
