"""Does a pair do better with the helpers that are recommended for it than alone, with all, or with random ones?"""

from itertools import product

from hf_mlmt.settings.pairs import Pair
from hf_mlmt.studies.study import Run, Study


def helpers(study: Study) -> None:
    """Train each pair in four ways, at one budget, and test the other three against the recommended mix."""
    conditions = study.conditions(["recommended", "alone", "all", "random"])
    for direction, language, seed in product(study.settings.directions, study.scored_languages(), study.seeds):
        is_into = direction == "into"
        pairs_of, table = (study.into, f"Into {study.pivot}") if is_into else (study.out_of, f"Out of {study.pivot}")
        focus = Pair(language, study.pivot) if is_into else Pair(study.pivot, language)
        for name in conditions:
            if name == "all":
                run = Run(name, pairs_of(), seed)
            elif name == "alone" or not (mix := study.helpers(focus, pairs_of())).helpers:
                run = Run("alone", str(focus), seed)
            else:
                chosen = [pair[not is_into] for pair in mix.helpers]
                if name == "random":
                    chosen = study.random_languages(len(chosen), language, seed)
                share = {} if mix.focus_share is None else {"focus_share": mix.focus_share}
                run = Run(name, pairs_of([language, *sorted(chosen)]), seed, training={"focus": str(focus), **share})
            study.score([study.train(run)], str(focus), name, table, "recommended")
