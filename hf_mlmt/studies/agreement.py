"""How far do pairs rely on the same heads, in each of the three regimes? (Chiang et al., tables 4, 9 and 10)"""

from hf_mlmt.studies.lab import Lab

REGIMES = {"into": ("one_way", "into"), "out_of": ("one_way", "out_of"), "two_way": ("two_way", "into")}


def agreement(lab: Lab) -> None:
    scored = lab.scored_languages()
    for seed in lab.seeds:
        for name in lab.conditions(REGIMES):
            run = lab.parent(*REGIMES[name], seed)
            lab.agreement(run, run.pairs, name)
            if name != "out_of":
                lab.score([run], lab.into(scored), name, f"Into {lab.pivot}", "into")
            if name != "into":
                lab.score([run], lab.out_of(scored), name, f"Out of {lab.pivot}", "out_of")
