"""Defaults for a text encoder: the layers that are kept and trained, and the states that are stored."""

import math

from hf_mlmt.settings.defaults.batches import largest_batch
from hf_mlmt.settings.defaults.estimates import (
    Shape,
    constant_layers,
    cost_of_trained_layers,
    effective_passes,
    seconds_in_layers,
)
from hf_mlmt.settings.defaults.facts import Choice, Facts
from hf_mlmt.settings.defaults.rounding import two_digits

# Shares of the encoder's layers. Its last ones serve its own task, which is to restore words in their language.
KEPT_IF_FROZEN = 1 / 2
KEPT_IF_TRAINED = 2 / 3
KEPT_IF_BADLY_READ = 1 / 3
# Shares of the layers that are kept.
TRAINED_ON_CPU = 1 / 4
TRAINED_ON_ACCELERATOR = 1 / 2
TRAINED_IF_BADLY_READ = 1 / 2
# With two of its layers in training, a step on a CPU takes four times as long. So that pays only once more passes
# with a frozen encoder would not.
PASSES_FOR_TRAINING = 12
USUAL_DECODER = Shape(256, 0, 3, 0, 1024)
USUAL_BATCH = 2048
USUAL_SOFTMAX = 1500
ENCODER_RATE = 0.003
FROZEN_PHASE = 0.3
OWN_RANK = 16
OWN_LAYERS = 1 / 3
FEWEST_PASSES_TO_CACHE = 1.5
ENCODING_SHARE = 0.35  # of the minutes, which leaves about three passes over what was encoded


def kept_layers(facts: Facts) -> Choice:
    """Return how many of the text encoder's layers a new model keeps."""
    assert facts.encoder is not None
    least = facts.given.get("training.frozen_layers") or 1
    if facts.reads_most_sources_badly and facts.speed.on_cpu and _trains_encoder(facts):
        layers = round(KEPT_IF_BADLY_READ * facts.encoder.layers)
        reason = "The encoder must learn to read most of the sources, which it does best in its first layers."
    elif _trains_encoder(facts):
        layers = round(KEPT_IF_TRAINED * facts.encoder.layers)
        reason = "A text encoder's last layers are of little use for translating."
    else:
        layers = round(KEPT_IF_FROZEN * facts.encoder.layers)
        reason = "A text encoder's middle states translate as well as later ones, and are computed sooner."
    return Choice(min(max(layers, least), facts.encoder.layers), reason)


def frozen_layers(facts: Facts) -> Choice | None:
    """All of them on a CPU, but for the last quarter if the budget allows 12 passes with all frozen. On a GPU, half.

    If the encoder reads most sources badly, half on a CPU, and none on a GPU. None in a model that is shrunk.
    """
    if facts.encoder is None:
        return None
    layers = facts["model.encoder_layers"]
    if _is_kept_frozen(facts):
        return Choice(layers, "training.freeze leaves the encoder as it is.")
    if facts["model.keep"]:
        return Choice(0, "Every layer has been cut, and must heal.")
    if not _trains_encoder(facts):
        return Choice(layers, "Within this budget, more steps of the decoder gain more than training the encoder.")
    if facts.reads_most_sources_badly:
        trained = max(1, round(TRAINED_IF_BADLY_READ * layers)) if facts.speed.on_cpu else layers
        return Choice(layers - trained, "The encoder splits most of the sources into fragments, and must learn them.")
    share = TRAINED_ON_CPU if facts.speed.on_cpu else TRAINED_ON_ACCELERATOR
    return Choice(layers - max(1, round(share * layers)), "The budget allows training the encoder's last layers.")


def encoder_learning_rate(facts: Facts) -> Choice | None:
    """0.003, or 0.006 if it reads most sources badly."""
    if facts.encoder is None:
        return None
    if facts.reads_most_sources_badly:
        return Choice(2 * ENCODER_RATE, "The encoder has much to learn of these sources.")
    return Choice(ENCODER_RATE, "A higher rate would wear away what the encoder knows.")


def unfreeze_at(facts: Facts) -> Choice | None:
    """0.3 with a new decoder, and otherwise 0."""
    if facts.encoder is None:
        return None
    if facts.parent and facts.parent.is_loaded_whole:
        return Choice(0.0, "The decoder has been trained already.")
    return Choice(FROZEN_PHASE, "A new decoder learns its basics in quicker steps, and without disturbing the encoder.")


def cache_states(facts: Facts) -> Choice | None:
    """True on a CPU, unless the text is seen less than 1.5 times. It turns false if the disk has no room."""
    if facts.encoder is None:
        return None
    if not facts.speed.on_cpu or facts["training.torch_compile"]:
        return Choice(False, "Computing the states is about as quick as reading them would be.")
    passes = _passes_over_stored_states(facts) if facts["training.minutes"] else effective_passes(facts)
    if passes < FEWEST_PASSES_TO_CACHE:
        return Choice(False, "The text is seen only about once.")
    return Choice(True, "The text is seen several times.")


def encoded_tokens(facts: Facts) -> Choice | None:
    """With `minutes` as the only budget and stored states, what 35% of that time encodes. Otherwise 0."""
    if facts.encoder is None:
        return None
    if not (facts.is_timed and facts["training.cache_states"] and constant_layers(facts)):
        return Choice(0, "The budget sets no limit to the text.")
    reason = facts.speed.explained("Encoding more would leave too little time for training.")
    return Choice(max(1, round(two_digits(_encodable_tokens(facts)))), reason)


def plan(facts: Facts) -> Choice | None:
    """On a text encoder, differences of rank 16 in its last third for each source that it reads badly.

    If those are most of the sources, they train the shared layers instead. With a focus, only its sources count.
    """
    if facts.parent or not facts.badly_read or facts.reads_most_sources_badly or _is_kept_frozen(facts):
        return None
    layers = facts["model.encoder_layers"]
    owners = {f"from {source}": OWN_RANK for source in facts.badly_read}
    first = layers - max(1, round(OWN_LAYERS * layers)) + 1
    entries = {f"encoder.{layer}.*": owners for layer in range(first, layers + 1)}
    return Choice(entries, f"The encoder splits {', '.join(facts.badly_read)} into fragments, and must learn to read.")


def _is_kept_frozen(facts: Facts) -> bool:
    return facts["training.freeze"] in ("encoder", "old")


def _trains_encoder(facts: Facts) -> bool:
    if _is_kept_frozen(facts):
        return False
    if facts["training.lora_rank"] or not facts.speed.on_cpu or facts.reads_most_sources_badly:
        return True
    return _frozen_passes(facts) >= PASSES_FOR_TRAINING


def _frozen_passes(facts: Facts) -> float:
    """Return the passes that the budget would allow a usual decoder. The real one's size follows from the answer."""
    passes = [facts["training.epochs"]] if facts["training.epochs"] else []
    if facts["training.max_steps"]:
        batch_tokens = largest_batch(facts) * facts.batches_per_step  # The setting itself would ask for the shape.
        passes.append(facts["training.max_steps"] * batch_tokens / facts.corpus_tokens)
    if facts["training.minutes"]:
        passes.append(facts["training.minutes"] * _usual_tokens_per_minute(facts) / facts.corpus_tokens)
    return min(passes)


def _passes_over_stored_states(facts: Facts) -> float:
    """Return how often a usual decoder would read each stored state within the minutes."""
    stored = min(facts.corpus_tokens, facts.given.get("training.encoded_tokens") or _encodable_tokens(facts))
    seconds_per_token = 60 / _usual_tokens_per_minute(facts) + seconds_in_layers(facts, cost_of_trained_layers(facts))
    return 60 * facts["training.minutes"] / seconds_per_token / stored


def _encodable_tokens(facts: Facts) -> float:
    """Return the tokens whose states can be computed in the share of the minutes that encoding gets."""
    layers = constant_layers(facts)
    if not layers:
        return math.inf
    return ENCODING_SHARE * 60 * facts["training.minutes"] / seconds_in_layers(facts, layers)


def _usual_tokens_per_minute(facts: Facts) -> float:
    return facts.speed.tokens_per_minute(USUAL_DECODER.weights(USUAL_SOFTMAX), USUAL_SOFTMAX, USUAL_BATCH)
