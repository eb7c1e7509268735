"""Recognising a model by its weights, wherever it is stored and whatever they are called."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.storage.digests import bytes_digest, digest
from hf_mlmt.storage.versions import read_versioned

# The fields of a config that change nothing in an export.
_NO_PART_OF_THE_MODEL = (
    "transformers_version",
    "language_spellings",
    "auto_map",
    "custom_pipelines",
    "architectures",
    "dtype",
)
# Some exports were made before these fields existed.
_LEFT_OUT_IF_UNSET = ("plain_punctuation", "length_ratio", "trained_pairs", "before_tag", "encoder_family")


@dataclass(frozen=True)
class Fingerprint:
    """What identifies a model's weights, also in files of format version 1."""

    current: str
    load_as_stored: Callable[[], nn.Module]  # version 1 hashed a stock model without converting it

    def as_recorded(self, recorded: str | None) -> str:
        """Return what a file has recorded if that is of these weights, and else their current fingerprint."""
        if recorded and recorded != self.current and recorded == _version_1_fingerprint(self.load_as_stored()):
            return recorded
        return self.current


def weights_fingerprint(model: nn.Module) -> str:
    """Return a hash of the weights' values, which depends on neither their names nor their order."""
    return digest(sorted(bytes_digest(_bytes_of(weight)) for weight in model.state_dict().values()))


def export_fingerprint(model: nn.Module, config: MlmtConfig, text_settings: Sequence[object]) -> str:
    """Return a hash of all that an export is made from. `text_settings` are the vocabulary and the search's."""
    return digest(weights_fingerprint(model), _decisive(config.to_diff_dict()), *text_settings)


def is_export_of(marker: Path, model: nn.Module, config: MlmtConfig, text_settings: Sequence[object]) -> bool:
    """Return whether an export of any format version was made from this model.

    Its fingerprint is a hash of the config as that was written then, which the export has kept.
    """
    version, facts = read_versioned(marker)
    if "config" not in facts:  # the export was cut short
        return False
    stored_config = facts["config"]
    migrated = MlmtConfig.from_dict(dict(stored_config))
    if _decisive(migrated.to_diff_dict()) != _decisive(config.to_diff_dict()):
        return False
    if version == 1:
        hashed = (_version_1_fingerprint(model), stored_config | {"transformers_version": None})
    else:
        hashed = (weights_fingerprint(model), _decisive(stored_config))
    return facts["checkpoint"] == digest(*hashed, *text_settings)


def _decisive(config: Mapping[str, Any]) -> dict[str, Any]:
    left_out = {*_NO_PART_OF_THE_MODEL, *(name for name in _LEFT_OUT_IF_UNSET if config.get(name) is None)}
    return {name: value for name, value in config.items() if name not in left_out}


def _version_1_fingerprint(model: nn.Module) -> str:
    """Return the hash that format version 1 recorded, of the weights in the order of their stored names."""
    hashed = hashlib.sha256()
    for _, weight in sorted(model.state_dict().items()):
        hashed.update(_bytes_of(weight))
    return hashed.hexdigest()[:32]


def _bytes_of(weight: Tensor) -> memoryview:
    return weight.cpu().contiguous().flatten().view(torch.uint8).numpy().data
