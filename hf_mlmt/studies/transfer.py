"""Which side of a multilingual model helps a single pair? (Chiang et al., tables 2 and 3)"""

from itertools import product

from hf_mlmt.studies.lab import PARENTS, Lab, Run

CONDITIONS = {
    "scratch": {"load": "none"},
    "load_encoder": {"load": "encoder"},
    "load_decoder": {"load": "decoder"},
    "freeze_encoder": {"load": "encoder", "freeze": "encoder"},
    "freeze_decoder": {"load": "decoder", "freeze": "decoder"},
    "load_both": {"load": "both"},
}


def transfer(lab: Lab) -> None:
    for direction, kind in product(lab.study.directions, lab.study.parents):
        pairs_of, table = (
            (lab.into, f"Into {lab.pivot}") if direction == "into" else (lab.out_of, f"Out of {lab.pivot}")
        )
        parent, prefix = lab.parent(kind, direction), PARENTS[kind]
        for language in lab.scored_languages():
            pair, baseline = pairs_of([language]), f"{prefix}: scratch"
            lab.score([parent], pair, f"{prefix}: parent", table, baseline)
            for name, seed in product(lab.conditions(CONDITIONS), lab.seeds):
                run = lab.train(Run(name, pair, seed, parent, training=CONDITIONS[name]))
                lab.score([run], pair, f"{prefix}: {name}", table, baseline)
