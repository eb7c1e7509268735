"""Does one model with modules for each cluster beat the shared model, at equal extra steps?"""

from itertools import product

from hf_mlmt.studies import published
from hf_mlmt.studies.study import Run, Study


def specialize(study: Study) -> None:
    """Split a parent in several ways, train each on, and score it against the shared model."""
    parent, scored, table = (
        study.parent("one_way", "out_of"),
        study.out_of(study.scored_languages()),
        f"Out of {study.pivot}",
    )
    clusters = (
        study.present(published.CLUSTERS["one_way"]) if study.settings.groups == "paper" else study.clusters(parent)
    )
    split, languages = {"sharing": study.settings.sharing}, sum(map(len, clusters))
    study.score([parent], scored, "parent", table, "shared")
    conditions = study.conditions(["shared", "clusters", "random", "languages", "separate_models"])
    for seed, name in product(study.seeds, conditions):
        if name == "separate_models":  # which divide the steps between them
            runs = [Run(name, study.out_of(group), seed, parent, share=len(group) / languages) for group in clusters]
        elif name in ("clusters", "random"):
            groups = clusters if name == "clusters" else study.random_groups(len(clusters), seed)
            runs = [Run(name, parent.pairs, seed, parent, model=split | {"groups": groups})]
        else:
            runs = [Run(name, parent.pairs, seed, parent, model=split if name == "languages" else {})]
        study.score([study.train(run) for run in runs], scored, name, table, "shared")
