"""Which parts should languages share? (Sachan and Neubig)"""

from itertools import product

from hf_mlmt.errors import UserError
from hf_mlmt.model.sharing.strategies import STRATEGIES
from hf_mlmt.studies.study import Study, StudyRun, Values

BASELINE = "full"
# The model settings of each condition.
GNMT: dict[str, Values] = {f"gnmt_{name}": {"architecture": "gnmt", "sharing": name} for name in ("none", "full")}
CONDITIONS: dict[str, Values] = GNMT | {name: {"sharing": name} for name in STRATEGIES}


def sharing(study: Study) -> None:
    """Train and score a model with each sharing strategy, and with each custom strategy or plan."""
    by_source = study.settings.owners == "sources"
    conditions = study.conditions([BASELINE] if by_source else CONDITIONS)  # A strategy splits by target.
    if GNMT.keys() & set(conditions):
        _check_gnmt(study)
    models = {**CONDITIONS, **study.custom_conditions()}

    for languages in study.settings.sets or [study.others]:
        label = "+".join(languages)
        pairs = study.pairs("into" if by_source else "out_of", languages)
        table = f"From {label} into {study.pivot}" if by_source else f"From {study.pivot} into {label}"
        prefix = f"{label}: " if study.settings.sets else ""
        for condition, seed in product(conditions, study.seeds):
            run = study.train(StudyRun(condition, pairs, seed, model=models[condition]))
            study.score([run], pairs, prefix + condition, table, prefix + BASELINE)


def _check_gnmt(study: Study) -> None:
    if study.settings.engine != "torch":
        raise UserError("GNMT cannot run in CTranslate2. Use study.engine=torch, or leave it out of study.conditions.")
    if study.base.training.init_from:
        raise UserError("GNMT cannot start from training.init_from. Name the other conditions in study.conditions.")
