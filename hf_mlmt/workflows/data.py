"""`mlmt data`: what a corpus holds."""

from dataclasses import dataclass

from hf_mlmt.data.corpus import Corpus, describe_dropped, load_corpus
from hf_mlmt.settings.recipe import DataSettings
from hf_mlmt.workflows.run_folder import trained_with


@dataclass(frozen=True)
class Count:
    pair: str
    split: str
    sentences: int
    dropped: str


def open_corpus(data: DataSettings) -> Corpus:
    options = data.model_dump(include={"detokenize", "weights", "encoding", "columns"})
    return load_corpus(data.source, data.pairs, **options)


def open_corpus_for(model: str, data: DataSettings) -> Corpus:
    """Unless told otherwise, a model that was trained on text as it is gets its text that way."""
    if "detokenize" not in data.model_fields_set and trained_with(model).data.detokenize is False:
        data = data.model_copy(update={"detokenize": False})
    return open_corpus(data)


def count_sentences(corpus: Corpus, split: str | None) -> list[Count]:
    splits = [corpus[split]] if split else [corpus.available(name) for name in corpus.splits]
    return [
        Count(str(pair), part.name, len(part), describe_dropped(part.dropped()))
        for pair in corpus.pairs
        for whole in splits
        if (part := whole.of(pair)).bitexts
    ]
