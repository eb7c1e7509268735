"""Which side of a multilingual model helps a single pair? (Chiang et al., tables 2 and 3)"""

from itertools import product

from hf_mlmt.studies.study import PARENTS, Run, Study

CONDITIONS = {
    "scratch": {"load": "none"},
    "untied_scratch": {"load": "none"},  # with as many weights as the models that load one side
    "load_encoder": {"load": "encoder"},
    "load_decoder": {"load": "decoder"},
    "freeze_encoder": {"load": "encoder", "freeze": "encoder"},
    "freeze_decoder": {"load": "decoder", "freeze": "decoder"},
    "load_both": {"load": "both"},
}


def transfer(study: Study) -> None:
    """Fine-tune each pair from each side of each parent, and score it against training from nothing."""
    for direction, kind in product(study.settings.directions, study.settings.parents):
        pairs_of, table = (
            (study.into, f"Into {study.pivot}") if direction == "into" else (study.out_of, f"Out of {study.pivot}")
        )
        parent, prefix = study.parent(kind, direction), PARENTS[kind]
        for language in study.scored_languages():
            pair, baseline = pairs_of([language]), f"{prefix}: scratch"
            study.score([parent], pair, f"{prefix}: parent", table, baseline)
            for name, seed in product(study.conditions(CONDITIONS), study.seeds):
                run = study.train(
                    Run(
                        name, pair, seed, parent, {"untied": True} if name == "untied_scratch" else {}, CONDITIONS[name]
                    )
                )
                study.score([run], pair, f"{prefix}: {name}", table, baseline)
