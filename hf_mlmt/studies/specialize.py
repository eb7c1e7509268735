"""Do weights of their own for the target languages beat the shared model, at equal extra steps?"""

from dataclasses import replace
from itertools import product

from hf_mlmt.errors import UserError
from hf_mlmt.studies import published
from hf_mlmt.studies.study import Groups, Run, Study

COPIES = ("shared", "clusters", "random", "languages", "separate_models")
PLANS = {"plan": "measured", "uniform_plan": "uniform", "random_plan": "random"}


def specialize(study: Study) -> None:
    """Split a parent in several ways, train each on, and score it against the shared model."""
    has_budget, scored = study.settings.budget is not None, study.out_of(study.scored_languages())
    conditions = study.conditions(["shared", *PLANS, "wider", "languages"] if has_budget else COPIES)
    if "wider" in conditions and study.base.training.init_from:
        raise UserError("A pretrained model has no wider form. Leave wider out of study.conditions.")
    parent, table = study.parent("one_way", "out_of"), f"Out of {study.pivot}"
    clusters = [] if has_budget else _clusters(study, parent)
    split, languages = {"sharing": study.settings.sharing}, sum(map(len, clusters))
    study.score([parent], scored, "parent", table, "shared")
    for seed, name in product(study.seeds, conditions):
        if name == "separate_models":  # which divide the steps between them
            runs = [Run(name, study.out_of(group), seed, parent, share=len(group) / languages) for group in clusters]
        elif name in ("clusters", "random"):
            groups = clusters if name == "clusters" else study.random_groups(len(clusters), seed)
            runs = [Run(name, parent.pairs, seed, parent, model=split | {"groups": groups})]
        elif name in PLANS:
            runs = [Run(name, parent.pairs, seed, parent, model={"plan": study.plan(parent, PLANS[name], seed)})]
        elif name == "wider":  # from nothing, with the parent's steps
            wider = study.train(replace(parent, name="wider parent", model=study.wider_shape(parent)))
            runs = [Run(name, parent.pairs, seed, wider)]
        else:
            runs = [Run(name, parent.pairs, seed, parent, model=split if name == "languages" else {})]
        study.score([study.train(run) for run in runs], scored, name, table, "shared")


def _clusters(study: Study, parent: Run) -> Groups:
    return study.present(published.CLUSTERS["one_way"]) if study.settings.groups == "paper" else study.clusters(parent)
