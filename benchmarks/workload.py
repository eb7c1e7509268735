"""The text, vocabulary and batches that both sides of a comparison get."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.encoded import Batch, EncodedBitext, collate, encode_split
from hf_mlmt.data.corpus import Corpus, load_corpus
from hf_mlmt.data.vocabulary import tag, train_tokenizer
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.pairs import Pair

ROMANCE, SCORED = "gl:en,pt:en,es:en,it:en", Pair("gl", "en")


@dataclass
class Workload:
    source: Path
    pairs: str
    pieces: int
    split: str = "train"

    @cached_property
    def corpus(self) -> Corpus:
        return load_corpus(self.source, self.pairs)

    @cached_property
    def tokenizer(self) -> Any:
        return train_tokenizer(self.corpus[self.split], self.pieces, temperature=2.0)

    @cached_property
    def encoded(self) -> list[EncodedBitext]:
        return encode_split(self.corpus[self.split], self.tokenizer, self.config(), max_length=256)[0]

    def config(self, **settings: Any) -> MlmtConfig:
        tags = {language: self.tokenizer.convert_tokens_to_ids(tag(language)) for language in self.corpus.targets}
        return MlmtConfig(vocab_size=len(self.tokenizer), language_tags=tags, **settings)

    def bucketed(self, tokens: int) -> Iterator[Batch]:
        plan = BatchPlan(self.encoded, tokens, temperature=2.0, balanced=False, seed=0)
        return (collate(plan.examples(batch), 0) for batch in plan)

    def random(self, tokens: int) -> Iterator[Batch]:
        """A fixed number of random sentences, with as many target tokens on average."""
        examples = [bitext.example(position) for bitext in self.encoded for position in range(len(bitext))]
        size, rng = round(tokens / np.mean([len(example.target) for example in examples])), np.random.RandomState(0)
        while True:
            yield collate([examples[index] for index in rng.choice(len(examples), size, replace=False)], 0)

    def texts(self, split: str, pair: Pair = SCORED) -> tuple[list[str], list[str]]:
        part = self.corpus[split].of(pair)
        return part.texts(range(len(part)))


def target_tokens(batch: Batch) -> int:
    return int((batch["labels"] >= 0).sum())
