"""Sentences' states on disk. Runs, trials and processes add files to one folder, and each reads all of them."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.digests import bytes_digest

STORED_TYPE = torch.bfloat16


class StateStore:
    """Finds a sentence's states by its key. The files are memory-mapped, and only the keys are held in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names: set[str] = set()
        self._states: list[Tensor] = []  # `[tokens, width]` for each file
        # These have an entry for each sentence, in the order of the keys.
        self._keys = np.empty(0, np.int64)
        self._files = np.empty(0, np.int32)
        self._starts = np.empty(0, np.int32)
        self.refresh()

    def refresh(self) -> None:
        """Take in the files that have been written since the last look."""
        keys = [self._keys]
        files = [self._files]
        starts = [self._starts]
        for path in sorted(self.folder.glob("*.safetensors")):
            if path.name in self._names:
                continue
            try:
                tensors = load_file(path)
            except (SafetensorError, OSError):
                path.unlink(missing_ok=True)  # Its sentences are then encoded again.
                continue
            lengths = tensors["lengths"].numpy()
            keys.append(tensors["keys"].numpy())
            files.append(np.full(len(lengths), len(self._states), np.int32))
            starts.append((np.cumsum(lengths) - lengths).astype(np.int32))
            self._states.append(tensors["states"])
            self._names.add(path.name)
        self._keys, first = np.unique(np.concatenate(keys), return_index=True)
        self._files = np.concatenate(files)[first]
        self._starts = np.concatenate(starts)[first]

    def has(self, keys: np.ndarray) -> np.ndarray:
        """Return which of these sentences are stored."""
        return self._places(keys) >= 0

    def read_into(self, padded: Tensor, keys: np.ndarray, lengths: list[int]) -> list[int]:
        """Fill the rows of `[rows, length, width]` with their sentences' states, and list the rows that have none."""
        missing = []
        for row, place in enumerate(self._places(keys).tolist()):
            if place < 0:
                missing.append(row)
                continue
            start = self._starts.item(place)
            padded[row, : lengths[row]] = self._states[self._files.item(place)][start : start + lengths[row]]
        return missing

    def write(self, keys: np.ndarray, lengths: np.ndarray, states: Tensor) -> None:
        """Add a file, whole or not at all. `states` is `[tokens, width]`, one sentence after another."""
        tensors = {"keys": torch.tensor(keys), "lengths": torch.tensor(lengths, dtype=torch.int32), "states": states}
        name = f"{bytes_digest(keys.tobytes())}.safetensors"
        with atomic(self.folder / name) as partial:
            save_file(tensors, partial)

    def _places(self, keys: np.ndarray) -> np.ndarray:
        if not len(self._keys):
            return np.full(len(keys), -1)
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[places] == keys, places, -1)
