"""`mlmt shrink`: cut a small model out of a large one, heal it, and compare the two."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hf_mlmt.commands.train import train
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.hardware import processes
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.shrinking import comparison
from hf_mlmt.shrinking.distilling import Translations
from hf_mlmt.storage.run_folder import SHRINKING
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training.corpora.reading import trained_with
from hf_mlmt.training.corpora.trained_sentences import trained_keys

log = logging.getLogger(__name__)

COMPARISON = "comparison.json"


def shrink(request: Recipe, out: Path) -> dict[str, Any] | None:
    """Shrink the model in `training.init_from` to `model.keep`, or go on with that.

    Returns:
        In the first process, the run's summary, with the figures of both models as its `comparison`.
    """
    summary = train(request, out)
    if not processes().is_main_process:
        return None
    file = out / SHRINKING / COMPARISON
    # A run that has since been given a larger budget has another model.
    if not file.exists() or read_json(file)["steps"] != summary["steps"]:
        write_json(file, {"steps": summary["steps"], **_compare(request, out)})
    return summary | {"comparison": read_json(file)}


def _compare(request: Recipe, out: Path) -> dict[str, Any]:
    whole_name = str(request.training.init_from)
    data = trained_with(str(out))
    dev = Corpus(data)["dev"]
    texts = comparison.dev_texts(dev, trained_keys(whole_name), request.training.eval_sentences)
    small = comparison.opened(str(out), texts)
    texts = comparison.within_length(
        texts, small, min(data.max_length, small.checkpoint.config.max_position_embeddings)
    )
    sentences = sum(len(sources) for sources, _ in texts.values())
    log.info(f"Both models translate {sentences:,} dev sentences.")
    is_own = [Translations(out / SHRINKING).is_source(data.source[bitext.source]) for bitext in dev.bitexts]
    return {
        "sentences": sentences,
        "has_own_references": any(is_own),
        "after": asdict(comparison.figures_of(small, texts)),
        "before": asdict(comparison.figures_of(comparison.opened(whole_name, texts), texts)),
    }
