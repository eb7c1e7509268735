"""`mlmt data`: what a corpus holds."""

from dataclasses import dataclass

from hf_mlmt.data.corpus import Corpus, describe_dropped, load_corpus
from hf_mlmt.settings.recipe import DataSettings


@dataclass(frozen=True)
class Count:
    pair: str
    split: str
    sentences: int
    dropped: str


def open_corpus(data: DataSettings) -> Corpus:
    options = data.model_dump(include={"detokenize", "weights", "encoding", "columns"})
    return load_corpus(data.source, data.pairs, **options)


def count_sentences(corpus: Corpus, split: str | None) -> list[Count]:
    splits = [corpus[split]] if split else [corpus.available(name) for name in corpus.splits]
    return [
        Count(str(pair), part.name, len(part), describe_dropped(part.dropped()))
        for pair in corpus.pairs
        for whole in splits
        if (part := whole.of(pair)).bitexts
    ]
