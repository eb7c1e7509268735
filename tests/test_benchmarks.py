import json

import pytest

from benchmarks import budgets
from benchmarks.common.synthetic import write_corpus
from hf_mlmt.data.corpus import load_corpus
from hf_mlmt.settings.loading import find_recipe, load_recipe


@pytest.mark.slow
def test_the_generated_corpus_holds_as_many_pairs_as_it_says(tmp_path):
    pairs = write_corpus(tmp_path / "ted", share=0.001)
    found = load_corpus(tmp_path / "ted", "all:en")["train"]
    assert len(found.pairs) == 58
    assert json.loads(json.dumps(pairs)) == len(found)


def test_the_budget_recipes_set_nothing_but_the_pairs_the_focus_and_the_minutes():
    for name in budgets.CORPORA:
        given = load_recipe(find_recipe(f"budgets/{name}")).model_dump(exclude_unset=True)
        named = {key for section in given.values() for key in section}
        assert {"pairs", "minutes"} <= named <= {"pairs", "minutes", "focus", "detokenize"}
