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
from hf_mlmt.data.vocabulary import train_tokenizer
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.languages import tag
from hf_mlmt.settings.pairs import Pair

ROMANCE_PAIRS = "gl:en,pt:en,es:en,it:en"
SCORED_PAIR = Pair("gl", "en")
PAD_ID = 0


@dataclass(frozen=True)
class Workload:
    source: Path
    pairs: str
    vocab_size: int
    split: str = "train"

    @cached_property
    def corpus(self) -> Corpus:
        return load_corpus(self.source, self.pairs)

    @cached_property
    def tokenizer(self) -> Any:
        return train_tokenizer(self.corpus[self.split], self.vocab_size, temperature=2.0)

    @cached_property
    def encoded(self) -> list[EncodedBitext]:
        return encode_split(self.corpus[self.split], self.tokenizer, self.config(), max_length=256)[0]

    def config(self, **settings: Any) -> MlmtConfig:
        tags = {language: self.tokenizer.convert_tokens_to_ids(tag(language)) for language in self.corpus.targets}
        return MlmtConfig(vocab_size=len(self.tokenizer), language_tags=tags, **settings)

    def bucketed_batches(self, batch_tokens: int) -> Iterator[Batch]:
        """Return endless batches of sentences with similar lengths, as hf_mlmt trains on."""
        plan = BatchPlan(self.encoded, batch_tokens, temperature=2.0, balanced=False, seed=0)
        return (collate(plan.examples(rows), PAD_ID) for rows in plan)

    def random_batches(self, batch_tokens: int) -> Iterator[Batch]:
        """Yield endless batches of a fixed number of random sentences, with `batch_tokens` target tokens on average."""
        examples = [bitext.example(position) for bitext in self.encoded for position in range(len(bitext))]
        mean_length = np.mean([len(example.target) for example in examples])
        batch_size = round(batch_tokens / mean_length)
        rng = np.random.RandomState(0)
        while True:
            indices = rng.choice(len(examples), batch_size, replace=False)
            yield collate([examples[index] for index in indices], PAD_ID)

    def texts(self, split: str, pair: Pair = SCORED_PAIR) -> tuple[list[str], list[str]]:
        """Return the sources and the targets of one pair."""
        sentences = self.corpus[split].of(pair)
        return sentences.texts(range(len(sentences)))


def target_tokens(batch: Batch) -> int:
    return int((batch["labels"] >= 0).sum())


def write_lines(file: Path, lines: list[str]) -> None:
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
