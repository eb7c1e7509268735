"""Which side of a multilingual model helps a single pair? (Chiang et al., tables 2 and 3)"""

from itertools import product

from hf_mlmt.studies.study import Direction, Study, StudyRun, Values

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
TEXT_ENCODER = "text encoder"  # its name in the tables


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
    for direction in study.settings.directions if study.settings.encoder else ():
        _from_text_encoder(study, direction, conditions)


def _from_text_encoder(study: Study, direction: Direction, conditions: list[str]) -> None:
    """Run the two conditions that need no trained decoder, against the first parent's run from nothing."""
    settings = study.settings
    frozen_layers = {
        "load_encoder": settings.encoder_layers - settings.trained_layers,
        "freeze_encoder": settings.encoder_layers,
    }
    baseline = f"{next(iter(study.parent_labels().values()), TEXT_ENCODER)}: scratch"
    model = {"encoder_layers": settings.encoder_layers}
    asked = [condition for condition in conditions if condition in frozen_layers]
    for language, condition, seed in product(study.scored_languages(), asked, study.seeds):
        pair = study.pairs(direction, [language])
        training = {"frozen_layers": frozen_layers[condition]}
        run = study.train(StudyRun(condition, pair, seed, model=model, training=training, encoder=settings.encoder))
        study.score([run], pair, f"{TEXT_ENCODER}: {condition}", study.table(direction), baseline)
