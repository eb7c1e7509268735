"""Do the related pairs out of English help the pairs into it? (Chiang et al., table 5)"""

from hf_mlmt.studies import published
from hf_mlmt.studies.study import Run, Study


def related(study: Study) -> None:
    """Fine-tune the two-way model with and without the related pairs, and score both."""
    parent, scored, table = study.parent("two_way", "into"), study.into(study.scored_languages()), f"Into {study.pivot}"
    fixed = study.present([published.RELATED]) if study.settings.groups == "paper" else []
    languages = fixed[0] if fixed else study.related(parent)
    both = f"{study.into()},{study.out_of(languages)}"
    conditions = {"without_related": study.into(), "with_related": both}
    study.score([parent], scored, "parent", table, "without_related")
    study.agreement(parent, both, "parent")
    for seed in study.seeds:
        for name in study.conditions(conditions):
            run = study.train(Run(name, conditions[name], seed, parent))
            study.score([run], scored, name, table, "without_related")
            study.agreement(run, both, name)
