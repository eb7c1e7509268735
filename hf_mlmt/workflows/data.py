"""`mlmt data`: what a corpus holds, and what looks wrong in it."""

import logging
from typing import Any

from hf_mlmt.data.corpus import Corpus, Split, describe_dropped, load_corpus
from hf_mlmt.data.inspection import Inspector, Profile
from hf_mlmt.errors import UserError
from hf_mlmt.settings.recipe import DataSettings
from hf_mlmt.workflows.run_folder import trained_with

log = logging.getLogger(__name__)


def open_corpus(data: DataSettings) -> Corpus:
    options = data.model_dump(include={"detokenize", "weights", "encoding", "columns"})
    return load_corpus(data.source, data.pairs, **options)


def settings_for(model: str, data: DataSettings) -> DataSettings:
    """Unless told otherwise, a model gets the pairs it was trained on, and text as it is if it was trained so."""
    trained = trained_with(model).data
    inherited: dict[str, Any] = {"pairs": trained.pairs} | ({} if trained.detokenize else {"detokenize": False})
    return DataSettings(**inherited | data.model_dump(exclude_unset=True))


def examples(corpus: Corpus, split: str | None) -> Split:
    """By default of the first split there is."""
    chosen = corpus[split or corpus.splits[0]]
    if dropped := chosen.dropped():
        log.warning(f"Dropped from {chosen.name}: {describe_dropped(dropped)}.")
    return chosen


def profile(corpus: Corpus, split: str | None) -> tuple[list[Profile], list[str]]:
    """Pair by pair, and the warnings. One split is still compared with train."""
    names = dict.fromkeys(["train", corpus[split].name] if split else corpus.splits)
    inspector = Inspector([corpus.available(name) for name in names])
    shown = [one for one in inspector.profiles if not split or one.split.name == corpus[split].name]
    return sorted(shown, key=lambda one: corpus.pairs.index(one.split.pairs[0])), inspector.warnings()


def warn_before_training(corpus: Corpus) -> None:
    splits = [corpus["train"], corpus["dev"]]
    try:
        splits.append(corpus.available("test"))
    except UserError as error:
        log.warning(f"Training needs no test split, but scoring will fail: {error}")
    for warning in Inspector(splits).warnings():
        log.warning(warning)
