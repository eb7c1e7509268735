"""Does a pair do better with the helpers that are recommended for it than alone, with all, or with random ones?"""

from itertools import product

from hf_mlmt.studies.study import Direction, Study, StudyRun

BASELINE = "recommended"
CONDITIONS = (BASELINE, "alone", "all", "random")


def helpers(study: Study) -> None:
    """Train each pair in four ways, at one budget, and test the other three against the recommended mix."""
    conditions = study.conditions(CONDITIONS)
    for direction, language, seed in product(study.settings.directions, study.scored_languages(), study.seeds):
        focus = study.pairs(direction, [language])
        for condition in conditions:
            run = study.train(_run(study, condition, direction, language, seed))
            study.score([run], focus, condition, study.table(direction), BASELINE)


def _run(study: Study, condition: str, direction: Direction, language: str, seed: int) -> StudyRun:
    focus = study.pair(direction, language)
    all_pairs = study.pairs(direction)
    alone = StudyRun("alone", str(focus), seed)
    if condition == "all":
        return StudyRun(condition, all_pairs, seed)
    if condition == "alone":
        return alone
    mix = study.helpers(focus, all_pairs)
    if not mix.helpers:
        return alone

    if condition == "random":
        chosen = study.random_helpers(len(mix.helpers), language, seed)
    else:
        chosen = [pair.src if direction == "into" else pair.tgt for pair in mix.helpers]
    pairs = study.pairs(direction, [language, *sorted(chosen)])
    return StudyRun(condition, pairs, seed, training=mix.training_settings(focus))
