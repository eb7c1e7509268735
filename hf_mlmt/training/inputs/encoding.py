"""What the trainer is given, as token ids: a split of a corpus, or a `Dataset` of text or of ids."""

import logging
import math
from dataclasses import dataclass, field, replace

import numpy as np
from datasets import Dataset

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.languages import add_prefixes
from hf_mlmt.data.batching.encoded import EncodedBitext, Example, encode_split, report_dropped
from hf_mlmt.data.filters.noise import Noise, find_noise, without_noise
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.lengths import SPARE_TOKENS, USUAL_LENGTH_RATIO
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.training.inputs.dataset_forms import rows_of_ids, split_of_text

log = logging.getLogger(__name__)

MOST_UNKNOWN = 0.01  # the share of a target's subwords that may be <unk>
# The length limit leaves `RATIO_MARGIN` times as much room as this share of the sentence pairs needs.
USUAL_PAIRS = 0.99
RATIO_MARGIN = 1.5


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
    config = checkpoint.config
    limit = min(max_length, config.max_position_embeddings)
    if not isinstance(data, Split | Dataset):
        raise UserError('MlmtTrainer takes a Dataset, or a split of a corpus, as in load_corpus(...)["train"].')
    if isinstance(data, Dataset) and "input_ids" in data.column_names:
        rows = rows_of_ids(data, config, limit)
        return Inputs(rows.bitexts, rows.fingerprint, order=rows.order)
    split = data if isinstance(data, Split) else replace(split_of_text(data, config), name=name)
    noise: Noise = []
    if drops_noise:
        noise = find_noise(split)
        split = without_noise(split, noise)
    add_prefixes(checkpoint, split.pairs)
    encoded, dropped = encode_split(split, checkpoint.tokenizer, config, limit)
    report_dropped(split.name, encoded, dropped, f"data.max_length is {limit} tokens")
    order = _order_of_rows(split, encoded) if isinstance(data, Dataset) and split.bitexts else None
    return Inputs(encoded, split.fingerprint(), split, order, noise)


def _order_of_rows(split: Split, encoded: list[EncodedBitext]) -> list[int]:
    tables = {bitext.pair: bitext.sentences for bitext in split.bitexts}
    row_numbers = np.concatenate([tables[bitext.pair].numbers.to_numpy()[bitext.rows] for bitext in encoded])
    return np.argsort(row_numbers, kind="stable").tolist()


def without_unwritable(inputs: Inputs, checkpoint: Checkpoint) -> Inputs:
    """Drop the pairs with an `<unk>` in their labels, which a model would learn to write. Refuse too many."""
    advice = "Open the model with hf_mlmt.load_model(MODEL, corpus), which adds what is missing."
    bitexts = []
    for bitext in inputs.bitexts:
        counts = bitext.counts_in_targets(checkpoint.tokenizer.unk_token_id)
        share = counts.sum() / bitext.target_lengths.sum()
        if share > MOST_UNKNOWN or counts.all():
            raise UserError(
                f"The vocabulary cannot write {bitext.pair.tgt}: {share:.0%} of its subwords are unknown. {advice}"
            )
        dropped = np.count_nonzero(counts)
        if dropped:
            log.warning(f"{bitext.pair} train: dropped {dropped} that the vocabulary cannot write. {advice}")
        bitexts.append(bitext.only(counts == 0) if dropped else bitext)
    return replace(inputs, bitexts=bitexts)


def length_ratio(train: Inputs, config: MlmtConfig) -> float | None:
    """Return the model's ratio for the length limit, raised if some targets have far more subwords than usual."""
    needed = [
        np.quantile((bitext.target_lengths.astype(int) - SPARE_TOKENS) / bitext.source_lengths, USUAL_PAIRS)
        for bitext in train.bitexts
    ]
    ratio = math.ceil(RATIO_MARGIN * max(needed, default=0))
    return ratio if ratio > (config.length_ratio or USUAL_LENGTH_RATIO) else config.length_ratio
