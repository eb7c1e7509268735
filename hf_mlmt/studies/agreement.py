"""How far do pairs rely on the same heads, in each of the three regimes? (Chiang et al., tables 4, 9 and 10)"""

from hf_mlmt.studies.study import Study

REGIMES = {"into": ("one_way", "into"), "out_of": ("one_way", "out_of"), "two_way": ("two_way", "into")}


def agreement(study: Study) -> None:
    """Train a model in each regime, and record its agreement and its scores."""
    scored = study.scored_languages()
    for seed in study.seeds:
        for name in study.conditions(REGIMES):
            run = study.parent(*REGIMES[name], seed)
            study.agreement(run, run.pairs, name)
            if name != "out_of":
                study.score([run], study.into(scored), name, f"Into {study.pivot}", "into")
            if name != "into":
                study.score([run], study.out_of(scored), name, f"Out of {study.pivot}", "out_of")
