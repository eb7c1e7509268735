"""How far do pairs rely on the same heads, in each of the three regimes? (Chiang et al., tables 4, 9 and 10)"""

from itertools import product

from hf_mlmt.studies.study import Direction, ParentKind, Study

# The kind of model in each regime, and the directions that it translates.
REGIMES: dict[str, tuple[ParentKind, list[Direction]]] = {
    "into": ("one_way", ["into"]),
    "out_of": ("one_way", ["out_of"]),
    "two_way": ("two_way", ["into", "out_of"]),
}


def agreement(study: Study) -> None:
    """Train a model in each regime, and record its agreement and its scores."""
    scored = study.scored_languages()
    for seed, condition in product(study.seeds, study.conditions(REGIMES)):
        kind, directions = REGIMES[condition]
        run = study.parent(kind, directions[0], seed)
        study.agreement(run, run.pairs, condition)
        for direction in directions:
            # The one-way regime is named for its direction.
            study.score([run], study.pairs(direction, scored), condition, study.table(direction), baseline=direction)
