"""The agreement that a model with random weights shows, which comes from the text and the architecture alone."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from hf_mlmt.analysis.findings import Criteria, Summary, mean_agreements
from hf_mlmt.analysis.measurement import Measurement, Sampling, measure
from hf_mlmt.checkpoints.building import random_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.data.split import Split
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.translator import Translator

MOST_SENTENCES = 300  # of each pair


def untrained_agreement(
    translator: Translator, split: Split, measured: Mapping[Pair, Measurement], sampling: Sampling, criteria: Criteria
) -> list[Summary]:
    """Return the mean agreements of a model of the same shape that was never trained."""
    if len(measured) < 2:
        return []
    model = translator.checkpoint.model
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(sampling.seed)
        untrained = random_model(model.config.changed()).to(model.device).eval()
    untrained_translator = replace(translator, checkpoint=Checkpoint(untrained, translator.checkpoint.tokenizer))

    measurements = {}
    for pair, trained in measured.items():
        sample = replace(sampling, sentences=min(trained.sentences, MOST_SENTENCES))
        measurements[pair] = measure(untrained_translator, split.of(pair), sample)
    return mean_agreements(measurements, criteria)
