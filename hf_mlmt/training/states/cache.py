"""Filling the store with the states that a run will use, and having the model read them from there."""

import logging
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from accelerate.utils import gather_object
from torch import Tensor
from tqdm.auto import tqdm

from hf_mlmt.checkpoints.text_encoder.freezing import constant_layers
from hf_mlmt.data.batching.batches import cut
from hf_mlmt.data.cache import BATCH_ROWS, cache_path
from hf_mlmt.hardware import gibibytes, processes
from hf_mlmt.model.network.stacks import StoredStates
from hf_mlmt.training.inputs.stream import Feed
from hf_mlmt.training.setup import Setup
from hf_mlmt.training.states.frozen import FrozenLayers
from hf_mlmt.training.states.store import STORED_TYPE, StateStore

log = logging.getLogger(__name__)

TOKENS_PER_FILE = 50_000  # A run that is killed loses at most these, which take two cores about ten seconds.
MODELS_ON_DISK = 4  # The disk must also hold the result, two checkpoints and the one that is being written.


@dataclass(frozen=True)
class _Sentences:
    """Sources that are read only when they are needed, since there may be millions."""

    count: int
    at: Callable[[np.ndarray], Sequence[Sequence[int]]]  # gives those at some positions


class States:
    """A trainer's way to its stored states. They are prepared when they are first needed."""

    def __init__(self) -> None:
        self.lacks_room = False
        self._cache: StateCache | None = None
        self._filled_for: list[int | None] = []

    @contextmanager
    def in_use(self, setup: Setup, steps: int | None) -> Iterator[None]:
        """Have the model read stored states inside the block, if the run has any. Every process must call this.

        Args:
            steps: The most that the run may make, if that is known.
        """
        layers = constant_layers(setup.checkpoint.model.encoder) if setup.args.cache_states else 0
        if layers and not self.lacks_room and (self._cache is None or steps not in self._filled_for):
            self._cache = self._cache or StateCache(setup, layers)
            self.lacks_room = not self._cache.fill(steps)
            self._filled_for.append(steps)
        with self._cache.in_use() if self._cache and not self.lacks_room else nullcontext():
            yield

    def as_settings(self) -> dict[str, bool]:
        """Return what a run must record, so that it computes its states in the same way when it is resumed."""
        return {"training.cache_states": False} if self.lacks_room else {}


class StateCache:
    """The stored states of one training's frozen layers."""

    def __init__(self, setup: Setup, layers: int) -> None:
        self.setup = setup
        self.encoder = setup.checkpoint.model.encoder
        self.frozen = FrozenLayers(self.encoder, layers, getattr(torch, setup.args.chosen_precision))
        self.store = StateStore(cache_path(f"states-{self.frozen.fingerprint}"))

    def fill(self, steps: int | None) -> bool:
        """Encode what is missing of dev and of the text that so many steps draw. Every process must call this.

        Returns:
            Whether the disk has room for that. Otherwise nothing is written.
        """
        sentences = self._used_sentences(steps)
        keys, lengths = self._keys_and_lengths(sentences)
        peers = processes()
        missing = self._missing(keys, lengths)
        if not self._has_room(int(lengths[missing].sum())):
            return False
        # First the processes share the work. On a machine with a disk of its own, they then find the rest missing.
        self._encode(sentences, keys, lengths, missing[keys[missing] % peers.num_processes == peers.process_index])
        peers.wait_for_everyone()
        self.store.refresh()
        self._encode(sentences, keys, lengths, self._missing(keys, lengths))
        self.store.refresh()
        return True

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Have the model read its states from the store inside the block."""
        earlier = self.encoder.stored_states
        self.encoder.stored_states = StoredStates(self.frozen.layers, self._of_rows)
        try:
            yield
        finally:
            self.encoder.stored_states = earlier

    def _of_rows(self, ids: Tensor, keep: Tensor | None) -> Tensor:
        lengths = [ids.shape[1]] * len(ids) if keep is None else keep.sum(1).tolist()
        rows = [row[:length] for row, length in zip(ids.cpu().numpy(), lengths, strict=True)]
        padded = torch.zeros(*ids.shape, self.encoder.shape.d_model, dtype=STORED_TYPE)
        missing = sorted(self.store.read_into(padded, self.frozen.keys(rows), lengths), key=lengths.__getitem__)
        if missing:
            states = self.frozen.states([rows[row] for row in missing])
            for row, own_states in zip(missing, states.split([lengths[row] for row in missing]), strict=True):
                padded[row, : lengths[row]] = own_states
        return padded.to(ids.device)

    def _used_sentences(self, steps: int | None) -> _Sentences:
        """Return the sources of the training batches as the model will get them, and then those of dev."""
        setup = self.setup
        feed = Feed.of(setup.batch_plan(), setup.checkpoint, setup.args)
        drawn = _drawn(feed, None if steps is None else steps * setup.args.batches_per_step)
        dev = [example.source for examples in setup.data.dev_set.values() for example in examples]

        def at(positions: np.ndarray) -> list[Sequence[int]]:
            train = iter(feed.sources(drawn[positions[positions < len(drawn)]]))
            return [next(train) if place < len(drawn) else dev[place - len(drawn)] for place in positions.tolist()]

        return _Sentences(len(drawn) + len(dev), at)

    def _keys_and_lengths(self, sentences: _Sentences) -> tuple[np.ndarray, np.ndarray]:
        keys = np.empty(sentences.count, np.int64)
        lengths = np.empty(sentences.count, np.int32)
        for start in range(0, sentences.count, BATCH_ROWS):
            positions = np.arange(start, min(start + BATCH_ROWS, sentences.count))
            rows = sentences.at(positions)
            keys[positions] = self.frozen.keys(rows)
            lengths[positions] = list(map(len, rows))
        return keys, lengths

    def _missing(self, keys: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the position of each distinct sentence that is not stored, the shortest first."""
        _, distinct = np.unique(keys, return_index=True)
        missing = distinct[~self.store.has(keys[distinct])]
        return missing[np.argsort(lengths[missing], kind="stable")]

    def _has_room(self, tokens: int) -> bool:
        needed = tokens * self.encoder.shape.d_model * STORED_TYPE.itemsize
        reserved = MODELS_ON_DISK * sum(weight.nbytes for weight in self.setup.model.parameters())
        self.store.folder.mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(self.store.folder).free
        has_room = all(gather_object([needed == 0 or needed + reserved <= free]))
        if needed and self.setup.args.should_log:
            size = f"The encoder's states for {tokens:,} tokens take {gibibytes(needed)} in {self.store.folder}"
            if has_room:
                log.info(f"{size}. Later runs use them too, and the folder may be deleted when none is running.")
            else:
                log.warning(f"{size}, where {gibibytes(free)} are free. So each step computes them, which is slower.")
        return has_room

    def _encode(self, sentences: _Sentences, keys: np.ndarray, lengths: np.ndarray, positions: np.ndarray) -> None:
        args = self.setup.args
        bar = tqdm(
            desc="Encoding",
            total=int(lengths[positions].sum()),
            unit=" tokens",
            unit_scale=True,
            disable=args.disable_tqdm or not args.should_log or not len(positions),
            mininterval=0.5 if sys.stderr.isatty() else 60,
        )
        with bar:
            for run in cut(lengths[positions], TOKENS_PER_FILE):
                part = positions[run]
                states = self.frozen.states(sentences.at(part), uses_threads=True)
                self.store.write(keys[part], lengths[part], states)
                bar.update(len(states))


def _drawn(feed: Feed, batches: int | None) -> np.ndarray:
    """Return the sentence pairs that so many batches may draw in any phase of a run, as one batch of the plan."""
    sizes = [len(bitext) for bitext in feed.plan.bitexts]
    starts = np.cumsum([0, *sizes])
    is_drawn = np.full(starts[-1], batches is None)
    left = 0 if batches is None else len(is_drawn)
    for plan in feed.plans():
        for batch in islice(plan, batches) if left else ():
            places = np.unique(starts[batch[:, 0]] + batch[:, 1])
            left -= int(np.count_nonzero(~is_drawn[places]))
            is_drawn[places] = True
            if not left:
                break
    places = np.flatnonzero(is_drawn)
    indices = np.searchsorted(starts, places, side="right") - 1
    return np.stack([indices, places - starts[indices]], axis=1)
