"""`mlmt data`: what a corpus holds."""

import logging
from dataclasses import dataclass
from typing import Any

from hf_mlmt.data.corpus import Corpus, Split, describe_dropped, load_corpus
from hf_mlmt.settings.recipe import DataSettings
from hf_mlmt.workflows.run_folder import trained_with

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Count:
    pair: str
    split: str
    sentences: int
    dropped: str
    read_from: list[str]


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


def count_sentences(corpus: Corpus, split: str | None) -> list[Count]:
    splits = [corpus[split]] if split else [corpus.available(name) for name in corpus.splits]
    return [
        Count(
            str(pair), part.name, len(part), describe_dropped(part.dropped()), [b.sentences.name for b in part.bitexts]
        )
        for pair in corpus.pairs
        for whole in splits
        if (part := whole.of(pair)).bitexts
    ]
