"""What the trainer is given, as token ids: a split of a corpus, or a `Dataset` of text or of ids."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.languages import add_prefixes, own_codes
from hf_mlmt.data import in_memory
from hf_mlmt.data.batching.encoded import EncodedBitext, Example, encode_split, report_dropped
from hf_mlmt.data.corpus import load_corpus
from hf_mlmt.data.filters.noise import Noise, find_noise, without_noise
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.batches import SPARE_TOKENS, USUAL_LENGTH_RATIO
from hf_mlmt.model.languages import Marks
from hf_mlmt.model.network.routing import named_targets
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.digests import digest

log = logging.getLogger(__name__)

UNKNOWN_LANGUAGE = "und"
MOST_UNKNOWN = 0.01  # the share of a target's pieces that may be <unk>
USUAL_PAIRS, RATIO_MARGIN = 0.99, 1.5  # the length limit leaves so much more room than that share of the pairs needs


@dataclass(frozen=True)
class Inputs:
    bitexts: list[EncodedBitext]
    fingerprint: str
    split: Split | None = None  # the text, if that was given
    order: list[int] | None = None  # for each row of a Dataset, its position among the examples of the bitexts
    noise: Noise = field(default_factory=list)  # what was dropped as no translation

    def examples(self) -> list[Example]:
        """Return every example, in the order in which they were given."""
        examples = [bitext.example(position) for bitext in self.bitexts for position in range(len(bitext))]
        return examples if self.order is None else [examples[position] for position in self.order]

    @property
    def pairs(self) -> list[Pair]:
        return list(dict.fromkeys(bitext.pair for bitext in self.bitexts))


def prepare(
    data: Split | Dataset, name: str, checkpoint: Checkpoint, max_length: int, drops_noise: bool = False
) -> Inputs:
    """Encode the data that is to serve as the split `name`, without the pairs that are too long."""
    config, limit = checkpoint.config, min(max_length, checkpoint.config.max_position_embeddings)
    if isinstance(data, Dataset) and "input_ids" in data.column_names:
        return _from_ids(data, config, limit)
    if not isinstance(data, Split | Dataset):
        raise UserError('MlmtTrainer takes a Dataset, or a split of a corpus, as in load_corpus(...)["train"].')
    split = data if isinstance(data, Split) else replace(_from_text(data, config), name=name)
    noise = find_noise(split) if drops_noise else []
    split = without_noise(split, noise) if drops_noise else split
    add_prefixes(checkpoint, split.pairs)
    encoded, dropped = encode_split(split, checkpoint.tokenizer, config, limit)
    report_dropped(split.name, encoded, dropped, f"data.max_length is {limit} tokens")
    if isinstance(data, Split) or not split.bitexts:
        return Inputs(encoded, split.fingerprint(), split, noise=noise)
    tables = {bitext.pair: bitext.sentences for bitext in split.bitexts}
    numbers = np.concatenate([tables[bitext.pair].numbers.to_numpy()[bitext.rows] for bitext in encoded])
    return Inputs(encoded, split.fingerprint(), split, np.argsort(numbers, kind="stable").tolist(), noise)


def without_unwritable(inputs: Inputs, checkpoint: Checkpoint) -> Inputs:
    """Drop the pairs with an `<unk>` in their labels, which a model would learn to write. Many are an error."""
    advice = "Open the model with hf_mlmt.load_model(MODEL, corpus), which adds what is missing."
    bitexts = []
    for bitext in inputs.bitexts:
        counts = bitext.counts_in_targets(checkpoint.tokenizer.unk_token_id)
        if (share := counts.sum() / bitext.target_lengths.sum()) > MOST_UNKNOWN or counts.all():
            raise UserError(
                f"The vocabulary cannot write {bitext.pair.tgt}: {share:.0%} of its pieces are unknown. {advice}"
            )
        if dropped := np.count_nonzero(counts):
            log.warning(f"{bitext.pair} train: dropped {dropped} that the vocabulary cannot write. {advice}")
        bitexts.append(bitext.only(counts == 0) if dropped else bitext)
    return replace(inputs, bitexts=bitexts)


def length_ratio(train: Inputs, config: MlmtConfig) -> float | None:
    """Return the model's ratio for the length limit, raised if some targets are cut into far more pieces than usual."""
    needed = [
        np.quantile((bitext.target_lengths.astype(int) - SPARE_TOKENS) / bitext.source_lengths, USUAL_PAIRS)
        for bitext in train.bitexts
    ]
    ratio = math.ceil(RATIO_MARGIN * max(needed, default=0))
    return ratio if ratio > (config.length_ratio or USUAL_LENGTH_RATIO) else config.length_ratio


def _from_text(dataset: Dataset, config: MlmtConfig) -> Split:
    """Unless the rows name their direction, the pairs are those that the model is for."""
    folder = in_memory.stored(dataset, "test")  # of which nothing is held out
    if {"src_lang", "tgt_lang"} <= set(dataset.column_names):
        named = dict.fromkeys(zip(dataset["src_lang"], dataset["tgt_lang"], strict=True))
        return load_corpus(folder, [f"{source}:{target}" for source, target in named])["test"]
    present = load_corpus(folder, "all:all").pairs
    pairs = [pair for pair in present if _is_among(pair.tgt, config.offered_targets())]
    pairs = [pair for pair in pairs if _is_among(pair.src, config.source_languages or [])] or pairs
    if not pairs or any(pair[::-1] in pairs for pair in pairs):
        raise UserError(
            f'The Dataset does not say which way to translate. Use load_corpus(dataset, "{present[0]}")["train"], or '
            "give it the columns src_lang, tgt_lang, src and tgt."
        )
    return load_corpus(folder, list(map(str, pairs)))["test"]


def _is_among(language: str, known: list[str]) -> bool:
    return own_codes(known, [language])[language] in known


def _from_ids(dataset: Dataset, config: MlmtConfig, limit: int) -> Inputs:
    """The rows are as `forward` takes them, with the ids that name their languages."""
    if "labels" not in dataset.column_names:
        raise UserError("A Dataset with input_ids also needs labels.")
    if config.sharing_plan().routes_by_source:
        raise UserError("This model's encoder depends on the source language, which ids do not tell. Train it on text.")
    rows: dict[int, list[tuple[list[int], list[int]]]] = defaultdict(list)
    positions = []
    for number, row in enumerate(dataset.with_format(None), 1):
        source = [one for one in row["input_ids"] if one != config.pad_token_id]
        target = [one for one in row["labels"] if one not in (config.pad_token_id, -100)]
        if not 0 < min(len(source), len(target)) <= max(len(source), len(target)) <= limit:
            raise UserError(f"Row {number} of the Dataset has a side that is empty, or longer than {limit} tokens.")
        naming = {"first_token": target, "start_token": target[-1:]}.get(config.naming, source)
        positions.append(int(named_targets(config, torch.tensor([naming]))) if config.target_marks() else 0)
        rows[positions[-1]].append((source, target))
    source_language, bitexts = "+".join(config.source_languages or [UNKNOWN_LANGUAGE]), []
    for position, examples in sorted(rows.items()):
        language = (config.target_languages() or config.offered_targets() or [UNKNOWN_LANGUAGE])[position]
        sides = [pa.chunked_array([side], pa.list_(pa.int32())) for side in zip(*examples, strict=True)]
        lengths = np.array([list(map(len, example)) for example in examples], dtype=np.uint16).T
        marks, numbers = Marks(language_id=position), np.arange(len(examples))
        bitexts.append(
            EncodedBitext(Pair(source_language, language), 1.0, marks, sides[0], sides[1], numbers, *lengths)
        )
    return Inputs(bitexts, digest(sorted(rows.items())), order=np.argsort(positions, kind="stable").argsort().tolist())
