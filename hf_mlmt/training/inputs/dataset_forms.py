"""Reading a user's `Dataset`, which holds either text or token ids."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset

from hf_mlmt.checkpoints.languages import own_codes
from hf_mlmt.data import in_memory
from hf_mlmt.data.batching.encoded import EncodedBitext
from hf_mlmt.data.corpus import load_corpus
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.languages import Marks
from hf_mlmt.model.network.routing import named_targets
from hf_mlmt.model.sharing.packing import IGNORE
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.digests import digest

UNKNOWN_LANGUAGE = "und"
Row = tuple[list[int], list[int]]  # the ids of a source and of its target


class EncodedRows(NamedTuple):
    bitexts: list[EncodedBitext]  # one for each target language
    fingerprint: str
    order: list[int]  # for each row of the Dataset, its position among the examples of the bitexts


def split_of_text(dataset: Dataset, config: MlmtConfig) -> Split:
    """Return a Dataset of text as a split. Unless its rows name their direction, the model's languages decide it."""
    folder = in_memory.stored(dataset, "test")  # Nothing is held out of a test split.
    if {"src_lang", "tgt_lang"} <= set(dataset.column_names):
        directions = dict.fromkeys(zip(dataset["src_lang"], dataset["tgt_lang"], strict=True))
        return load_corpus(folder, [f"{source}:{target}" for source, target in directions])["test"]
    possible = load_corpus(folder, "all:all").pairs
    pairs = [pair for pair in possible if _is_among(pair.tgt, config.offered_targets())]
    pairs = [pair for pair in pairs if _is_among(pair.src, config.source_languages or [])] or pairs
    if not pairs or any(pair.reversed() in pairs for pair in pairs):
        raise UserError(
            f'The Dataset does not say which way to translate. Use load_corpus(dataset, "{possible[0]}")["train"], or '
            "give it the columns src_lang, tgt_lang, src and tgt."
        )
    return load_corpus(folder, list(map(str, pairs)))["test"]


def _is_among(language: str, known: list[str]) -> bool:
    return own_codes(known, [language])[language] in known


def rows_of_ids(dataset: Dataset, config: MlmtConfig, limit: int) -> EncodedRows:
    """Group a Dataset's rows by their target language. They are as `forward` takes them, with the ids that name it."""
    if "labels" not in dataset.column_names:
        raise UserError("A Dataset with input_ids also needs labels.")
    if config.sharing_plan().routes_by_source:
        raise UserError("This model's encoder depends on the source language, which ids do not tell. Train it on text.")
    rows_by_language: dict[int, list[Row]] = defaultdict(list)
    language_ids = []
    for number, row in enumerate(dataset.with_format(None), 1):
        source = [token for token in row["input_ids"] if token != config.pad_token_id]
        target = [token for token in row["labels"] if token not in (config.pad_token_id, IGNORE)]
        if not all(0 < len(side) <= limit for side in (source, target)):
            raise UserError(f"Row {number} of the Dataset has a side that is empty, or longer than {limit} tokens.")
        language_id = _language_id(config, source, target)
        language_ids.append(language_id)
        rows_by_language[language_id].append((source, target))
    groups = sorted(rows_by_language.items())
    bitexts = [_bitext(config, language_id, rows) for language_id, rows in groups]
    order = np.argsort(language_ids, kind="stable").argsort().tolist()
    return EncodedRows(bitexts, digest(groups), order)


def _language_id(config: MlmtConfig, source: list[int], target: list[int]) -> int:
    if not config.target_marks():
        return 0
    ids_by_naming = {"first_token": target, "target_token": target, "start_token": target[-1:]}
    ids_that_name_it = ids_by_naming.get(config.naming, source)
    return int(named_targets(config, torch.tensor([ids_that_name_it])))


def _bitext(config: MlmtConfig, language_id: int, rows: list[Row]) -> EncodedBitext:
    source_language = "+".join(config.source_languages or [UNKNOWN_LANGUAGE])
    target_languages = config.target_languages() or config.offered_targets() or [UNKNOWN_LANGUAGE]
    sources, targets = zip(*rows, strict=True)
    return EncodedBitext(
        Pair(source_language, target_languages[language_id]),
        1.0,
        Marks(language_id=language_id),
        pa.chunked_array([sources], pa.list_(pa.int32())),
        pa.chunked_array([targets], pa.list_(pa.int32())),
        np.arange(len(rows)),
        np.array(list(map(len, sources)), dtype=np.uint16),
        np.array(list(map(len, targets)), dtype=np.uint16),
    )
