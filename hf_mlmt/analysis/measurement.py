"""Sampling one pair's sentences until its head scores are reliable."""

import json
import logging
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from hf_mlmt.analysis.agreement import flattened, spearman
from hf_mlmt.analysis.importance import Scores, normalized, sentence_gradients
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.versions import FORMAT_VERSION
from hf_mlmt.translation.translator import KINDS, Translator

log = logging.getLogger(__name__)

BLOCKS, HALVINGS = 100, 50
FIRST_ROUND, GROWTH, LARGEST_ROUND = 200, 0.5, 5000
MOST_SENTENCES = 100_000


@dataclass(frozen=True)
class Sampling:
    sentences: int | None = None  # exactly so many; otherwise until `reliability`, or MOST_SENTENCES
    reliability: float = 0.98
    label_smoothing: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Measurement:
    """The sentences are dealt into blocks, and each block's sum is kept: enough to resample, and small."""

    blocks: Scores  # [blocks, layers, heads]
    sentences: int

    def scores(self) -> Scores:
        """Return the normalised scores of the whole sample."""
        return normalized({kind: sums.sum(0) for kind, sums in self.blocks.items()})

    def resampled(self, count: int, rng: np.random.RandomState) -> Scores:
        """Return the scores of bootstrap samples of the blocks, as `[count, layers, heads]`."""
        return self._weighted(rng.multinomial(len(self), np.full(len(self), 1 / len(self)), size=count))

    def reliability(self, component: str) -> float | None:
        """Return the mean Spearman correlation between the scores of two random halves of the sample."""
        if len(self) < 2:
            return None
        rng = np.random.RandomState(0)
        first = np.stack([rng.permutation(len(self)) < len(self) // 2 for _ in range(HALVINGS)])
        halves = flattened(self._weighted(np.stack([first, ~first], axis=1)), component)
        return float(spearman(halves)[:, 0, 1].mean())

    def least_reliability(self) -> float:
        """Return the lower of the encoder's and the decoder's reliability."""
        return min(self.reliability(component) or 0.0 for component in ("encoder", "decoder"))

    def __len__(self) -> int:
        return len(self.blocks["encoder"])

    def _weighted(self, weights: np.ndarray) -> Scores:
        return normalized({kind: np.tensordot(weights, sums, 1) for kind, sums in self.blocks.items()})


def measure(translator: Translator, split: Split, sampling: Sampling) -> Measurement:
    """Measure the one pair that a split holds."""
    (pair,) = split.pairs
    # Seeded by the pair, so that pairs of a multi-way corpus do not agree through having the same sentences.
    left = np.random.RandomState([sampling.seed, zlib.crc32(str(pair).encode())]).permutation(len(split))
    sums = {kind: np.zeros((BLOCKS, *shape)) for kind, shape in translator.head_shapes().items()}
    most, limit = sampling.sentences or MOST_SENTENCES, translator.checkpoint.config.max_position_embeddings
    done, too_long, result = 0, 0, None
    while len(left) and done < most:
        size = LARGEST_ROUND if sampling.sentences else min(LARGEST_ROUND, max(FIRST_ROUND, round(done * GROWTH)))
        positions, left = np.split(left, [min(size, most - done)])
        sources, targets = split.texts(positions)
        examples = [example for example in translator.examples(pair, sources, targets) if example.length <= limit]
        too_long += len(positions) - len(examples)
        if not examples:
            continue
        for kind, gradients in sentence_gradients(translator, examples, sampling.label_smoothing).items():
            np.add.at(sums[kind], (done + np.arange(len(examples))) % BLOCKS, gradients)
        done += len(examples)
        result = Measurement({kind: blocks[:done].copy() for kind, blocks in sums.items()}, done)
        if not sampling.sentences and result.least_reliability() >= sampling.reliability:
            break
    if result is None:
        raise UserError(f"Every sentence of {pair} has more than the {limit} tokens that the model takes.")
    if too_long:
        log.warning(f"{pair}: passed over {too_long} sentences with more than the {limit} tokens that the model takes.")
    return result


def save_measurement(measurement: Measurement, key: str, path: Path) -> None:
    """Write a measurement with the key of its request."""
    facts = {"format_version": FORMAT_VERSION, "key": key, "sentences": measurement.sentences}
    with atomic(path) as partial:
        save_file(measurement.blocks, partial, {"hf_mlmt": json.dumps(facts)})


def load_measurement(path: Path, key: str) -> Measurement | None:
    """Return a stored measurement, unless it is missing, is damaged, or answers another request than `key`."""
    try:
        with safe_open(path, "numpy") as file:
            facts = json.loads(file.metadata()["hf_mlmt"])
            blocks = {kind: file.get_tensor(kind) for kind in KINDS}
    except (OSError, SafetensorError):
        return None
    return Measurement(blocks, facts["sentences"]) if facts["key"] == key else None
