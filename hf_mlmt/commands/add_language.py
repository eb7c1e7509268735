"""`mlmt add-language`: train a new target language, and say what that did to the others."""

import logging
from pathlib import Path
from typing import Any

from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.commands.train import train
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.settings.recipe import Recipe

log = logging.getLogger(__name__)

SENTENCES = 500  # of each other pair


def add_language(recipe: Recipe, out: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the run's summary and, if everything was trained, the other pairs' dev scores against the parent's."""
    summary = train(recipe, out)
    if recipe.training.freeze == "old":
        return summary, {}
    parent = str(recipe.training.init_from)
    pairs = [pair for pair in _pairs_of(parent, recipe) if _has_dev(recipe, pair)]
    if not pairs:
        log.warning("The data has none of the other pairs, so their change is not measured. See evaluate --against.")
        return summary, {}
    data = recipe.updated(data={"pairs": pairs}).data
    return summary, evaluate(str(out), data, Scoring("dev", sentences=SENTENCES), against=parent)


def _pairs_of(parent: str, recipe: Recipe) -> list[str]:
    """List the pairs that the parent may have. If it does not say what its sources are, they are the recipe's."""
    config = open_transformer(parent).config
    sources = config.source_languages or dict.fromkeys(pair.src for pair in Corpus(recipe.data).pairs)
    return [f"{source}:{target}" for source in sources for target in config.offered_targets() if source != target]


def _has_dev(recipe: Recipe, pair: str) -> bool:
    try:
        corpus = Corpus(recipe.updated(data={"pairs": pair}).data)
    except UserError:  # training opened the same sources, so it is the pair that they lack
        return False
    return len(corpus.available("dev")) > 0
