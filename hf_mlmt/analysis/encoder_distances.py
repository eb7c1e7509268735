"""How far apart a text encoder puts two languages, going by the mean of its middle layer's states on their text."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.text_encoder.xlm_r import has_read
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split
from hf_mlmt.hardware import has_fast_bfloat16
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.training.states.frozen import FrozenLayers

SENTENCES = 100  # of each language
MEASURED_FAMILY = "xlm-roberta"


def are_reliable(encoder: Checkpoint, focus: Pair) -> bool:
    """Return whether this is a case in which the distances are known to rank helpers well."""
    return encoder.config.family == MEASURED_FAMILY and all(map(has_read, focus))


def language_vectors(encoder: Checkpoint, split: Split) -> dict[str, np.ndarray]:
    """Return the mean state of each language on a side of the split that has several."""
    texts = _samples(split)
    longest = encoder.config.max_position_embeddings
    rows = []
    for index, lines in enumerate(texts.values()):
        rows += [(ids, index) for ids in encoder.tokenizer(list(lines), truncation=True, max_length=longest).input_ids]
    rows.sort(key=lambda row: len(row[0]))
    dtype = torch.bfloat16 if has_fast_bfloat16(encoder.model.device) else torch.float32
    layers = FrozenLayers(encoder.model.encoder, (encoder.config.encoder_layers + 1) // 2, dtype)
    states = layers.states([ids for ids, _ in rows], uses_threads=True).float()
    language_of_state = torch.tensor([index for ids, index in rows for _ in ids])
    # Each feature is standardised, since a few are far larger than the rest.
    deviation, mean = torch.std_mean(states, dim=0)
    vectors = {}
    for index, language in enumerate(texts):
        vector = (states[language_of_state == index].mean(0) - mean) / deviation
        vectors[language] = vector.nan_to_num().numpy()
    return vectors


def _samples(split: Split) -> Mapping[str, Sequence[str]]:
    pairs = [pair for pair in split.pairs if len(split.of(pair))]
    samples: dict[str, list[str]] = {}
    for pair in pairs:
        part = split.of(pair)
        for side, lines in enumerate(part.texts(spread(len(part), min(SENTENCES, len(part))))):
            is_compared = any(other[side] != pair[side] for other in pairs)
            if is_compared and len(lines) > len(samples.get(pair[side], ())):
                samples[pair[side]] = lines
    return samples
