"""Which side of a multilingual model helps a single pair? (Chiang et al., tables 2 and 3)"""

from itertools import product

from hf_mlmt.studies.study import Study, StudyRun, Values

# The training settings of each condition.
CONDITIONS: dict[str, Values] = {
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
    conditions = study.conditions(CONDITIONS)
    for direction, (kind, label) in product(study.settings.directions, study.parent_labels().items()):
        parent = study.parent(kind, direction)
        table = study.table(direction)
        baseline = f"{label}: scratch"
        for language in study.scored_languages():
            pair = study.pairs(direction, [language])
            study.score([parent], pair, f"{label}: parent", table, baseline)
            for condition, seed in product(conditions, study.seeds):
                model = {"untied": True} if condition == "untied_scratch" else {}
                run = study.train(StudyRun(condition, pair, seed, parent, model, CONDITIONS[condition]))
                study.score([run], pair, f"{label}: {condition}", table, baseline)
