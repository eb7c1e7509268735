"""The settings of the beam search that suit a trained model, chosen on dev.

A weak model ends its translations too early, or repeats itself. A length penalty alone would reward the repeating, so
the larger penalties are tried only together with a second search for the translations that loop.
"""

from functools import partial
from math import inf
from pathlib import Path
from statistics import fmean
from typing import Any

from accelerate import Accelerator
from transformers import GenerationConfig
from transformers.utils import GENERATION_CONFIG_NAME

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.model.decoding.tuned_search import TUNED_SEARCH
from hf_mlmt.storage.atomic import atomic_files
from hf_mlmt.training.dev.scores import DevSet, dev_translation_scores

Search = dict[str, Any]  # as `model.tuned_search` takes it
PLAIN_SEARCH: Search = {"length_penalty": 1.0, "no_repeat_ngram_size": 0}
CANDIDATES: list[Search] = [
    {"length_penalty": penalty, "no_repeat_ngram_size": size}
    for penalty, size in [(1.0, 4), (1.25, 4), (1.5, 3), (2.0, 3)]
]
LEAST_GAIN = 0.5  # in the sum of BLEU and chrF. A smaller one may be chance.


def translation_quality(checkpoint: Checkpoint, dev: DevSet, accelerator: Accelerator, **generate: Any) -> float:
    """Return the pairs' mean sum of BLEU and chrF. By itself, chrF would favour output that is too long."""
    scores = dev_translation_scores(checkpoint, dev, accelerator, **generate).values()
    return fmean(one["bleu"] + one["chrf"] for one in scores)


def choose_search(checkpoint: Checkpoint, dev: DevSet, accelerator: Accelerator) -> Search:
    """Return the settings with the best quality, or none if the model has some that its user gave it."""
    if any(getattr(checkpoint.model.generation_config, name) is not None for name in PLAIN_SEARCH):
        return {}
    quality = partial(translation_quality, checkpoint, dev, accelerator)
    chosen, best = PLAIN_SEARCH, -inf
    for search in CANDIDATES:
        if (found := quality(tuned_search=search)) <= best:
            break
        chosen, best = search, found
    return chosen if best >= quality(tuned_search=PLAIN_SEARCH) + LEAST_GAIN else PLAIN_SEARCH


def store_search(search: Search, folder: Path) -> None:
    """Put the settings into a saved model's `generation_config.json`, from where every engine takes them."""
    config = GenerationConfig.from_pretrained(folder)
    setattr(config, TUNED_SEARCH, search)
    config._from_model_config = False  # or Transformers would not read the entry
    with atomic_files(folder, last=GENERATION_CONFIG_NAME) as staging:
        config.save_pretrained(staging)
