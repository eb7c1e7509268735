"""Is it better to fine-tune on languages that use the same heads? (Chiang et al., tables 6 and 7)"""

from itertools import product

from hf_mlmt.studies import published
from hf_mlmt.studies.lab import PARENTS, Groups, Lab, Run


def clusters(lab: Lab) -> None:
    scored, table, is_fixed = lab.scored_languages(), f"Out of {lab.pivot}", lab.study.groups == "paper"
    conditions = lab.conditions(["clusters", "random", "closest"])
    for kind, seed in product(lab.study.parents, lab.seeds):
        parent, prefix = lab.parent(kind, "out_of"), PARENTS[kind]
        lab.score([parent], lab.out_of(scored), baseline := f"{prefix}: parent", table, baseline)
        found = lab.present(published.CLUSTERS[kind]) if is_fixed else lab.clusters(parent)
        for name in conditions:
            if name == "clusters":
                groups = _with_any(found, scored)
            elif name == "random":
                groups = _with_any(
                    lab.present(published.RANDOM) if is_fixed else lab.random_groups(len(found), seed), scored
                )
            else:
                groups = _closest(lab, parent, scored) if kind == "one_way" else []
            for group in groups:
                run = lab.train(Run(name, lab.out_of(sorted(group)), seed, parent))
                own = [language for language in (group[:1] if name == "closest" else group) if language in scored]
                if own:
                    lab.score([run], lab.out_of(own), f"{prefix}: {name}", table, baseline)
                if name == "clusters":
                    if seed == lab.seeds[0]:
                        lab.agreement(parent, run.pairs, f"{prefix}: {'+'.join(group)}, before")
                    lab.agreement(run, run.pairs, f"{prefix}: {'+'.join(group)}, after")


def _with_any(groups: Groups, scored: list[str]) -> Groups:
    """A group with no language to score need not be trained."""
    return [group for group in groups if set(group) & set(scored) or "<" in group[0] + scored[0]]


def _closest(lab: Lab, parent: Run, scored: list[str]) -> Groups:
    """Each scored language, followed by those closest to it."""
    if lab.study.groups == "paper":
        return lab.present([[name, *published.CLOSEST[name]] for name in scored if name in published.CLOSEST])
    return [[name, *lab.closest(parent, name)] for name in scored]
