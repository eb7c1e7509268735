"""A split as memory-mapped token ids, and padding some of them into tensors."""

import json
import logging
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from datasets import Dataset, Features, List, Value
from transformers import PreTrainedTokenizerBase

from hf_mlmt.data.cache import BATCH_ROWS, Columns, cached
from hf_mlmt.data.sentences import Sentences
from hf_mlmt.data.split import Split, describe_dropped
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.languages import Marks
from hf_mlmt.model.text.ids import encode_texts, has_two_sides, tokenizer_into
from hf_mlmt.model.text.sides import source_side
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.digests import bytes_digest, digest

log = logging.getLogger(__name__)

TOO_LONG = "too long"  # This is the reason under which rows are dropped.
MAX_WARNINGS = 8  # If more language pairs lost sentences, one warning covers them all.
IGNORED_LABEL = -100  # The loss skips this label, as everywhere in Transformers.

Batch = dict[str, torch.Tensor]  # It has input_ids, attention_mask, labels and language_ids.


class Example(NamedTuple):
    """The token ids of one sentence pair, with the marks that name its languages."""

    source: Sequence[int]
    target: Sequence[int]
    language_id: int = 0  # See `MlmtConfig.language_id`.

    @property
    def length(self) -> int:
        """The number of tokens on the longer side."""
        return max(len(self.source), len(self.target))


class _Column:
    """Reads the rows of a column of ids in place, several times faster than Arrow's own indexing does."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        chunks = [chunk for chunk in column.chunks if len(chunk)]
        self._ends = list(accumulate(map(len, chunks)))
        self._chunks = [
            (end - len(chunk), chunk.offsets.to_numpy().data, chunk.values.to_numpy().data)
            for end, chunk in zip(self._ends, chunks, strict=True)
        ]

    def ids(self, row: int) -> memoryview:
        first_row, offsets, values = self._chunks[bisect_right(self._ends, row)]
        row -= first_row
        return values[offsets[row] : offsets[row + 1]]


@dataclass(frozen=True, eq=False)
class EncodedBitext:
    """A bitext as token ids. As in `Bitext`, a position counts its own rows, and a row those of the table.

    Attributes:
        pair: The source and the target language.
        weight: How many times each sentence pair counts in sampling.
        marks: The ids that name the languages, which are put around each sentence.
        source: The ids of the source in every row of the table, without the marks.
        target: The ids of the target in every row of the table, without the marks.
        rows: The rows that are used.
        source_lengths: The number of source tokens at each position, with the marks.
        target_lengths: The number of target tokens at each position, with the marks.
    """

    pair: Pair
    weight: float
    marks: Marks
    source: pa.ChunkedArray
    target: pa.ChunkedArray
    rows: np.ndarray
    source_lengths: np.ndarray
    target_lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def example(self, position: int) -> Example:
        """Return the sentence pair at a position."""
        source, target = self.sides(position)
        return Example(self.marks.source(source), self.marks.target(target), self.marks.language_id)

    def sides(self, position: int) -> tuple[memoryview, memoryview]:
        """Return the 32-bit ids of the source and of the target at a position, without the marks."""
        row = self.rows.item(position)
        source, target = self._columns
        return source.ids(row), target.ids(row)

    @cached_property
    def _columns(self) -> tuple[_Column, _Column]:
        return _Column(self.source), _Column(self.target)

    def counts_in_targets(self, token: int | None) -> np.ndarray:
        """Return how often the target at each position has a token. All counts are 0 if the token is None."""
        counts = []
        for chunk in self.target.chunks:
            is_token = pc.equal(pc.list_flatten(chunk), pa.scalar(token, pa.int32()))
            row_of_each_occurrence = pc.list_parent_indices(chunk).filter(is_token)
            counts.append(np.bincount(row_of_each_occurrence, minlength=len(chunk)))
        return np.concatenate(counts)[self.rows]

    def only(self, mask: np.ndarray) -> "EncodedBitext":
        """Return the bitext with only the marked positions."""
        return replace(
            self,
            rows=self.rows[mask],
            source_lengths=self.source_lengths[mask],
            target_lengths=self.target_lengths[mask],
        )


def encode_split(
    split: Split, tokenizer: PreTrainedTokenizerBase, config: MlmtConfig, max_length: int
) -> tuple[list[EncodedBitext], dict[Pair, Counter[str]]]:
    """Encode a split, or take its ids from the cache.

    Args:
        split: The text.
        tokenizer: The model's tokenizer.
        config: The model's config, which says how it names languages.
        max_length: A sentence pair with more tokens on a side is dropped.

    Returns:
        The bitexts that have sentences left, and for each language pair how many were dropped for each reason. The
        counts include what the split had already dropped.
    """
    tokenizer_key = _tokenizer_fingerprint(tokenizer, config)
    targets_differ = has_two_sides(tokenizer, config)  # Otherwise a table is encoded once, for use on either side.

    @cache  # Several bitexts may share a table.
    def ids_of(sentences: Sentences, are_targets: bool) -> Dataset:
        return _encode_table(sentences, tokenizer, config, tokenizer_key, are_targets)

    encoded = []
    dropped = {pair: split.of(pair).dropped() for pair in split.pairs}
    for bitext in split.bitexts:
        pair = bitext.pair
        marks = config.marks(pair.src, pair.tgt, in_training=True)
        source = ids_of(bitext.sentences, are_targets=False).data.column(pair.src)
        target = ids_of(bitext.sentences, are_targets=targets_differ).data.column(pair.tgt)
        source_lengths = _lengths(source, bitext.rows) + len(marks.source([]))
        target_lengths = _lengths(target, bitext.rows) + len(marks.target([]))
        fits = np.maximum(source_lengths, target_lengths) <= max_length
        if not fits.all():
            dropped[pair][TOO_LONG] += int((~fits).sum())
        if fits.any():
            encoded.append(
                EncodedBitext(
                    pair=pair,
                    weight=bitext.weight,
                    marks=marks,
                    source=source,
                    target=target,
                    rows=bitext.rows[fits],
                    source_lengths=source_lengths[fits].astype(np.uint16),
                    target_lengths=target_lengths[fits].astype(np.uint16),
                )
            )
    return encoded, dropped


def report_dropped(split: str, encoded: list[EncodedBitext], dropped: dict[Pair, Counter[str]], limit: str) -> None:
    """Warn of the sentences that `encode_split` says were dropped, and refuse a pair with none left to train on.

    `limit` names the setting that decides what is too long.
    """
    kept: Counter[Pair] = Counter()
    for bitext in encoded:
        kept[bitext.pair] += len(bitext)
    for pair, reasons in dropped.items():
        if split == "train" and kept[pair] == 0:
            raise UserError(f"No train sentence of {pair} is left (dropped: {describe_dropped(reasons)}; {limit}).")

    def warn(subject: str, kept_count: int, reasons: Counter[str]) -> None:
        setting = f" ({limit})" if reasons[TOO_LONG] else ""
        log.warning(f"{subject} {split}: kept {kept_count} sentences, dropped {describe_dropped(reasons)}{setting}.")

    affected_pairs = [pair for pair, reasons in dropped.items() if reasons]
    if len(affected_pairs) > MAX_WARNINGS:
        warn(f"All {len(dropped)} pairs,", kept.total(), sum(dropped.values(), Counter()))
    else:
        for pair in affected_pairs:
            warn(str(pair), kept[pair], dropped[pair])


def collate(examples: Sequence[Example], pad_id: int) -> Batch:
    """Pad examples into a batch. `language_ids` is `[rows]`, and the other tensors are `[rows, longest]`."""
    sources, targets, language_ids = zip(*examples, strict=True)
    source_ids = np.fromiter(chain.from_iterable(sources), np.int64)
    target_ids = np.fromiter(chain.from_iterable(targets), np.int64)
    lengths = np.array([(len(example.source), len(example.target)) for example in examples])
    return padded_batch(source_ids, target_ids, lengths, np.array(language_ids), pad_id)


def padded_batch(
    sources: np.ndarray, targets: np.ndarray, lengths: np.ndarray, language_ids: np.ndarray, pad_id: int
) -> Batch:
    """Pad the ids of all sources and of all targets, whose rows have the `[rows, 2]` lengths, as `collate` does."""
    input_ids, is_source = _pad(sources, lengths[:, 0], pad_id)
    labels, _ = _pad(targets, lengths[:, 1], IGNORED_LABEL)
    return {
        "input_ids": torch.from_numpy(input_ids),
        "attention_mask": torch.from_numpy(is_source.astype(np.int64)),
        "labels": torch.from_numpy(labels),
        "language_ids": torch.from_numpy(language_ids.astype(np.int64)),
    }


def _tokenizer_fingerprint(tokenizer: PreTrainedTokenizerBase, config: MlmtConfig) -> str:
    """Return a hash of all that decides the ids: the vocabulary, the rules, and the languages that are set."""
    if hasattr(tokenizer, "backend_tokenizer"):
        description = json.loads(tokenizer.backend_tokenizer.to_str())
        rules = [description[name] for name in ("normalizer", "pre_tokenizer", "model")]
    else:  # Such a tokenizer has one SentencePiece model, or one for each side.
        models = [getattr(tokenizer, name, None) for name in ("spm_source", "spm_target", "sp_model")]
        rules = [bytes_digest(model.serialized_model_proto()) for model in models if model is not None]
    # Encoding a text shows which tokens are added around it, and whether a special token in it stays text.
    samples = [encode_texts(tokenizer, config, ["</s>"], are_targets) for are_targets in (False, True)]
    if config.has_text_encoder:
        rules.append(bytes_digest(source_side(tokenizer).backend_tokenizer.to_str().encode()))
        rules += sorted((config.output_sizes or {}).items())
    return digest(sorted(tokenizer.get_vocab().items()), rules, samples, config.plain_punctuation)


def _encode_table(
    sentences: Sentences, tokenizer: PreTrainedTokenizerBase, config: MlmtConfig, tokenizer_key: str, are_targets: bool
) -> Dataset:
    """Return the ids of all sentences of a table, with a column for each language. A missing sentence has none."""

    def encode(language: str, texts: list[str | None]) -> list[list[int]]:
        present_texts = [text for text in texts if text]
        ids = iter(encode_texts(tokenizer_into(language, tokenizer, config), config, present_texts, are_targets))
        return [next(ids) if text else [] for text in texts]

    def batches() -> Iterator[Columns]:
        for batch in sentences.dataset.iter(BATCH_ROWS):
            yield {language: encode(language, texts) for language, texts in batch.items()}

    features = Features({language: List(Value("int32")) for language in sentences.dataset.column_names})
    return cached(digest(sentences.key, tokenizer_key, are_targets), features, batches)


def _lengths(ids: pa.ChunkedArray, rows: np.ndarray) -> np.ndarray:
    return pc.list_value_length(ids).to_numpy()[rows]


def _pad(ids: np.ndarray, lengths: np.ndarray, value: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `[rows, longest]` ids, and which of them are no padding."""
    is_token = np.arange(lengths.max()) < lengths[:, None]
    padded = np.full(is_token.shape, value, dtype=np.int64)
    padded[is_token] = ids
    return padded, is_token
