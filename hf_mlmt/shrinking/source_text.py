"""The sentences that the whole model translates for the small one: sources of train, and `data.monolingual`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.inventory import Inventory
from hf_mlmt.data.monolingual import monolingual_files, monolingual_sample
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import ALL, Pair, parse_pairs
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import SPLITS
from hf_mlmt.training.corpora.reading import corpus_to_train_on
from hf_mlmt.training.recipes import batches_per_step

MOST_SENTENCES = 2_000_000  # over all pairs
FEWEST_SENTENCES = 50  # of each pair
# These two say how many sentences a budget in steps has use for.
USUAL_BATCH_TOKENS = 1536
USUAL_SENTENCE_TOKENS = 20
Files = Mapping[str, Sequence[Path]]  # of monolingual text, by language


class SourceText(NamedTuple):
    sentences: list[str]  # in a random order
    references: float  # the pair's sentence pairs in train, each counted with its source's weight


def pairs_of(data: DataSettings) -> list[Pair]:
    """Return the pairs that are asked for. The parallel text need not have them, unless it is to expand a wildcard."""
    pairs = parse_pairs(str(data.pairs))
    if not any(ALL in pair for pair in pairs):
        return pairs
    if not data.source:
        raise UserError(f"Without --data, `{ALL}` stands for no language. Name each pair, as in en:de,en:fr.")
    return Inventory.of(data).pairs


def files_of(data: DataSettings, pairs: Sequence[Pair]) -> Files:
    """Return the files of `data.monolingual` for each source language that has any."""
    sources = list(dict.fromkeys(pair.src for pair in pairs))
    return monolingual_files(data, sources, "shrinking needs text in a source language")


def parallel_text(request: Recipe, pairs: Sequence[Pair], files: Files, out: Path) -> Corpus | None:
    """Open `--data`, if there is any. It may lack the pairs that have monolingual text, and must have the others."""
    if not request.data.source:
        for pair in pairs:
            if pair.src not in files:
                raise UserError(f"There is no text for {pair}. Give --data, or {pair.src} text in data.monolingual.")
        return None
    if files:
        tables = Inventory.of(request.data.model_copy(update={"pairs": str(Pair(ALL, ALL))})).tables
        wanted = [pair for pair in pairs if pair.src not in files or any(table.serves(pair) for _, table in tables)]
        pairs = wanted or pairs  # Data that has none of the pairs is refused.
    return corpus_to_train_on(request.updated(data={"pairs": ",".join(map(str, pairs))}), out)


def source_texts(request: Recipe, pairs: Sequence[Pair], files: Files, corpus: Corpus | None) -> dict[Pair, SourceText]:
    """Return as many sentences of each pair as the run has use for, none of which is in dev or test."""
    training = request.training
    most = MOST_SENTENCES
    if training.max_steps:
        tokens = training.max_steps * batches_per_step(request) * (training.batch_tokens or USUAL_BATCH_TOKENS)
        translated_share = 1 if files else 0.5  # The references are the other half.
        most = min(most, int(translated_share * tokens / USUAL_SENTENCE_TOKENS))
    per_pair = max(FEWEST_SENTENCES, most // len(pairs))

    train, *held_out_splits = (corpus.available(name) if corpus else Split(name, ()) for name in SPLITS)
    held_out = {line for split in held_out_splits for lines in split.by_language().values() for line in lines}
    monolingual = {
        language: monolingual_sample(its_files, language, per_pair * len(pairs), request.data)
        for language, its_files in files.items()
    }
    rng = np.random.RandomState(0)  # Each pair gets another order, so that together they cover more of the text.
    texts = {}
    for pair in pairs:
        parallel = train.of(pair)
        if not parallel and pair.src not in files:
            raise UserError(f"The data has no train split for {pair}. Add one, or {pair.src} text in data.monolingual.")
        sources, _ = parallel.texts(rng.permutation(len(parallel))[:per_pair])
        distinct = [line for line in dict.fromkeys([*sources, *monolingual.get(pair.src, ())]) if line not in held_out]
        sentences = [distinct[position] for position in rng.permutation(len(distinct))[:per_pair]]
        texts[pair] = SourceText(sentences, sum(len(bitext.rows) * bitext.weight for bitext in parallel.bitexts))
    return texts
