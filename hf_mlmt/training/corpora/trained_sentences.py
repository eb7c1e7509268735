"""A record, beside a model, of the pairs that it was trained on, so that they are never scored as held out."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from hf_mlmt.data.filters.held_out import next_in_line, pair_keys, was_trained_on
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.versions import FORMAT_VERSION, is_ours, read_json, write_json
from hf_mlmt.training.corpora.parent_data import data_of

FILE = "trained.json"  # the pairs that would be the first to be held out
KEYS = "trained.safetensors"  # a hash of every pair


def record_trained(folder: Path, train: Split | None, parent: str | None) -> None:
    """Record the pairs that a model, or its parent, was trained on."""
    if first := sorted({*(next_in_line(train) if train else []), *(_next_in_line(parent) if parent else [])}):
        write_json(folder / FILE, {"next_in_line": first})
    keys = _keys_of(train) if parent is None else np.union1d(_keys_of(train), trained_keys(parent))
    if len(keys):
        with atomic(folder / KEYS) as partial:
            save_file({"keys": keys}, partial, {"hf_mlmt": json.dumps({"format_version": FORMAT_VERSION})})


def trained_keys(model: str) -> np.ndarray:
    """Return the sorted keys of the pairs that a model was trained on, as far as they are recorded or can be read."""
    if not (file := _run_folder(model) / KEYS).is_file():
        corpus = data_of(model)
        return _keys_of(corpus["train"] if corpus else None)
    try:
        return load_file(file)["keys"]
    except (SafetensorError, KeyError):
        raise UserError(f"{file} is damaged. Delete it, and the model's data is read in its place.") from None


def refuse_if_trained(model: str, dev: Split) -> None:
    """Refuse a dev split that was just held out of text which the model was trained on."""
    recorded = _next_in_line(model)
    if used := next((bitext for bitext in dev.bitexts if was_trained_on(bitext, recorded)), None):
        raise UserError(
            f"{used.sentences.name} has no dev split, and {model} was trained on the sentences that would be held out "
            "as one. Give the dev text that the training had."
        )


def _keys_of(train: Split | None) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, np.uint64), *map(pair_keys, train.bitexts if train else ())]))


def _next_in_line(model: str) -> list[int]:
    file = _run_folder(model) / FILE
    return read_json(file)["next_in_line"] if is_ours(file) else []


def _run_folder(model: str) -> Path:
    return Path(model).parent.parent if Path(model).parent.name == "checkpoints" else Path(model)
