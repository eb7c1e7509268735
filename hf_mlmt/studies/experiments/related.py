"""Do the related pairs out of English help the pairs into it? (Chiang et al., table 5)"""

from itertools import product

from hf_mlmt.studies import published
from hf_mlmt.studies.study import Study, StudyRun

BASELINE = "without_related"


def related(study: Study) -> None:
    """Fine-tune the two-way model with and without the related pairs, and score both."""
    conditions = study.conditions([BASELINE, "with_related"])
    parent = study.parent("two_way", "into")
    scored_pairs = study.pairs("into", study.scored_languages())
    table = study.table("into")
    with_related = f"{study.pairs('into')},{study.pairs('out_of', _related_languages(study, parent))}"

    study.score([parent], scored_pairs, "parent", table, BASELINE)
    study.agreement(parent, with_related, "parent")
    for seed, condition in product(study.seeds, conditions):
        pairs = study.pairs("into") if condition == BASELINE else with_related
        run = study.train(StudyRun(condition, pairs, seed, parent))
        study.score([run], scored_pairs, condition, table, BASELINE)
        study.agreement(run, with_related, condition)


def _related_languages(study: Study, parent: StudyRun) -> list[str]:
    if study.settings.groups == "paper":
        in_data = study.present([published.RELATED])
        if in_data:
            return in_data[0]
    return study.related(parent)
