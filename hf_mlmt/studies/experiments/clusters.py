"""Is it better to fine-tune on languages that use the same heads? (Chiang et al., tables 6 and 7)"""

from itertools import product

from hf_mlmt.studies import published
from hf_mlmt.studies.study import Groups, ParentKind, Study, StudyRun

CONDITIONS = ("trained_on", "clusters", "random", "closest")


def clusters(study: Study) -> None:
    """Fine-tune a parent on clusters, on random groups and on the closest languages, and score each."""
    conditions = study.conditions(CONDITIONS)
    scored = study.scored_languages()
    table = study.table("out_of")
    for (kind, label), seed in product(study.parent_labels().items(), study.seeds):
        parent = study.parent(kind, "out_of")
        baseline = f"{label}: parent"
        study.score([parent], study.pairs("out_of", scored), baseline, table, baseline)

        for condition in conditions:
            for group in _groups(study, condition, parent, kind, seed):
                run = study.train(StudyRun(condition, study.pairs("out_of", sorted(group)), seed, parent))
                # A group of closest languages is trained for the sake of its first one.
                members = group[:1] if condition == "closest" else group
                own = [language for language in members if language in scored]
                if own:
                    study.score([run], study.pairs("out_of", own), f"{label}: {condition}", table, baseline)
                if condition == "clusters":
                    title = f"{label}: {'+'.join(group)}"
                    if seed == study.seeds[0]:
                        study.agreement(parent, run.pairs, f"{title}, before")
                    study.agreement(run, run.pairs, f"{title}, after")


def parent_clusters(study: Study, parent: StudyRun, kind: ParentKind) -> Groups:
    """Return the clusters of the parent's targets, or the paper's clusters if the recipe asks for those."""
    if study.settings.groups == "paper":
        return study.present(published.CLUSTERS[kind])
    return study.clusters(parent)


def _groups(study: Study, condition: str, parent: StudyRun, kind: ParentKind, seed: int) -> Groups:
    """Return the groups of targets that each get a run in a condition."""
    if condition == "trained_on":  # the control for the further steps
        return [study.languages()]
    if condition == "closest":
        return _closest(study, parent) if kind == "one_way" else []
    groups = parent_clusters(study, parent, kind)
    if condition == "random" and study.settings.groups == "paper":
        groups = study.present(published.RANDOM)
    elif condition == "random":
        groups = study.random_groups(len(groups), seed)
    return study.with_scored_language(groups)


def _closest(study: Study, parent: StudyRun) -> Groups:
    """Return a group for each scored language: the language itself, and then those closest to it."""
    scored = study.scored_languages()
    if study.settings.groups == "paper":
        in_paper = [language for language in scored if language in published.CLOSEST]
        return study.present([[language, *published.CLOSEST[language]] for language in in_paper])
    return [[language, *study.closest(parent, language)] for language in scored]
