"""The results in docs/results must be what today's sample recipes would run."""

import json
from pathlib import Path

import pytest

from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.settings.recipe import Recipe

ROOT = Path(__file__).parents[2]
RESULTS = sorted([*ROOT.glob("docs/results/*.json"), *ROOT.glob("docs/results/papers/*.json")])


def spelled_out(recipe):
    """Results of format version 1 record three defaults that later ones leave to the run."""
    recipe = recipe.updated(training={"optimizer": "muon", "label_smoothing": 0.1} | recipe.training.given())
    return recipe.updated(model={"positions": "rotary"} | recipe.model.given()).model_dump(exclude={"format_version"})


@pytest.mark.parametrize("file", RESULTS, ids=lambda file: file.stem)
def test_a_result_follows_its_recipe(file):
    results = json.loads(file.read_text(encoding="utf-8"))
    recorded = Recipe.model_validate(results["recipe"])
    today = load_recipe(ROOT / f"recipes/sample/{file.stem}.yaml", source=recorded.data.source)
    assert spelled_out(recorded) == spelled_out(today)
    assert results["split"] == "test"
