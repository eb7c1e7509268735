"""Running a text encoder's frozen layers, so that a sentence's states depend on nothing but the sentence."""

import copy
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn

from hf_mlmt.model.network.stacks import Encoder
from hf_mlmt.model.threads import MOST_THREADS, worker_pool
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.fingerprints import weights_fingerprint
from hf_mlmt.training.states.store import STORED_TYPE

TOKENS_PER_BLOCK = 512
ROWS_PER_CHECKSUM = 4096


def sentence_keys(subword_keys: np.ndarray, sentences: Iterable[Sequence[int]]) -> np.ndarray:
    """Return a 64-bit hash of each sentence, given a number for each subword."""
    hashes = bytearray()
    for ids in sentences:
        hashes += hashlib.blake2b(subword_keys.take(ids).tobytes(), digest_size=8).digest()
    return np.frombuffer(hashes, np.int64)


class FrozenLayers:
    """The first layers of an encoder, which compute in the given type."""

    def __init__(self, encoder: Encoder, layers: int, dtype: torch.dtype) -> None:
        self.encoder = encoder
        self.layers = layers
        self.dtype = dtype

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the states, apart from the subwords' vectors."""
        encoder = self.encoder
        modules = [encoder.get_submodule(name) for name in ("positions", "embedding_norm")]
        modules += list(encoder.layers)[: self.layers]
        shape = encoder.shape
        settings = (shape.heads, shape.activation_function, shape.norm_eps, str(self.dtype))
        return digest([weights_fingerprint(module) for module in modules], settings)

    def keys(self, sentences: Iterable[Sequence[int]]) -> np.ndarray:
        """Return each sentence's key. It follows the subwords' vectors, so it survives a change of vocabulary."""
        return sentence_keys(self._checksums, sentences)

    @cached_property
    def _checksums(self) -> np.ndarray:
        table = self.encoder.embedding.of(0).weight.detach()
        checksums = []
        for rows in table.split(ROWS_PER_CHECKSUM):
            bits = rows.float().cpu().numpy().view(np.uint32)
            factors = np.random.RandomState(0).randint(2**64, size=bits.shape[1], dtype=np.uint64)
            checksums.append(bits @ factors)  # The sum wraps around.
        return np.concatenate(checksums)

    def states(self, sentences: Sequence[Sequence[int]], uses_threads: bool = False) -> Tensor:
        """Return `[tokens, width]` for sentences that are sorted by length."""
        blocks = list(_blocks(sentences))
        encoder = self._converted
        threads = torch.get_num_threads()

        def states_of(block: list[Sequence[int]]) -> Tensor:
            # A product's rounding may follow its shape. So all blocks of one sentence length have the same shape.
            filling = block[:1] * (_rows_per_block(len(block[0])) - len(block))
            ids = torch.from_numpy(np.array([*block, *filling], np.int64)).to(encoder.embedding.of(0).weight.device)
            with torch.inference_mode(), torch.autocast(ids.device.type, self.dtype, self.dtype != torch.float32):
                states = encoder.states_after(self.layers, ids)
            return states[: len(block)].flatten(0, 1).to("cpu", STORED_TYPE)

        if uses_threads and 1 < threads <= MOST_THREADS and encoder.embedding.of(0).weight.is_cpu:
            return torch.cat(list(worker_pool(threads, threads).map(states_of, blocks)))
        return torch.cat(list(map(states_of, blocks)))

    @cached_property
    def _converted(self) -> Encoder:
        """The encoder without dropout, and with its matrices converted once instead of for each block."""
        shared: dict[int, object] = {id(weight): weight for weight in self.encoder.parameters()}
        encoder = copy.deepcopy(self.encoder, shared | {id(self.encoder.stored_states): None}).eval()
        for layer in list(encoder.layers)[: self.layers]:
            for module in layer.modules():
                if isinstance(module, nn.Linear):
                    module.weight = nn.Parameter(module.weight.to(self.dtype), requires_grad=False)
        return encoder


def _rows_per_block(length: int) -> int:
    return max(1, TOKENS_PER_BLOCK // length)


def _blocks(sentences: Sequence[Sequence[int]]) -> Iterator[list[Sequence[int]]]:
    for length, group in groupby(sentences, len):
        rows = list(group)
        for start in range(0, len(rows), _rows_per_block(length)):
            yield rows[start : start + _rows_per_block(length)]
