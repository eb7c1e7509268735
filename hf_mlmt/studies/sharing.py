"""Which parts should target languages share? (Sachan and Neubig)"""

from itertools import product

from hf_mlmt.errors import UserError
from hf_mlmt.model.sharing.plan import STRATEGIES
from hf_mlmt.studies.study import Run, Study

CONDITIONS = {f"gnmt_{name}": {"architecture": "gnmt", "sharing": name} for name in ("none", "full")}
CONDITIONS |= {name: {"sharing": name} for name in STRATEGIES}


def sharing(study: Study) -> None:
    """Train and score a model with each sharing strategy."""
    if study.settings.engine != "torch" and any(name.startswith("gnmt") for name in study.conditions(CONDITIONS)):
        raise UserError("GNMT cannot run in CTranslate2. Use study.engine=torch, or leave it out of study.conditions.")
    for targets in study.settings.sets or [study.others]:
        pairs, label = study.out_of(targets), "+".join(targets)
        prefix = f"{label}: " if study.settings.sets else ""
        for name, seed in product(study.conditions(CONDITIONS), study.seeds):
            run = study.train(Run(name, pairs, seed, model=CONDITIONS[name]))
            study.score([run], pairs, prefix + name, f"From {study.pivot} into {label}", f"{prefix}full")
