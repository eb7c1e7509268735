"""Does a cut by importance beat other ways to a model of that size, and how far is it behind the whole model?"""

from itertools import product

from hf_mlmt.errors import UserError
from hf_mlmt.settings.training import BUDGETS
from hf_mlmt.studies.study import Study, StudyRun

BASELINE = "importance"
CUTS = (BASELINE, "magnitude", "random")
CONDITIONS = (*CUTS, "from_nothing", "whole")
_EQUAL = (*BUDGETS, "batch_tokens")  # in all conditions


def shrink(study: Study) -> None:
    """Shrink a parent in several ways, and score each beside the parent trained on and a new model of that size."""
    if study.base.data.monolingual:
        raise UserError("The shrink study gives all its conditions the same parallel text. Leave data.monolingual out.")
    conditions = study.conditions(CONDITIONS)
    pairs = study.base.data.pairs or study.pairs("into")
    table = f"Shrunk to {study.settings.keep:g}"

    seed = study.base.training.seed
    parent = study.train(StudyRun("parent", pairs, seed, pretrained=study.settings.parent))
    study.score([parent], pairs, "parent", table, BASELINE)
    for seed, condition in product(study.seeds, conditions):
        run = study.train(_run(study, condition, parent, seed))
        study.score([run], pairs, condition, table, BASELINE)


def _run(study: Study, condition: str, parent: StudyRun, seed: int) -> StudyRun:
    if condition in CUTS:
        return StudyRun(condition, parent.pairs, seed, parent, model={"keep": study.settings.keep, "cut_by": condition})
    if condition == "whole":
        return StudyRun(condition, parent.pairs, seed, parent)
    shrunk = study.train(_run(study, BASELINE, parent, seed))
    # It gets the budget of the runs that start from the parent, but its own defaults for all else.
    budget = {name: value for name, value in study.sections(shrunk)["training"].items() if name in _EQUAL}
    training = dict.fromkeys(("init_from", *_EQUAL)) | budget
    return StudyRun(condition, parent.pairs, seed, model=study.shape_like(shrunk), training=training)
