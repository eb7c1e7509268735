"""Do the related pairs out of English help the pairs into it? (Chiang et al., table 5)"""

from hf_mlmt.studies import published
from hf_mlmt.studies.lab import Lab, Run


def related(lab: Lab) -> None:
    parent, scored, table = lab.parent("two_way", "into"), lab.into(lab.scored_languages()), f"Into {lab.pivot}"
    fixed = lab.present([published.RELATED]) if lab.study.groups == "paper" else []
    languages = fixed[0] if fixed else lab.related(parent)
    both = f"{lab.into()},{lab.out_of(languages)}"
    conditions = {"without_related": lab.into(), "with_related": both}
    lab.score([parent], scored, "parent", table, "without_related")
    lab.agreement(parent, both, "parent")
    for seed in lab.seeds:
        for name in lab.conditions(conditions):
            run = lab.train(Run(name, conditions[name], seed, parent))
            lab.score([run], scored, name, table, "without_related")
            lab.agreement(run, both, name)
