"""Do weights of their own for the languages beat the shared model, at equal extra steps?"""

from dataclasses import replace
from itertools import product

from hf_mlmt.errors import UserError
from hf_mlmt.studies.experiments.clusters import parent_clusters
from hf_mlmt.studies.study import Direction, PlanKind, Study, StudyRun, Values

BASELINE = "shared"
PLANS: dict[str, PlanKind] = {"plan": "measured", "uniform_plan": "uniform", "random_plan": "random"}
WITHOUT_BUDGET = (BASELINE, "clusters", "random", "languages", "separate_models")
WITH_BUDGET = (BASELINE, *PLANS, "wider", "languages")


def specialize(study: Study) -> None:
    """Split a parent in several ways, train each on, and score it against the shared model."""
    conditions = study.conditions(_built_in_conditions(study))
    if "wider" in conditions and (study.base.training.init_from or study.settings.parent):
        raise UserError("A pretrained model has no wider form. Leave wider out of study.conditions.")
    direction: Direction = "into" if study.settings.owners == "sources" else "out_of"
    scored_pairs = study.pairs(direction, study.scored_languages())
    table = study.table(direction)

    parent = study.parent("one_way", direction)
    study.score([parent], scored_pairs, "parent", table, BASELINE)
    for seed, condition in product(study.seeds, conditions):
        runs = [study.train(run) for run in _runs(study, condition, parent, seed)]
        study.score(runs, scored_pairs, condition, table, BASELINE)


def _built_in_conditions(study: Study) -> tuple[str, ...]:
    if study.settings.owners == "sources":  # All the others split by target.
        return (BASELINE,)
    return WITHOUT_BUDGET if study.settings.budget is None else WITH_BUDGET


def _runs(study: Study, condition: str, parent: StudyRun, seed: int) -> list[StudyRun]:
    """Return the runs that together are a condition's system."""
    custom = study.custom_conditions()
    if condition in custom:
        return [StudyRun(condition, parent.pairs, seed, parent, model=custom[condition])]
    if condition == "separate_models":
        return _separate_models(study, parent, seed)
    if condition == "wider":  # Its parent is trained from nothing, with the steps of the first.
        wider_parent = study.train(replace(parent, name="wider parent", model=study.wider_shape(parent)))
        return [StudyRun(condition, parent.pairs, seed, wider_parent)]
    return [StudyRun(condition, parent.pairs, seed, parent, model=_split(study, condition, parent, seed))]


def _split(study: Study, condition: str, parent: StudyRun, seed: int) -> Values:
    """Return the model settings by which a condition splits the parent."""
    if condition == BASELINE:
        return {}
    if condition in PLANS:
        return {"plan": study.plan(parent, PLANS[condition], seed)}
    if condition == "languages":
        return {"sharing": study.settings.sharing}
    groups = parent_clusters(study, parent, "one_way")
    if condition == "random":
        groups = study.random_groups(len(groups), seed)
    return {"sharing": study.settings.sharing, "groups": groups}


def _separate_models(study: Study, parent: StudyRun, seed: int) -> list[StudyRun]:
    """Return a run for each cluster. They divide the budget by their numbers of languages."""
    clusters = parent_clusters(study, parent, "one_way")
    language_count = sum(len(cluster) for cluster in clusters)
    runs = []
    for cluster in clusters:
        share = len(cluster) / language_count
        runs.append(StudyRun("separate_models", study.pairs("out_of", cluster), seed, parent, budget_share=share))
    return runs
