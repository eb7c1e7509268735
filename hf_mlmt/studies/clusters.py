"""Is it better to fine-tune on languages that use the same heads? (Chiang et al., tables 6 and 7)"""

from itertools import product

from hf_mlmt.studies import published
from hf_mlmt.studies.study import PARENTS, Groups, Run, Study


def clusters(study: Study) -> None:
    """Fine-tune a parent on clusters, on random groups and on the closest languages, and score each."""
    scored, table, is_fixed = study.scored_languages(), f"Out of {study.pivot}", study.settings.groups == "paper"
    conditions = study.conditions(["trained_on", "clusters", "random", "closest"])
    for kind, seed in product(study.settings.parents, study.seeds):
        parent, prefix = study.parent(kind, "out_of"), PARENTS[kind]
        study.score([parent], study.out_of(scored), baseline := f"{prefix}: parent", table, baseline)
        found = study.present(published.CLUSTERS[kind]) if is_fixed else study.clusters(parent)
        for name in conditions:
            if name == "trained_on":  # the control for the further steps
                groups = [study.languages()]
            elif name == "clusters":
                groups = study.with_scored_language(found)
            elif name == "random":
                groups = study.present(published.RANDOM) if is_fixed else study.random_groups(len(found), seed)
                groups = study.with_scored_language(groups)
            else:
                groups = _closest(study, parent, scored) if kind == "one_way" else []
            for group in groups:
                run = study.train(Run(name, study.out_of(sorted(group)), seed, parent))
                own = [language for language in (group[:1] if name == "closest" else group) if language in scored]
                if own:
                    study.score([run], study.out_of(own), f"{prefix}: {name}", table, baseline)
                if name == "clusters":
                    if seed == study.seeds[0]:
                        study.agreement(parent, run.pairs, f"{prefix}: {'+'.join(group)}, before")
                    study.agreement(run, run.pairs, f"{prefix}: {'+'.join(group)}, after")


def _closest(study: Study, parent: Run, scored: list[str]) -> Groups:
    """Return a group for each scored language: itself, followed by those closest to it."""
    if study.settings.groups == "paper":
        return study.present([[name, *published.CLOSEST[name]] for name in scored if name in published.CLOSEST])
    return [[name, *study.closest(parent, name)] for name in scored]
