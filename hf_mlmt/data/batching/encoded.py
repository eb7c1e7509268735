"""A split as memory-mapped token ids."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from datasets import Dataset, Features, List, Value
from transformers import PreTrainedTokenizerBase

from hf_mlmt.data.cache import BATCH_ROWS, cached
from hf_mlmt.data.sentences import Sentences
from hf_mlmt.data.split import Split, describe_dropped
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.languages import Marks
from hf_mlmt.model.text.ids import encode_texts, has_two_sides
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.digests import bytes_digest, digest

log = logging.getLogger(__name__)

MOST_NOTICES = 8
Batch = dict[str, torch.Tensor]  # input_ids, attention_mask, labels, language_ids


class Example(NamedTuple):
    source: Sequence[int]
    target: Sequence[int]
    language_id: int = 0  # the target's position in `config.target_languages()`

    @property
    def length(self) -> int:
        """The number of tokens on the longer side."""
        return max(len(self.source), len(self.target))


@dataclass(frozen=True, eq=False)
class EncodedBitext:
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
        """Return one pair of sentences, with the marks that name their languages."""
        row, marks = int(self.rows[position]), self.marks
        source, target = self.source[row].values.to_numpy().tolist(), self.target[row].values.to_numpy().tolist()
        return Example(marks.source(source), marks.target(target), marks.language_id)

    def counts_in_targets(self, piece: int | None) -> np.ndarray:
        """Return how often each target has a piece."""
        counts = []
        for chunk in self.target.chunks:
            has_piece = pc.equal(pc.list_flatten(chunk), pa.scalar(piece, pa.int32()))
            counts.append(np.bincount(pc.list_parent_indices(chunk).filter(has_piece), minlength=len(chunk)))
        return np.concatenate(counts)[self.rows]

    def only(self, mask: np.ndarray) -> "EncodedBitext":
        """Return the pairs that are marked."""
        lengths = {"source_lengths": self.source_lengths[mask], "target_lengths": self.target_lengths[mask]}
        return replace(self, rows=self.rows[mask], **lengths)


def encode_split(
    split: Split, tokenizer: PreTrainedTokenizerBase, config: MlmtConfig, max_length: int
) -> tuple[list[EncodedBitext], dict[Pair, Counter[str]]]:
    """Return the pairs with at most `max_length` tokens per side, and what was dropped of each pair, by reason."""
    vocabulary = tokenizer_fingerprint(tokenizer, config)
    sides = (False, has_two_sides(tokenizer, config))  # or else one table of ids serves both
    wanted = {(bitext.sentences, side) for bitext in split.bitexts for side in sides}
    tables = {(table, side): _ids(table, tokenizer, config, vocabulary, side) for table, side in wanted}
    encoded, dropped = [], {pair: split.of(pair).dropped() for pair in split.pairs}
    for bitext in split.bitexts:
        marks = config.marks(*bitext.pair)
        source, target = (
            tables[bitext.sentences, side].data.column(name) for side, name in zip(sides, bitext.pair, strict=True)
        )
        lengths = np.stack([pc.list_value_length(column).to_numpy()[bitext.rows] for column in (source, target)])
        lengths += np.array([[len(marks.source([]))], [len(marks.target([]))]], lengths.dtype)
        fits = lengths.max(0) <= max_length
        dropped[bitext.pair] += Counter({"too long": int((~fits).sum())})
        if fits.any():
            kept = lengths[:, fits].astype(np.uint16)
            encoded.append(EncodedBitext(bitext.pair, bitext.weight, marks, source, target, bitext.rows[fits], *kept))
    return encoded, dropped


def tokenizer_fingerprint(tokenizer: PreTrainedTokenizerBase, config: MlmtConfig) -> str:
    """Return a hash of anything that changes the ids: the pieces, the rules, and the languages that it is set to."""
    if hasattr(tokenizer, "backend_tokenizer"):
        parts = json.loads(tokenizer.backend_tokenizer.to_str())
        rules = [parts[name] for name in ("normalizer", "pre_tokenizer", "model")]
    else:
        models = (getattr(tokenizer, name, None) for name in ("spm_source", "spm_target", "sp_model"))
        rules = [bytes_digest(model.serialized_model_proto()) for model in models if model is not None]
    marks = [encode_texts(tokenizer, config, ["</s>"], are_targets) for are_targets in (False, True)]
    return digest(sorted(tokenizer.get_vocab().items()), rules, marks, config.plain_punctuation)


def report_dropped(split: str, encoded: list[EncodedBitext], dropped: dict[Pair, Counter[str]], limit: str) -> None:
    """Warn of the pairs that were dropped. `limit` names the setting behind "too long"."""
    kept: Counter[Pair] = Counter()
    for bitext in encoded:
        kept[bitext.pair] += len(bitext)
    for pair, reasons in dropped.items():
        if not kept[pair] and split == "train":
            raise UserError(f"No train sentence of {pair} is left (dropped: {describe_dropped(reasons)}; {limit}).")
    lines = {str(pair): (kept[pair], reasons) for pair, reasons in dropped.items() if reasons}
    if len(lines) > MOST_NOTICES:
        lines = {f"All {len(dropped)} pairs,": (kept.total(), sum(dropped.values(), Counter()))}
    for name, (count, reasons) in lines.items():
        because = f" ({limit})" if reasons["too long"] else ""
        log.warning(f"{name} {split}: kept {count} sentences, dropped {describe_dropped(reasons)}{because}.")


def _ids(
    sentences: Sentences, tokenizer: PreTrainedTokenizerBase, config: MlmtConfig, vocabulary: str, are_targets: bool
) -> Dataset:
    def batches() -> Iterator[dict[str, Any]]:
        for batch in sentences.dataset.iter(BATCH_ROWS):
            yield {language: encode(texts) for language, texts in batch.items()}

    def encode(texts: list[str | None]) -> list[list[int]]:
        ids = iter(encode_texts(tokenizer, config, list(filter(None, texts)), are_targets))
        return [next(ids) if text else [] for text in texts]

    features = Features({language: List(Value("int32")) for language in sentences.dataset.column_names})
    return cached(digest(sentences.key, vocabulary, are_targets), features, batches)


def collate(examples: Sequence[Example], pad_id: int) -> Batch:
    """Pad examples into a batch."""
    sources, targets, language_ids = zip(*examples, strict=True)
    input_ids = _pad(sources, -1)
    return {
        "input_ids": input_ids.masked_fill(input_ids < 0, pad_id),
        "attention_mask": (input_ids >= 0).long(),
        "labels": _pad(targets, -100),
        "language_ids": torch.tensor(language_ids),
    }


def _pad(rows: Sequence[Sequence[int]], value: int) -> torch.Tensor:
    padded = np.full((len(rows), max(map(len, rows))), value, dtype=np.int64)
    for line, row in zip(padded, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(padded)
