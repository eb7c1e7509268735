"""Sampling one pair's sentences until its head scores are reliable."""

import json
import logging
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from hf_mlmt.analysis.agreement import flattened, spearman
from hf_mlmt.analysis.importance import Scores, gate_gradients, normalized
from hf_mlmt.analysis.parts.gates import part_shapes
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.versions import FORMAT_VERSION
from hf_mlmt.translation.translator import KINDS, Translator

log = logging.getLogger(__name__)

BLOCKS = 100
HALVINGS = 50  # the random splits over which reliability is averaged

# In sentences of one pair. A round adds GROWTH times what has been measured so far.
FIRST_ROUND = 200
LARGEST_ROUND = 5000
MOST_SENTENCES = 100_000
GROWTH = 0.5


@dataclass(frozen=True)
class Sampling:
    """How many of a pair's sentences are measured."""

    sentences: int | None = None  # By default the sample grows until it reaches `reliability` or MOST_SENTENCES.
    reliability: float = 0.98
    label_smoothing: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Measurement:
    """One pair's gradients. The sentences are dealt into blocks, whose sums are small and enough for resampling."""

    blocks: Scores  # [blocks, layers, heads]
    sentences: int
    # The sums for units and layers, as `[layers, gates]`. A stored analysis may have measured only the heads.
    others: Scores = field(default_factory=dict)

    def importance(self) -> Scores:
        """Return every gate's mean absolute gradient. Unlike `scores`, these can be compared between layers."""
        sums = {kind: blocks.sum(0) for kind, blocks in self.blocks.items()} | self.others
        return {kind: total / self.sentences for kind, total in sums.items()}

    def scores(self) -> Scores:
        """Return the normalised scores of the whole sample."""
        return normalized({kind: sums.sum(0) for kind, sums in self.blocks.items()})

    def resampled(self, count: int, rng: np.random.RandomState) -> Scores:
        """Return the scores of bootstrap samples of the blocks, as `[count, layers, heads]`."""
        equal_chances = np.full(len(self), 1 / len(self))
        return self._weighted(rng.multinomial(len(self), equal_chances, size=count))

    def reliability(self, component: str) -> float | None:
        """Return the mean Spearman correlation between the scores of two random halves of the sample."""
        if len(self) < 2:
            return None
        rng = np.random.RandomState(0)
        in_first_half = np.stack([rng.permutation(len(self)) < len(self) // 2 for _ in range(HALVINGS)])
        in_half = np.stack([in_first_half, ~in_first_half], axis=1)  # [halvings, 2, blocks]
        halves = flattened(self._weighted(in_half), component)
        return float(spearman(halves)[:, 0, 1].mean())

    def least_reliability(self) -> float:
        """Return the lower of the encoder's and the decoder's reliability."""
        return min(self.reliability(component) or 0.0 for component in ("encoder", "decoder"))

    def __len__(self) -> int:
        return len(self.blocks["encoder"])

    def _weighted(self, weights: np.ndarray) -> Scores:
        """Return the scores of samples in which each block counts as often as `[..., blocks]` weights say."""
        return normalized({kind: np.tensordot(weights, sums, 1) for kind, sums in self.blocks.items()})


def measure(translator: Translator, split: Split, sampling: Sampling) -> Measurement:
    """Measure the one pair that a split holds, in rounds, until the sample is large enough."""
    (pair,) = split.pairs
    # The seed depends on the pair, so that pairs of a multi-way corpus do not agree through having the same sentences.
    rng = np.random.RandomState([sampling.seed, zlib.crc32(str(pair).encode())])
    waiting = rng.permutation(len(split))
    most_sentences = sampling.sentences or MOST_SENTENCES
    most_tokens = translator.checkpoint.config.max_position_embeddings

    sums = {kind: np.zeros((BLOCKS, *shape)) for kind, shape in translator.head_shapes().items()}
    others = {kind: np.zeros(shape) for kind, shape in part_shapes(translator.checkpoint.config).items()}
    done = 0
    too_long = 0
    measurement = None
    while len(waiting) and done < most_sentences:
        size = min(_round_size(done, sampling), most_sentences - done)
        positions, waiting = np.split(waiting, [size])
        sources, targets = split.texts(positions)
        examples = [example for example in translator.examples(pair, sources, targets) if example.length <= most_tokens]
        too_long += len(positions) - len(examples)
        if not examples:
            continue

        block_of_sentence = (done + np.arange(len(examples))) % BLOCKS
        gradients = gate_gradients(translator, examples, sampling.label_smoothing)
        for kind, by_sentence in gradients.heads.items():
            np.add.at(sums[kind], block_of_sentence, by_sentence)
        others = {kind: total + gradients.others[kind] for kind, total in others.items()}
        done += len(examples)
        measurement = Measurement({kind: blocks[:done].copy() for kind, blocks in sums.items()}, done, others)
        if not sampling.sentences and measurement.least_reliability() >= sampling.reliability:
            break

    over_limit = f"more than the {most_tokens} tokens that the model takes"
    if measurement is None:
        raise UserError(f"Every sentence of {pair} has {over_limit}.")
    if too_long:
        log.warning(f"{pair}: passed over {too_long} sentences with {over_limit}.")
    return measurement


def _round_size(done: int, sampling: Sampling) -> int:
    """Return how many sentences to measure before the reliability is checked again."""
    if sampling.sentences:
        return LARGEST_ROUND
    return min(LARGEST_ROUND, max(FIRST_ROUND, round(done * GROWTH)))


def save_measurement(measurement: Measurement, key: str, path: Path) -> None:
    """Write a measurement with the key of its request."""
    facts = {"format_version": FORMAT_VERSION, "key": key, "sentences": measurement.sentences}
    with atomic(path) as partial:
        save_file(measurement.blocks | measurement.others, partial, {"hf_mlmt": json.dumps(facts)})


def load_measurement(path: Path, key: str) -> Measurement | None:
    """Return a stored measurement, unless it is missing, is damaged, or answers another request than `key`."""
    try:
        with safe_open(path, "numpy") as file:
            facts = json.loads(file.metadata()["hf_mlmt"])
            tensors = {kind: file.get_tensor(kind) for kind in file.keys()}  # noqa: SIM118 (it is no dict)
    except (OSError, SafetensorError):
        return None
    blocks = {kind: tensors.pop(kind) for kind in KINDS}
    return Measurement(blocks, facts["sentences"], tensors) if facts["key"] == key else None
