"""Which parts should target languages share? (Sachan and Neubig)"""

from itertools import product

from hf_mlmt.errors import UserError
from hf_mlmt.model.sharing import STRATEGIES
from hf_mlmt.studies.lab import Lab, Run

CONDITIONS = {f"gnmt_{name}": {"architecture": "gnmt", "sharing": name} for name in ("none", "full")}
CONDITIONS |= {name: {"sharing": name} for name in STRATEGIES}


def sharing(lab: Lab) -> None:
    if lab.study.engine != "torch" and any(name.startswith("gnmt") for name in lab.conditions(CONDITIONS)):
        raise UserError("GNMT cannot run in CTranslate2. Use study.engine=torch, or leave it out of study.conditions.")
    for targets in lab.study.sets or [lab.others]:
        pairs, label = lab.out_of(targets), "+".join(targets)
        prefix = f"{label}: " if lab.study.sets else ""
        for name, seed in product(lab.conditions(CONDITIONS), lab.seeds):
            run = lab.train(Run(name, pairs, seed, model=CONDITIONS[name]))
            lab.score([run], pairs, prefix + name, f"From {lab.pivot} into {label}", f"{prefix}full")
