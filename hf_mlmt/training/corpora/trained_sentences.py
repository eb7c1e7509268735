"""A record, beside a model, of the sentence pairs that it was trained on, so that they are never scored as held out."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from hf_mlmt.data.filters.held_out import next_in_line, pair_keys, was_trained_on
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.resume_points import run_of
from hf_mlmt.storage.versions import FORMAT_VERSION, is_ours, read_json, write_json
from hf_mlmt.training.corpora.parent_data import data_of

FIRST_TO_HOLD_OUT = "trained.json"  # the sentence pairs that would be the first to be held out as dev
KEYS = "trained.safetensors"  # a hash of every sentence pair


def record_trained(folder: Path, train: Split | None, parent: str | None) -> None:
    """Record the sentence pairs that a model, or its parent, was trained on."""
    first_to_hold_out = set(next_in_line(train) if train else [])
    keys = _keys_of(train)
    if parent is not None:
        first_to_hold_out.update(_first_to_hold_out(parent))
        keys = np.union1d(keys, trained_keys(parent))
    if first_to_hold_out:
        write_json(folder / FIRST_TO_HOLD_OUT, {"next_in_line": sorted(first_to_hold_out)})
    if len(keys):
        with atomic(folder / KEYS) as partial:
            save_file({"keys": keys}, partial, {"hf_mlmt": json.dumps({"format_version": FORMAT_VERSION})})


def trained_keys(model: str) -> np.ndarray:
    """Return the sorted keys of what a model was trained on, as far as that is recorded or can still be read."""
    file = run_of(model) / KEYS
    if not file.is_file():
        corpus = data_of(model)
        return _keys_of(corpus["train"] if corpus else None)
    try:
        return load_file(file)["keys"]
    except (SafetensorError, KeyError):
        raise UserError(f"{file} is damaged. Delete it, and the model's data is read in its place.") from None


def refuse_if_trained(model: str, dev: Split) -> None:
    """Refuse a dev split that was just held out of text which the model was trained on."""
    recorded = _first_to_hold_out(model)
    for bitext in dev.bitexts:
        if was_trained_on(bitext, recorded):
            raise UserError(
                f"{bitext.sentences.name} has no dev split, and {model} was trained on the sentences that would be "
                "held out as one. Give the dev text that the training had."
            )


def _keys_of(train: Split | None) -> np.ndarray:
    keys = [pair_keys(bitext) for bitext in train.bitexts] if train else []
    return np.unique(np.concatenate([np.empty(0, np.uint64), *keys]))


def _first_to_hold_out(model: str) -> list[int]:
    file = run_of(model) / FIRST_TO_HOLD_OUT
    return read_json(file)["next_in_line"] if is_ours(file) else []
