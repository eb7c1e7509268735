"""The settings of the beam search that suit a trained model, chosen on dev.

A weak model ends its translations too early, or repeats itself. A length penalty alone would reward the repeating, so
the larger penalties are tried only together with a second search for the translations that loop.
"""

from math import inf
from statistics import fmean
from typing import Any

from accelerate import Accelerator

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.training.dev.scores import DevSet, dev_translation_scores

Search = dict[str, Any]  # as `tuned_search` in a generation config holds it
PLAIN_SEARCH: Search = {"length_penalty": 1.0, "no_repeat_ngram_size": 0}
CANDIDATES: list[Search] = [
    {"length_penalty": penalty, "no_repeat_ngram_size": size}
    for penalty, size in [(1.0, 4), (1.25, 4), (1.5, 3), (2.0, 3)]
]
LEAST_GAIN = 0.5  # in the sum of BLEU and chrF. A smaller one may be chance.


def translation_quality(checkpoint: Checkpoint, dev: DevSet, accelerator: Accelerator, **generate: Any) -> float:
    """Return the pairs' mean sum of BLEU and chrF. By itself, chrF would favour output that is too long."""
    scores = dev_translation_scores(checkpoint, dev, accelerator, **generate).values()
    return fmean(pair_scores["bleu"] + pair_scores["chrf"] for pair_scores in scores)


def choose_search(checkpoint: Checkpoint, dev: DevSet, accelerator: Accelerator) -> Search:
    """Return the settings with the best quality, or none if the model has some that its user gave it."""
    if any(getattr(checkpoint.model.generation_config, name) is not None for name in PLAIN_SEARCH):
        return {}
    best_search = PLAIN_SEARCH
    best_quality = -inf
    for search in CANDIDATES:
        quality = translation_quality(checkpoint, dev, accelerator, tuned_search=search)
        if quality <= best_quality:
            break
        best_search = search
        best_quality = quality
    plain_quality = translation_quality(checkpoint, dev, accelerator, tuned_search=PLAIN_SEARCH)
    return best_search if best_quality >= plain_quality + LEAST_GAIN else PLAIN_SEARCH
