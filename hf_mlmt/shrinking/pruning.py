"""Measuring a model's parts on some pairs' text, and cutting out those that the pairs need least."""

import logging
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np
from accelerate.utils import broadcast_object_list

from hf_mlmt.analysis.importance import gate_gradients
from hf_mlmt.analysis.parts.needs import worth_of
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.cutting import SIDES, Cut, cut_config, cut_model, layer_weights
from hf_mlmt.data.batching.encoded import Example, collate
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import processes
from hf_mlmt.model.checking.confidence import CONFIDENCE
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.shrinking.choosing import Worth, choose, share_alone, with_parts_by
from hf_mlmt.shrinking.controls import magnitudes, random_worth
from hf_mlmt.shrinking.refitting import refit
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)

# In target tokens, which several pairs divide between them.
MEASURED_TOKENS = 8000
FEWEST_MEASURED_TOKENS = 4000  # of each pair
REFITTED_TOKENS = 16_000
DRAWN_SENTENCES = 2000  # of each pair
LENGTH_QUANTILE = 0.95  # The longest sentences would fill the one batch of the refitting with padding.


def pruned(whole: Checkpoint, train: Split, request: Recipe) -> tuple[Checkpoint, dict[str, Any]]:
    """Return the model that healing starts from, and a description of the cut. All processes must call this."""
    config = whole.config
    keep = request.model.keep or 1
    whole.model.to(processes().device)
    translator = Translator(whole)
    examples = {pair: _sample(translator, train.of(pair), request) for pair in train.pairs}

    log.info("Measuring the heads, the feed-forward units and the layers.")
    tokens = max(FEWEST_MEASURED_TOKENS, MEASURED_TOKENS // len(examples))
    worth = {pair: _measured(translator, _first(sample, tokens)) for pair, sample in examples.items()}
    # A part is worth as much as it is to the pair that needs it most.
    joint = {kind: np.max([of_pair[kind] for of_pair in worth.values()], axis=0) for kind in worth[train.pairs[0]]}
    cut = choose(config, joint, keep)
    if request.model.cut_by == "magnitude":
        cut = with_parts_by(config, magnitudes(whole.model), cut)
    elif request.model.cut_by == "random":
        cut = with_parts_by(config, random_worth(config, request.training.seed), cut)
    [cut] = broadcast_object_list([cut])  # The processes may have rounded differently.

    small = cut_model(whole.model, cut)
    vars(small.generation_config).pop(CONFIDENCE, None)  # It was fitted to the whole model's translations.
    if not config.sharing_plan().routes:
        log.info("Refitting what stays to the whole model.")
        rows = [row for sample in examples.values() for row in _first(sample, REFITTED_TOKENS // len(examples))]
        refit(small, whole.model, cut, collate(rows, config.pad_token_id))
    return Checkpoint(small.cpu(), whole.tokenizer), _described(config, cut, worth, keep)


def _sample(translator: Translator, split: Split, request: Recipe) -> list[Example]:
    """Draw some of one pair's sentences, in a random order."""
    (pair,) = split.pairs
    positions = np.random.RandomState(request.training.seed).permutation(len(split))[:DRAWN_SENTENCES]
    examples = translator.examples(pair, *split.texts(positions))
    limit = min(request.data.max_length, translator.checkpoint.config.max_position_embeddings)
    longest = min(limit, np.quantile([example.length for example in examples], LENGTH_QUANTILE))
    sample = [example for example in examples if example.length <= longest]
    if not sample:
        raise UserError(f"No train sentence of {pair} is within data.max_length, which is {limit} tokens.")
    return sample


def _first(examples: list[Example], tokens: int) -> list[Example]:
    """Return the first examples, up to the one with which they have so many target tokens."""
    totals = np.cumsum([len(example.target) for example in examples])
    return examples[: 1 + np.searchsorted(totals, tokens)]


def _measured(translator: Translator, examples: list[Example]) -> Worth:
    gradients = gate_gradients(translator, examples, smoothing=None)
    return worth_of({kind: by_sentence.sum(0) for kind, by_sentence in gradients.heads.items()} | gradients.others)


def _described(config: MlmtConfig, cut: Cut, worth: Mapping[Pair, Worth], keep: float) -> dict[str, Any]:
    """Say what a cut keeps, with layers counted from 1, and what share would do for each of several pairs alone."""
    stacks = {}
    for side in SIDES:
        shape = config.stack(side)
        stacks[side] = {
            "layers": [layer.number + 1 for layer in cut[side]],
            "of_layers": len(shape.layers),
            "heads": len(cut[side][0].self_attention),
            "of_heads": shape.heads,
            "units": round(fmean(len(layer.units) for layer in cut[side])),
            "of_units": round(fmean(layer.ffn_dim for layer in shape.layers)),
        }
    alone = {str(pair): share_alone(config, of_pair, cut, keep) for pair, of_pair in worth.items() if len(worth) > 1}
    return {"kept": layer_weights(cut_config(config, cut)) / layer_weights(config), "stacks": stacks, "alone": alone}
