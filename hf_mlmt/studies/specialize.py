"""Does one model with modules for each cluster beat the shared model, at equal extra steps?"""

from itertools import product

from hf_mlmt.studies import published
from hf_mlmt.studies.lab import Lab, Run


def specialize(lab: Lab) -> None:
    parent, scored, table = lab.parent("one_way", "out_of"), lab.out_of(lab.scored_languages()), f"Out of {lab.pivot}"
    clusters = lab.present(published.CLUSTERS["one_way"]) if lab.study.groups == "paper" else lab.clusters(parent)
    split, languages = {"sharing": lab.study.sharing}, sum(map(len, clusters))
    lab.score([parent], scored, "parent", table, "shared")
    conditions = lab.conditions(["shared", "clusters", "random", "languages", "separate_models"])
    for seed, name in product(lab.seeds, conditions):
        if name == "separate_models":  # which divide the steps between them
            runs = [Run(name, lab.out_of(group), seed, parent, share=len(group) / languages) for group in clusters]
        elif name in ("clusters", "random"):
            groups = clusters if name == "clusters" else lab.random_groups(len(clusters), seed)
            runs = [Run(name, parent.pairs, seed, parent, model=split | {"groups": groups})]
        else:
            runs = [Run(name, parent.pairs, seed, parent, model=split if name == "languages" else {})]
        lab.score([lab.train(run) for run in runs], scored, name, table, "shared")
